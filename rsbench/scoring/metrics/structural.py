"""SSIM (Wang et al., 2004) and its relatives, on channels x height x width images whose values run from 0 to
`peak`.
"""

import math
from functools import lru_cache

import cv2
import numpy as np

from rsbench.common.buffers import empty
from rsbench.scoring.jit import (
    LANES,
    Array,
    f32,
    kernel,
    padded_indices,
    part,
    sampled_mean,
    scratch,
    u64,
)
from rsbench.scoring.metrics.pixelwise import luma
from rsbench.scoring.metrics.record import Compared
from rsbench.scoring.protocols import GAUSSIAN, GAUSSIAN_WITH_BORDER, SsimWindow

Taps = tuple[float, ...]
"""A window's weights from its centre outwards."""

_RADIUS, _SIZE = 5, 11
_SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)
# With so large a constant, the brightness term is 1.
_BRIGHTNESS_K, _NO_BRIGHTNESS_K = 0.01, 1e4


def ssim(pair: Compared) -> float:
    """With the protocol's window."""
    similarity = pair.shared("ssim", lambda: ssim_map(pair.prediction, pair.target, pair.peak, pair.window))
    return mean_over(similarity, pair.region, pair.window.border * pair.is_whole)


def luma_ssim(pair: Compared) -> float:
    """With BasicSR's window, whatever the protocol's."""
    images = luma(pair)
    similarity = pair.shared("ssim-y", lambda: ssim_map(*images, 255, GAUSSIAN))
    return mean_over(similarity, pair.region, GAUSSIAN.border * pair.is_whole)


def multi_scale_ssim(pair: Compared) -> float:
    """Wang, Simoncelli and Bovik (2003), as torchmetrics has it: only the last scale keeps its border."""
    images, terms = (pair.prediction, pair.target), []
    for _ in _SCALE_WEIGHTS[:-1]:
        terms.append(
            mean_over(ssim_map(*images, pair.peak, GAUSSIAN, _NO_BRIGHTNESS_K), None, GAUSSIAN.border)
        )
        images = _halved(images[0]), _halved(images[1])
    terms.append(mean_over(ssim_map(*images, pair.peak, GAUSSIAN_WITH_BORDER)))
    return math.prod(max(term, 0) ** weight for term, weight in zip(terms, _SCALE_WEIGHTS, strict=True))


def _halved(image: Array) -> Array:
    height, width = (side // 2 for side in image.shape[1:])
    even = (plane[: 2 * height, : 2 * width].astype(f32, copy=False) for plane in image)
    return np.stack([cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA) for plane in even])


def ssim_map(
    prediction: Array, target: Array, peak: float, window: SsimWindow, k1: float = _BRIGHTNESS_K
) -> Array:
    """SSIM at every pixel, averaged over the channels."""
    channels, height, width = target.shape
    similarity = empty((height, width), f32)
    level = 2 * sampled_mean(target)
    # Twice the usual constants, as every other term is doubled in the kernel's form.
    constants = 2 * (k1 * peak) ** 2, 2 * (0.03 * peak) ** 2 / window.covariance_scale, level, 1 / channels
    buffers = scratch(channels, _SIZE, 2, width), scratch(4, width + LANES), scratch(channels, 4, width)
    _ssim_rows(
        prediction,
        target,
        tuple(map(f32, constants)),
        *_window_layout(window, height, width),
        *buffers,
        similarity,
    )
    return similarity


@lru_cache(maxsize=16)
def _window_layout(window: SsimWindow, height: int, width: int) -> tuple[Taps, Array, Array, Array]:
    """The taps, the padded rows' and columns' indices, and the weights across the channels that are mixed."""
    taps = np.pad(window.taps, _RADIUS - len(window.taps) // 2)
    rows, columns = (padded_indices(size, _RADIUS, window.padding) for size in (height, width))
    mixing = np.zeros((3, 3) if window.spans_channels else (1, 1), f32)
    for channel, weights in enumerate(mixing):
        np.add.at(weights, np.arange(channel - _RADIUS, channel + _RADIUS + 1).clip(0, len(mixing) - 1), taps)
    return tuple(map(f32, taps[_RADIUS:])), rows, columns, mixing


def mean_over(values: Array, region: Array | None = None, border: int = 0) -> float:
    inner = np.s_[border : -border or None, border : -border or None]
    return cv2.mean(values[inner], None if region is None else region[inner].view(np.uint8))[0]


@kernel
def _ssim_rows(
    prediction: Array,
    target: Array,
    constants: tuple[float, ...],
    taps: Taps,
    rows: Array,
    columns: Array,
    mixing: Array,
    ring: Array,
    padded: Array,
    moments: Array,
    similarity: Array,
) -> int:
    """Stream the images through a window's height of rows, so that everything stays in the cache.

    It filters the images' sum and difference: four moments instead of five, and float32's rounding
    of the large sum cancels between numerator and denominator.
    """
    channels, is_mixed = len(target), len(mixing) > 1
    for index in range(len(rows)):
        y, slot, is_full = u64(rows[u64(index)]), u64(index) % u64(_SIZE), index >= 2 * _RADIUS
        for channel in range(channels):
            own = u64(channel)
            _sum_and_difference(prediction, target, own, y, constants[2], ring, slot)
            _filter_down(ring, own, slot, taps, padded)
            _filter_across(padded, columns, taps, moments, own)
        for channel in range(channels if is_full else 0):
            if is_mixed:
                _mix_channels(moments, mixing, u64(channel), padded)
            _add_similarity(
                padded if is_mixed else moments[u64(channel)],
                constants,
                channel > 0,
                u64(index - 2 * _RADIUS),
                similarity,
            )
    return 0


@part
def _sum_and_difference(
    prediction: Array, target: Array, channel: int, y: int, level: float, ring: Array, slot: int
) -> None:
    for column in range(target.shape[2]):
        x = u64(column)
        ours, theirs = f32(prediction[channel, y, x]), f32(target[channel, y, x])
        ring[channel, slot, 0, x], ring[channel, slot, 1, x] = ours + theirs - level, ours - theirs


@part
def _filter_down(ring: Array, channel: int, newest: int, taps: Taps, padded: Array) -> None:
    centre, size = newest + u64(_SIZE + _RADIUS + 1), u64(_SIZE)
    # With a count that is not constant, LLVM takes the rows of `padded` to overlap, and does not vectorise.
    for signal in range(2):
        for column in range(ring.shape[3] - LANES):
            s, x = u64(signal), u64(column)
            value = ring[channel, centre % size, s, x]
            mean = taps[0] * value
            mean_square = mean * value
            for away in range(1, _RADIUS + 1):
                above = ring[channel, (centre - u64(away)) % size, s, x]
                below = ring[channel, (centre + u64(away)) % size, s, x]
                mean += taps[away] * (above + below)
                mean_square += taps[away] * (above * above + below * below)
            at = x + u64(LANES)
            padded[u64(2 * signal), at], padded[u64(2 * signal + 1), at] = mean, mean_square


@part
def _filter_across(padded: Array, columns: Array, taps: Taps, moments: Array, channel: int) -> None:
    width = len(columns) - 2 * _RADIUS
    for moment in range(len(padded)):
        m = u64(moment)
        for side in range(2 * _RADIUS):
            at = u64(side if side < _RADIUS else width + side)
            padded[m, at + u64(LANES - _RADIUS)] = padded[m, u64(columns[at] + LANES)]
        for x in range(width + LANES - 1 & -LANES):
            centre = u64(x + LANES)
            total = taps[0] * padded[m, centre]
            for away in range(1, _RADIUS + 1):
                total += taps[away] * (padded[m, centre - u64(away)] + padded[m, centre + u64(away)])
            moments[channel, m, u64(x)] = total


@part
def _mix_channels(moments: Array, mixing: Array, channel: int, padded: Array) -> None:
    red, green, blue = mixing[channel, 0], mixing[channel, 1], mixing[channel, 2]
    for moment in range(len(padded)):
        for column in range(moments.shape[2]):
            m, x = u64(moment), u64(column)
            padded[m, x] = red * moments[0, m, x] + green * moments[1, m, x] + blue * moments[2, m, x]


@part
def _add_similarity(
    moments: Array, constants: tuple[float, ...], is_begun: bool, y: int, similarity: Array
) -> None:
    c1, c2, level, share = constants
    for column in range(similarity.shape[1]):
        x = u64(column)
        centred, difference = moments[0, x], moments[2, x]
        brightness = (centred + level) * (centred + level) + c1
        contrast = moments[1, x] - centred * centred + c2
        bias = difference * difference
        noise = moments[3, x] - bias
        value = (brightness - bias) * (contrast - noise) / ((brightness + bias) * (contrast + noise))
        similarity[y, x] = value * share + (similarity[y, x] if is_begun else f32(0))
