"""Draw, then apply: everything random about a sample follows from (seed, sample id, epoch)."""

from bisect import bisect_left
from dataclasses import dataclass, field, fields, replace
from itertools import accumulate
from typing import Any

import numpy as np

from rsbench.common.files import digest_of
from rsbench.synth.blur.kernels import Shake
from rsbench.synth.variants import Variant

_OF_THE_SHAKE = ("kernel_seed", "kernel_size", "rotation", "jitter", "uneven_speed", "lens_softness")


@dataclass(frozen=True)
class Parameters:
    """What one sample is rendered from. A step that does not run has None."""

    noise_seed: int
    kernel_seed: int
    kernel_size: int
    alpha: float | None = None
    gaussian_std: float | None = None
    camera: str | None = None
    day: str | None = None
    """The name of the camera setting."""
    bayer_pattern: str | None = None
    red_gain: float | None = None
    blue_gain: float | None = None
    shot_gain: float | None = None
    read_std: float | None = None
    srgb_to_camera: tuple[tuple[float, ...], ...] | None = None
    rotation: float | None = None
    jitter: float | None = None
    uneven_speed: float | None = None
    lens_softness: float | None = None
    jpeg_quality: int | None = None
    # `from_image` adds what a pair needs to give its kernel.
    shaken_size: tuple[int, int] | None = field(default=None, compare=False)
    own_kernel: list[list[float]] | None = field(default=None, compare=False, repr=False)

    @property
    def shake(self) -> Shake:
        steps = (self.rotation, self.jitter, self.uneven_speed, self.lens_softness)
        return Shake(self.kernel_size, self.kernel_seed, *(step or 0 for step in steps))

    def as_json(self, with_kernel: bool) -> dict[str, Any]:
        """Without the matrix, which the camera and its setting imply."""
        left_out = {"srgb_to_camera", "shaken_size", "own_kernel", *(() if with_kernel else _OF_THE_SHAKE)}
        values = {part.name: getattr(self, part.name) for part in fields(self) if part.name not in left_out}
        return {name: value for name, value in values.items() if value is not None}


def sample_rng(seed: int, sample_id: object, epoch: int = 0) -> np.random.Generator:
    return np.random.default_rng(int(digest_of(int(seed), str(sample_id), int(epoch)), 16))


def draw(
    variant: Variant, seed: int, sample_id: object, epoch: int = 0, day: str | None = None
) -> Parameters:
    """Every variant makes the same draws, so an ablation changes only the step that it is about."""
    draws = sample_rng(seed, sample_id, epoch).random(11).tolist()
    noise_seed, kernel_seed, size, alpha, gaussian, shot, read, setting_share, pattern, roll, quality = draws

    def within(bounds: tuple[float, float], share: float) -> float:
        return bounds[0] + share * (bounds[1] - bounds[0])

    sizes = range(variant.kernel_sizes[0], variant.kernel_sizes[1] + 1, 2)
    qualities = variant.jpeg_quality_range
    drawn = Parameters(
        noise_seed=int(noise_seed * 2**53),
        kernel_seed=int(kernel_seed * 2**53),
        kernel_size=sizes[int(size * len(sizes))],
        alpha=within(variant.alpha_range, alpha) if variant.saturation == "synthetic" else None,
        rotation=within(variant.rotation_range, roll) or None,
        jitter=variant.jitter or None,
        uneven_speed=variant.uneven_speed or None,
        lens_softness=variant.lens_softness or None,
        jpeg_quality=int(within((qualities[0], qualities[1] + 1), quality)) if qualities else None,
    )
    scales, camera = variant.noise_scale_range, variant.camera
    if variant.noise == "gaussian":
        return replace(drawn, gaussian_std=variant.gaussian_std * within(scales, gaussian))
    if variant.noise == "none":
        return drawn
    # An RSBlur sample keeps its own day's calibration.
    settings = [setting for setting in camera.settings if day and setting.name == day] or camera.settings
    shares = list(accumulate(setting.weight for setting in settings))
    setting = settings[bisect_left(shares, setting_share * shares[-1])]
    return replace(
        drawn,
        camera=camera.name,
        day=setting.name,
        bayer_pattern=camera.bayer_patterns[int(pattern * len(camera.bayer_patterns))],
        red_gain=setting.red_gain,
        blue_gain=setting.blue_gain,
        shot_gain=camera.shot_gain * within(scales, shot),
        read_std=camera.read_std * within(scales, read) * variant.read_noise_scale,
        srgb_to_camera=setting.srgb_to_camera or camera.srgb_to_camera,
    )
