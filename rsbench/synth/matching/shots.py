"""Measuring shots, real and synthetic alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
import torch

from rsbench.common.images.levels import Pixels, to_float
from rsbench.synth.blur.clipping import find_clipping, saturated
from rsbench.synth.blur.kernels import Kernel
from rsbench.synth.colour import encode_, to_linear
from rsbench.synth.matching.blur import Plane, Shape, convolved, estimate_kernel, shape_of, variation
from rsbench.synth.matching.grain import FLATTEST, Grain, grain_of, sharpness, typical, typical_grain

LEAST_SIDE, _MOST_SIDE = 64, 1024
_QUARTER_SIDE = 384
# A kernel that leaves more than this share of the pair's difference does not describe its blur.
_MOST_UNEXPLAINED = 0.8
_ROUNDING_ERROR = 255**-2
_SHARP_LENGTH = 1.0
_LEAST_HIGHLIGHT_VALUES = 300
STEPS = ("the target alone", "+ its kernel, on stored values", "+ linear light", "+ saturation")


@dataclass(frozen=True)
class Shot:
    """A blurred picture's centre, with what was measured of it."""

    name: str
    pixels: Pixels
    grain: Grain
    sharpness: float
    clipped: float
    """The share of its values."""
    noise: Grain
    """The grain of what its target and kernel do not explain, or else of its very flattest blocks."""
    kernel: Kernel | None = None
    shape: Shape | None = None
    variation: float = math.nan
    alpha: float = math.nan
    """The light that its streaks gain from a clipped pixel."""
    psnr: dict[str, float] = field(default_factory=dict)
    """Against the shot, of each step of making it again from its target."""


@dataclass(frozen=True)
class Camera:
    """What is typical of some shots."""

    shots: Sequence[Shot]

    @property
    def grain(self) -> Grain:
        return typical_grain([shot.grain for shot in self.shots])

    @property
    def noise(self) -> Grain:
        return typical_grain([shot.noise for shot in [s for s in self.shots if s.shape] or self.shots])

    @property
    def shapes(self) -> list[Shape]:
        return [shot.shape for shot in self.shots if shot.shape]

    @property
    def alphas(self) -> list[float]:
        return [shot.alpha for shot in self.shots if not math.isnan(shot.alpha)]

    @property
    def is_linear(self) -> bool:
        return self.psnr(STEPS[2]) >= self.psnr(STEPS[1])

    @property
    def is_sharp(self) -> bool:
        return typical(shape.length for shape in self.shapes) < _SHARP_LENGTH

    def typical(self, figure: str) -> float:
        return typical(getattr(shot, figure) for shot in self.shots)

    def psnr(self, step: str) -> float:
        scores = [shot.psnr[step] for shot in self.shots if step in shot.psnr]
        return float(np.mean(scores)) if scores else math.nan


def centre(pixels: np.ndarray, side: int = _MOST_SIDE) -> np.ndarray:
    top, left = (max(0, (length - side) // 2) for length in pixels.shape[:2])
    return pixels[top : top + side, left : left + side]


def measure(name: str, blurred: Pixels, target: Pixels | None) -> Shot:
    real = to_float(centre(blurred))
    shot = Shot(
        name,
        centre(blurred).copy(),
        grain_of(real),
        sharpness(real),
        float(np.mean(real > 0.98)),
        grain_of(real, percentile=FLATTEST),
    )
    if target is None:
        return shot
    sharp = to_float(centre(target))
    light, real_light = _linear(sharp), _linear(real)
    stored, linear = (
        estimate_kernel(_grey(sharp), _grey(real)),
        estimate_kernel(_grey(light), _grey(real_light)),
    )
    if stored is None or linear is None:
        return shot
    reach = int(np.abs(np.argwhere(stored + linear) - len(stored) // 2).max()) + 1
    inner = np.s_[reach:-reach, reach:-reach]
    streaks, mask = convolved(light, linear)[inner], convolved(_clipped(sharp), linear)[inner]
    real, real_light = real[inner], real_light[inner]
    streaks *= _exposure(streaks, real_light, (mask < 1e-4) & (real < 0.9))
    alpha = _alpha(streaks, mask, real_light)
    made = [convolved(sharp, _centroid(stored))[inner], convolved(sharp, stored)[inner]]
    made = [image * _exposure(image, real, real < 0.9) for image in made]
    made += [_encoded(streaks), _encoded(streaks + np.nan_to_num(alpha) * mask)]
    errors = [float(np.mean((image.clip(0, 1) - real) ** 2)) + 1e-10 for image in made]
    is_linear = min(errors[2:]) <= errors[1]
    shape = shape_of(kernel := linear if is_linear else stored)
    allowed = (_MOST_UNEXPLAINED if shape.length > 2 * _SHARP_LENGTH else 1.5) * errors[0]
    if min(errors[1:]) > min(allowed, real.var((0, 1)).mean() / 4) + _ROUNDING_ERROR:
        return shot
    psnr = {step: -10 * math.log10(error) for step, error in zip(STEPS, errors, strict=True)}
    varies = _variation(blurred, target, is_linear, shape)
    noise = grain_of(real, made[1 + int(np.argmin(errors[1:]))])
    return replace(shot, noise=noise, kernel=kernel, shape=shape, variation=varies, alpha=alpha, psnr=psnr)


def _variation(blurred: Pixels, target: Pixels, is_linear: bool, shape: Shape) -> float:
    """Among the frame's quarters, if those are large enough for the blur."""
    height, width = (side // 2 for side in target.shape[:2])
    if min(height, width, _QUARTER_SIDE) < max(2 * LEAST_SIDE, 20 * shape.length):
        return math.nan
    kernels = []
    for top, left in ((0, 0), (0, width), (height, 0), (height, width)):
        parts = [
            to_float(centre(p[top : top + height, left : left + width], _QUARTER_SIDE))
            for p in (target, blurred)
        ]
        kernels.append(estimate_kernel(*(_grey(_linear(part) if is_linear else part) for part in parts)))
    found = [kernel for kernel in kernels if kernel is not None]
    return variation(found) if len(found) == len(kernels) else math.nan


def _centroid(kernel: Kernel) -> Kernel:
    """A kernel that only aligns."""
    cells, middle = np.arange(len(kernel)), np.average(np.argwhere(kernel), 0, kernel[kernel != 0])
    return np.outer(*(np.maximum(0, 1 - np.abs(cells - place)) for place in middle))


def _exposure(made: Plane, real: Plane, usable: np.ndarray) -> Plane:
    """For each channel: a pair's two shots are seldom exposed quite alike."""
    own, other = (np.array(cv2.sumElems(image * usable)[:3], np.float32) + 1e-3 for image in (made, real))
    return other / own


def _alpha(streaks: Plane, mask: Plane, real_light: Plane) -> float:
    telling = (mask > 0.05) & (mask < 0.5) & (streaks < 0.6)
    if telling.sum() < _LEAST_HIGHLIGHT_VALUES:
        return math.nan
    return max(0, float(np.median((real_light[telling] - streaks[telling]) / mask[telling])))


def _clipped(sharp: Plane) -> Plane:
    image = torch.from_numpy(sharp).movedim(-1, 0)
    shares = saturated(image, find_clipping(image))
    return np.zeros_like(sharp) if shares is None else shares.movedim(0, -1).contiguous().numpy()


def _grey(image: Plane) -> Plane:
    return np.asarray(cv2.transform(image, np.full((1, 3), 1 / 3)), np.float32)


def _linear(image: Plane) -> Plane:
    return to_linear(torch.from_numpy(image)).numpy()


def _encoded(light: Plane) -> Plane:
    return encode_(torch.from_numpy(light.clip(0, 1))).numpy()
