"""Match a prediction's brightness and position to its target, as RealBlur and RSBlur do."""

from dataclasses import dataclass

import numpy as np

from rsbench.common.buffers import empty
from rsbench.scoring.alignment.ecc import fit_homography
from rsbench.scoring.alignment.sampling import (
    Line,
    grid_fraction,
    in_vectors,
    lands_inside,
    line_of,
    next_run,
    offsets_at,
)
from rsbench.scoring.jit import LANES, Array, f32, kernel, part, scratch, summing_part, u64


@dataclass(frozen=True)
class Alignment:
    prediction: Array
    """Float32, in the target's units. Both images are zero outside `valid`."""
    target: Array
    valid: Array
    gain: float
    warp: Array
    iterations: int
    fallback: bool


def align(prediction: Array, target: Array, ceiling: float | None, margin: int) -> Alignment:
    """Align 3 x height x width images of one type, clipping the result to 0..`ceiling` if given.

    If no homography fits, or it leaves nothing further than `margin` from the edge, the identity stands in.
    """
    fit = fit_homography(prediction, target)
    gain = gain_of(prediction, target)
    if fit.warp is not None and gain > 0:
        warped, masked, valid = resample(prediction, target, fit.warp, gain, ceiling)
        if valid[margin : -margin or None, margin : -margin or None].any():
            return Alignment(warped, masked, valid, gain, fit.warp, fit.iterations, fallback=False)
    return Alignment(
        *resample(prediction, target, np.eye(3), gain, ceiling), gain, np.eye(3), fit.iterations, True
    )


def gain_of(prediction: Array, target: Array) -> float:
    return _least_squares_gain(prediction.reshape(-1, target.shape[2]), target.reshape(-1, target.shape[2]))


def resample(
    prediction: Array, target: Array, warp: Array, gain: float, ceiling: float | None
) -> tuple[Array, Array, Array]:
    """The warped prediction, the target with zeros where that does not reach, and where it does."""
    limits = (-np.inf, np.inf) if ceiling is None else (0.0, float(ceiling))
    warped, masked = empty(target.shape, np.float32), empty(target.shape, target.dtype)
    masked[:], valid = target, empty(target.shape[1:], np.uint8)
    _resample(
        prediction, f32(gain), *map(f32, limits), scratch(8, target.shape[2]), warped, masked, valid, warp
    )
    return warped, masked, valid.view(bool)


@kernel
def _least_squares_gain(prediction: Array, target: Array) -> float:
    products = squares = 0.0
    for y in range(len(prediction)):
        row_products, row_squares = _row_products(prediction, target, u64(y))
        products, squares = products + row_products, squares + row_squares
    return products / squares if squares else 1.0


@summing_part
def _row_products(prediction: Array, target: Array, y: int) -> tuple[float, float]:
    products = squares = f32(0)
    for x in range(prediction.shape[1]):
        value = f32(prediction[y, u64(x)])
        products, squares = products + value * f32(target[y, u64(x)]), squares + value * value
    return products, squares


@kernel
def _resample(
    source: Array,
    gain: float,
    low: float,
    high: float,
    weights: Array,
    out: Array,
    target: Array,
    valid: Array,
    warp: Array,
) -> int:
    """OpenCV's bicubic `warpPerspective` with mirrored borders, then the gain, the clip and the mask."""
    channels, height, width = source.shape
    for y in range(height):
        line, start, row = line_of(warp, y), 0, u64(y)
        while start < width:
            first, last, end, shift, top = next_run(line, start, y, height, width)
            _cubic_weights(line, start, end, shift, top - y, gain, weights)
            count = in_vectors(first, last, shift, width)
            for channel in range(channels):
                _resample_interior(
                    source, u64(channel), row, top, shift, first, count, low, high, weights, out
                )
            for step in range(last - first):
                valid[row, u64(first + step)] = 1
            x = start if start < first else last
            while x < end:
                across, down, _ = offsets_at(line, f32(x))
                valid[row, u64(x)] = inside = lands_inside(x, y, across, down, height, width)
                for channel in range(channels):
                    value = min(
                        max(_mirrored_sample(source, u64(channel), x, top, shift, weights), low), high
                    )
                    out[u64(channel), row, u64(x)] = value if inside else f32(0)
                    target[u64(channel), row, u64(x)] *= inside
                x = last if x + 1 == first else x + 1
            start = end
    return 0


@part
def _cubic_weights(
    line: Line, start: int, end: int, shift: int, drop: int, gain: float, weights: Array
) -> None:
    """Four rows across, then four down, which carry the gain."""
    for step in range((end - start + LANES - 1) & -LANES):
        x = u64(start + step)
        across, down, _ = offsets_at(line, f32(start) + f32(np.int32(step)))
        weights[0, x], weights[1, x], weights[2, x], weights[3, x] = _keys(
            grid_fraction(across, shift), f32(1)
        )
        weights[4, x], weights[5, x], weights[6, x], weights[7, x] = _keys(grid_fraction(down, drop), gain)


@part
def _keys(t: float, scale: float) -> tuple[float, float, float, float]:
    """Keys' kernel with a = -0.75."""
    rest = f32(1) - t
    outer = f32(-0.75) * scale * t * rest
    return (
        outer * rest,
        ((f32(1.25) * t - f32(2.25)) * t * t + f32(1)) * scale,
        ((f32(1.25) * rest - f32(2.25)) * rest * rest + f32(1)) * scale,
        outer * t,
    )


@part
def _resample_interior(
    source: Array,
    plane: int,
    y: int,
    top: int,
    shift: int,
    first: int,
    count: int,
    low: float,
    high: float,
    weights: Array,
    out: Array,
) -> None:
    for step in range(count):
        x, left = u64(first + step), u64(first + shift - 1 + step)
        total = f32(0)
        for j in range(4):
            line = f32(0)
            for i in range(4):
                line += weights[u64(i), x] * f32(source[plane, u64(top - 1 + j), left + u64(i)])
            total += weights[u64(4 + j), x] * line
        total = total if total > low else low
        out[plane, y, x] = total if total < high else high


@part
def _mirrored_sample(source: Array, plane: int, x: int, top: int, shift: int, weights: Array) -> float:
    _, height, width = source.shape
    total = f32(0)
    for j in range(4):
        y = _mirror(top - 1 + j, height)
        for i in range(4):
            value = f32(source[plane, y, _mirror(x + shift - 1 + i, width)])
            total += weights[u64(4 + j), u64(x)] * weights[u64(i), u64(x)] * value
    return total


@part
def _mirror(index: int, size: int) -> int:
    index = index if index >= 0 else -1 - index
    index = index if index < size else 2 * size - 1 - index
    return u64(index if index >= 0 else 0)
