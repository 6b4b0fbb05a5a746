"""Metrics of the error at each pixel, pooled over the channels and the region."""

import math

import cv2
import numpy as np

from rsbench.scoring.jit import Array, f32, kernel, summing_part, u64
from rsbench.scoring.metrics.record import Compared

_LUMA_WEIGHTS = (65.481, 128.553, 24.966)


def psnr(pair: Compared) -> float:
    """10 log10(peak^2 / MSE) in dB; infinite for equal images."""
    return _decibels(pair.prediction, pair.target, pair.peak, pair.region)


def luma_psnr(pair: Compared) -> float:
    return _decibels(*luma(pair), 255, pair.region)


def mean_absolute_error(pair: Compared) -> float:
    """With white at 1."""
    mask = None if pair.region is None else pair.region.view(np.uint8)
    errors = (
        cv2.absdiff(ours.astype(f32), theirs.astype(f32))
        for ours, theirs in zip(pair.prediction, pair.target, strict=True)
    )
    return sum(cv2.mean(error, mask)[0] for error in errors) / (3 * pair.peak)


def luma(pair: Compared) -> tuple[Array, Array]:
    """Both images' Y of BT.601, from 16 to 235 and unrounded, as MATLAB and BasicSR have it."""
    red, green, blue = (weight / pair.peak for weight in _LUMA_WEIGHTS)

    def convert(image: Array) -> Array:
        partial_sum = cv2.addWeighted(image[0], red, image[1], green, 16, dtype=cv2.CV_32F)
        return cv2.addWeighted(partial_sum, 1, image[2], blue, 0, dtype=cv2.CV_32F)[None]

    return pair.shared("luma", lambda: (convert(pair.prediction), convert(pair.target)))


def _decibels(prediction: Array, target: Array, peak: float, region: Array | None) -> float:
    region = np.ones(target.shape[1:], bool) if region is None else region
    error = _squared_error(prediction, target, region.view(np.uint8)) / (
        len(target) * np.count_nonzero(region)
    )
    return 10 * math.log10(peak**2 / error) if error else math.inf


@kernel
def _squared_error(prediction: Array, target: Array, region: Array) -> float:
    total = 0.0
    for y in range(target.shape[1]):
        for channel in range(len(target)):
            total += _row_error(prediction, target, region, u64(channel), u64(y))
    return total


@summing_part
def _row_error(prediction: Array, target: Array, region: Array, channel: int, y: int) -> float:
    total = f32(0)
    for column in range(target.shape[2]):
        x = u64(column)
        difference = f32(prediction[channel, y, x]) - f32(target[channel, y, x])
        total += difference * difference * f32(region[y, x])
    return total
