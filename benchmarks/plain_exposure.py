"""Shake, frame averaging and bokeh in plain NumPy and SciPy, as baselines and oracles."""

from itertools import pairwise

import cv2
import numpy as np
import scipy.signal
import torch

from rsbench.common.images.tensors import to_tensor
from rsbench.loaders.lenses import Lens
from rsbench.synth.blur.interpolation import flow_frames
from rsbench.synth.blur.kernels import Shake
from rsbench.synth.bokeh.rendering import kernel_grid


def decode(levels: np.ndarray) -> np.ndarray:
    encoded = levels / np.float32(255)
    return np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)


def encode(light: np.ndarray) -> np.ndarray:
    light = light.clip(0, 1)
    return np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)


def plain_shake(image: np.ndarray, kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The blur and its saturation mask."""
    blur, mask = (
        scipy.signal.fftconvolve(layer, kernel.astype(np.float32)[..., None], "same", axes=(0, 1))
        for layer in (decode(image), (image == 255).astype(np.float32))
    )
    return encode(blur), mask


def plain_average(frames: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Halve every gap three times, with a new flow each time, as a midpoint interpolator is used."""
    for _ in range(3):
        middles = [
            next(flow_frames(to_tensor(first), to_tensor(second), [0.5])).permute(1, 2, 0).numpy()
            for first, second in pairwise(frames)
        ]
        frames = [frame for pair in zip(frames, middles, strict=False) for frame in pair] + frames[-1:]
    light = sum((frame / np.float32(255)) ** 2.2 for frame in frames) / len(frames)
    return encode(light), sum(frame == 255 for frame in frames) / len(frames)


def plain_bokeh(
    background: np.ndarray, foreground: np.ndarray, alpha: np.ndarray, lens: str, disparity: float
) -> np.ndarray:
    """Each kernel of the grid blurs the part of the picture where its tent-shaped weight is not zero."""
    height, width = alpha.shape
    kernels, cell = kernel_grid(Lens.parse(lens), disparity, height, width, torch.device("cpu"))
    reach = kernels.shape[-1] // 2
    padded = np.pad(decode(background), ((reach,), (reach,), (0,)), "reflect")
    light = np.zeros((height, width, 3), np.float32)
    for row, column in np.ndindex(kernels.shape[:2]):
        ys, xs = (
            np.arange(max(0, (index - 1) * cell), min(side, (index + 1) * cell), dtype=np.float32)
            for index, side in ((row, height), (column, width))
        )
        top, left = int(ys[0]), int(xs[0])
        tile = padded[top : top + len(ys) + 2 * reach, left : left + len(xs) + 2 * reach]
        blurred = scipy.signal.fftconvolve(
            tile, kernels[row, column].numpy()[..., None], "valid", axes=(0, 1)
        )
        weights = np.outer(1 - np.abs(ys / cell - row), 1 - np.abs(xs / cell - column))
        light[top : top + len(ys), left : left + len(xs)] += blurred * weights[..., None]
    cover = alpha[..., None] / np.float32(255)
    return encode(light * (1 - cover) + decode(foreground) * cover)


def plain_rotation(image: np.ndarray, shake: Shake, every: int = 1) -> np.ndarray:
    """The mean of a warped copy of some floats for each point of the camera's path, or for every so many."""
    height, width = image.shape[:2]
    centre, corner = ((width - 1) / 2, (height - 1) / 2), np.hypot(height, width) / 2
    offsets, rolls, times = (part[every // 2 :: every] for part in shake.path)
    total = np.zeros_like(image)
    for offset, roll, time in zip(offsets, rolls, times / times.sum(), strict=True):
        warp = cv2.getRotationMatrix2D(centre, -np.degrees(roll / corner), 1)
        warp[:, 2] += offset[::-1]
        cv2.scaleAdd(
            cv2.warpAffine(image, warp, (width, height), borderMode=cv2.BORDER_REFLECT_101),
            time,
            total,
            total,
        )
    return total
