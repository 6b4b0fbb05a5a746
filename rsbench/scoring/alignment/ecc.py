"""Fit a homography by maximising the enhanced correlation coefficient (Evangelidis and Psarakis, 2008).

This follows the path of OpenCV's `findTransformECC` as the official scorers call it: identity start,
no pyramid, at most 100 steps. Some pairs never settle, so their score belongs to that very path.
"""

from dataclasses import dataclass

import numpy as np

from rsbench.common.buffers import empty
from rsbench.scoring.alignment.ecc_sums import accumulate, product_of
from rsbench.scoring.jit import Array, f32, kernel, padded_indices, part, sampled_mean, scratch, u64

MAX_ITERATIONS = 100
SETTLED_PIXELS = 0.005
_JITTER_PIXELS = 0.04
_JITTER_FROM_STEP = 12
_LARGE_PIXELS, _ROW_STEP, _NEAR_PIXELS, _RESTING_PIXELS = 1_000_000, 3, 0.05, 0.01
_SHORTCUT_STEPS, _MOST_WHOLE_STEPS = 25, 5
_FAILED, _MOVING, _SETTLED = range(3)


@dataclass(frozen=True)
class Fit:
    warp: Array | None
    """Maps target positions to prediction positions; None if alignment failed."""
    iterations: int


def fit_homography(prediction: Array, target: Array) -> Fit:
    """Align two 3 x height x width images."""
    return fit_smoothed(_smoothed_grey(prediction), _smoothed_grey(target))


def fit_smoothed(image: Array, template: Array) -> Fit:
    """Align two planes of float32."""
    height, width = template.shape
    moments, path = np.zeros((6, 6, 3, 3)), np.zeros((MAX_ITERATIONS + 1, 4, 2))
    path[0] = (0, 0), (width - 1, 0), (0, height - 1), (width - 1, height - 1)
    levels, row, system = (sampled_mean(image), sampled_mean(template)), scratch(6, width), np.empty((10, 10))

    def step(warp: Array, iteration: int, row_step: int = 1) -> int:
        moments.fill(0)
        accumulate(image, template, warp, *levels, row_step, row, moments)
        return _advance(moments, system, warp, path, iteration)

    # Where the warp comes to rest does not depend on the way there, so a large picture takes its first steps
    # by some of its rows. If it does not then rest soon, it starts again on OpenCV's very path.
    warp, whole_steps = np.eye(3), 0
    for iteration in range(1, _SHORTCUT_STEPS if template.size >= _LARGE_PIXELS else 0):
        if step(warp, iteration, 1 if whole_steps else _ROW_STEP) == _FAILED:
            break
        moved = np.hypot(*(path[iteration] - path[iteration - 1]).T).max()
        if whole_steps and moved < _RESTING_PIXELS:
            return Fit(warp, iteration)
        if (whole_steps := whole_steps + bool(whole_steps or moved < _NEAR_PIXELS)) > _MOST_WHOLE_STEPS:
            break
    warp = np.eye(3)
    for iteration in range(1, MAX_ITERATIONS + 1):
        if (state := step(warp, iteration)) != _MOVING:
            break
    return Fit(None if state == _FAILED else warp, iteration)


@kernel
def _advance(moments: Array, system: Array, warp: Array, path: Array, count: int) -> int:
    """The forward-additive update of the eight free entries. It fails where OpenCV would give up."""
    # The last two rows and columns are the image's and the template's, without their means.
    size = len(system)  # Not a constant, as unrolled loops would take twice as long to compile.
    for i in range(size):
        for j in range(size):
            system[i, j] = product_of(moments, i, j)
            if max(i, j) >= 8:
                system[i, j] -= (
                    product_of(moments, i, 10) * product_of(moments, j, 10) / product_of(moments, 10, 10)
                )
    is_usable = (system[8, 8] > 0) & (system[9, 9] > 0)
    # Gauss-Jordan, which leaves the solutions in the last columns. A Hessian J'J needs no pivoting.
    for pivot in range(size - 2):
        for row in range(size):
            factor = system[row, pivot] / system[pivot, pivot] if row != pivot else 0.0
            for column in range(size):
                system[row, column] -= factor * system[pivot, column]
    is_usable &= system[8, 9] > 0
    for i in range(size - 2):
        step = (system[8, 8] / system[8, 9] * system[i, 9] - system[i, 8]) / system[i, i]
        is_usable &= abs(step) < np.inf
        # OpenCV keeps the warp in float32.
        warp[i % 3, i // 3] = f32(warp[i % 3, i // 3] + step)
    for corner in range(path.shape[1]):
        x, y = path[0, corner, 0], path[0, corner, 1]
        for axis in range(2):
            place = warp[axis, 0] * x + warp[axis, 1] * y + warp[axis, 2]
            path[count, corner, axis] = place / (warp[2, 0] * x + warp[2, 1] * y + 1)
    return _MOVING + _has_settled(path, count) if is_usable else _FAILED


@part
def _has_settled(path: Array, step: int) -> bool:
    """Whether the remaining iterations would end where the corners are now.

    Sampling on a grid of 1/32 px keeps some warps from ever coming to rest. Most of those alternate
    between two places, and the even steps lead to the hundredth. The others jitter at random.
    """
    spread = travelled = 0.0
    for back in range(1, min(step, 4) + 1):
        distance = _distance(path, step, step - back)
        if (distance < SETTLED_PIXELS) & ((back == 1) | ((back == 2) & (step % 2 == 0))):
            return True
        spread = distance if distance > spread else spread
        travelled += _distance(path, step - back + 1, step - back)
    return (
        (step % 2 == 0) & (step >= _JITTER_FROM_STEP) & (spread < _JITTER_PIXELS) & (spread < travelled / 2)
    )


@part
def _distance(path: Array, first: int, second: int) -> float:
    """How far the corner that moved most did move; without end, if one is lost."""
    most = 0.0
    for corner in range(path.shape[1]):
        across = path[first, corner, 0] - path[second, corner, 0]
        down = path[first, corner, 1] - path[second, corner, 1]
        square = across * across + down * down
        most = most if square <= most else square if square > most else np.inf
    return np.sqrt(most)


def _smoothed_grey(planes: Array) -> Array:
    grey = empty(planes.shape[1:], np.float32)
    rows, columns = (padded_indices(side, 2, "reflect") for side in grey.shape)
    _smooth(planes, rows, columns, scratch(9, grey.shape[1] + 4), grey)
    return grey


@kernel
def _smooth(planes: Array, rows: Array, columns: Array, ring: Array, grey: Array) -> int:
    """OpenCV's grey and its 5x5 Gaussian, whose own rounding differs from release to release."""
    height, width = grey.shape
    for index in range(height + 4):
        y, slot = u64(rows[u64(index)]), u64(index & 7)
        for column in range(width):
            x = u64(column)
            red, green, blue = f32(planes[0, y, x]), f32(planes[1, y, x]), f32(planes[2, y, x])
            ring[8, x + u64(2)] = f32(0.299) * red + f32(0.587) * green + f32(0.114) * blue
        for side in range(4):
            x = u64(side if side < 2 else width + side)
            ring[8, x] = ring[8, u64(columns[x] + 2)]
        for column in range(width):
            x = u64(column)
            ring[slot, x] = _binomial(
                ring[8, x], ring[8, x + u64(1)], ring[8, x + u64(2)], ring[8, x + u64(3)], ring[8, x + u64(4)]
            )
        a, b, c, d = u64(index - 4 & 7), u64(index - 3 & 7), u64(index - 2 & 7), u64(index - 1 & 7)
        for column in range(width if index >= 4 else 0):
            x = u64(column)
            grey[u64(index - 4), x] = _binomial(ring[a, x], ring[b, x], ring[c, x], ring[d, x], ring[slot, x])
    return 0


@part
def _binomial(a: float, b: float, c: float, d: float, e: float) -> float:
    return c * f32(0.375) + (b + d) * f32(0.25) + (a + e) * f32(0.0625)
