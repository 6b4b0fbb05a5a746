"""The sums over all pixels that one step of ECC needs, in a single pass."""

import numpy as np

from rsbench.scoring.alignment.sampling import (
    Line,
    grid_fraction,
    in_vectors,
    lands_inside,
    line_of,
    next_run,
    offsets_at,
)
from rsbench.scoring.jit import Array, f32, kernel, part, summing_part, u64

# Rows of the scratch array: the Jacobian's three factors, then the images and the mask.
_ALONG_X, _ALONG_Y, _ALONG_DEPTH, _IMAGE, _TEMPLATE, _INSIDE = range(6)
_Three = tuple[float, float, float]


@part
def product_of(moments: Array, i: int, j: int) -> float:
    """Of two of: the Jacobian's 8 columns, the warped image, the template and the mask.

    Column 3p + f is factor f times x, y or 1 for p = 0, 1, 2.
    """
    one, other = i % 3 if i < 8 else i - 5, j % 3 if j < 8 else j - 5
    x_power, y_power = (i < 3) + (j < 3), (3 <= i < 6) + (3 <= j < 6)
    return moments[min(one, other), max(one, other), x_power, y_power]


@kernel
def accumulate(
    image: Array,
    template: Array,
    warp: Array,
    image_level: float,
    template_level: float,
    row_step: int,
    row: Array,
    moments: Array,
) -> int:
    """Along a row y is constant, so a row needs only the factors' products times 1, x and x squared."""
    height, width = template.shape
    for y in range(row_step // 2, height, row_step):
        line, start, top = line_of(warp, y), 0, y
        while start < width:
            first, last, end, shift, top = next_run(line, start, y, height, width)
            count = in_vectors(first, last, shift, width)
            _sample_interior(
                image, template, line, y, top, shift, first, count, image_level, template_level, row
            )
            x = start if start < first else last
            while x < end:
                _sample_border(image, template, line, x, y, top, shift, image_level, template_level, row)
                x = last if x + 1 == first else x + 1
            start = end
        _add_jacobian_products(row, y, moments)
        _add_projections(row, y, moments)
    return 0


@part
def _lerp(first: float, second: float, share: float) -> float:
    return first + (second - first) * share


@part
def _sample_interior(
    image: Array,
    template: Array,
    line: Line,
    y: int,
    top: int,
    shift: int,
    first: int,
    count: int,
    image_level: float,
    template_level: float,
    row: Array,
) -> None:
    """Bilinear samples of the image and of its central differences."""
    y0, y1, y2, y3 = u64(top - 1), u64(top), u64(top + 1), u64(top + 2)
    for step in range(count):
        x, x0 = u64(first + step), u64(first + shift - 1 + step)
        x1, x2, x3 = x0 + u64(1), x0 + u64(2), x0 + u64(3)
        position = f32(first) + f32(np.int32(step))
        offsets = offsets_at(line, position)
        across, down = grid_fraction(offsets[0], shift), grid_fraction(offsets[1], top - y)
        above = _lerp(image[y0, x1], image[y0, x2], across)
        upper = _lerp(image[y1, x1], image[y1, x2], across)
        lower = _lerp(image[y2, x1], image[y2, x2], across)
        below = _lerp(image[y3, x1], image[y3, x2], across)
        upper_slope = _lerp(image[y1, x2] - image[y1, x0], image[y1, x3] - image[y1, x1], across)
        lower_slope = _lerp(image[y2, x2] - image[y2, x0], image[y2, x3] - image[y2, x1], across)
        slopes = _lerp(upper_slope, lower_slope, down), _lerp(lower - above, below - upper, down)
        value = _lerp(upper, lower, down) - image_level
        _store(row, x, position, y, offsets, slopes, value, template[u64(y), x] - template_level, f32(1))


@part
def _sample_border(
    image: Array,
    template: Array,
    line: Line,
    x: int,
    y: int,
    top: int,
    shift: int,
    image_level: float,
    template_level: float,
    row: Array,
) -> None:
    """Zeros lie outside the image, and its mirrored edge has no slope."""
    height, width = image.shape
    offsets = offsets_at(line, f32(x))
    across, down = grid_fraction(offsets[0], shift), grid_fraction(offsets[1], top - y)
    value = slope_x = slope_y = f32(0)
    for corner in range(4):
        i, j = u64(x + shift + (corner & 1)), u64(top + (corner >> 1))
        if (i < u64(width)) & (j < u64(height)):
            weight = (across if corner & 1 else f32(1) - across) * (down if corner >> 1 else f32(1) - down)
            value += weight * image[j, i]
            if i - u64(1) < u64(width - 2):
                slope_x += weight * (image[j, i + u64(1)] - image[j, i - u64(1)])
            if j - u64(1) < u64(height - 2):
                slope_y += weight * (image[j + u64(1), i] - image[j - u64(1), i])
    inside = f32(lands_inside(x, y, offsets[0], offsets[1], height, width))
    # OpenCV removes the mean only inside the mask, yet projects every pixel.
    masked = (template[u64(y), u64(x)] - template_level) * inside
    _store(row, u64(x), f32(x), y, offsets, (slope_x, slope_y), value - image_level * inside, masked, inside)


@part
def _store(
    row: Array,
    x: int,
    position: float,
    y: int,
    offsets: tuple[float, float, float],
    slopes: tuple[float, float],
    value: float,
    template: float,
    inside: float,
) -> None:
    """Turns the differences into the Jacobian's factors."""
    half = f32(0.5) * offsets[2]
    along_x, along_y = slopes[0] * half, slopes[1] * half
    row[_ALONG_X, x], row[_ALONG_Y, x] = along_x, along_y
    row[_ALONG_DEPTH, x] = -(position + offsets[0]) * along_x - (f32(y) + offsets[1]) * along_y
    row[_IMAGE, x], row[_TEMPLATE, x], row[_INSIDE, x] = value, template, inside


@summing_part
def _add_jacobian_products(row: Array, y: int, moments: Array) -> None:
    """All six pairs of the three factors."""
    aa = ab = ac = bb = bc = cc = (f32(0), f32(0), f32(0))
    for column in range(row.shape[1]):
        at, x = u64(column), f32(np.int32(column))
        a, b, c = row[_ALONG_X, at], row[_ALONG_Y, at], row[_ALONG_DEPTH, at]
        aa, ab, ac = _with_product(aa, a, a, x), _with_product(ab, a, b, x), _with_product(ac, a, c, x)
        bb, bc, cc = _with_product(bb, b, b, x), _with_product(bc, b, c, x), _with_product(cc, c, c, x)
    for one, other, sums in ((0, 0, aa), (0, 1, ab), (0, 2, ac), (1, 1, bb), (1, 2, bc), (2, 2, cc)):
        _add(moments, one, other, y, *sums)


@summing_part
def _with_product(sums: _Three, one: float, other: float, x: float) -> _Three:
    """Times 1, x and x squared."""
    return sums[0] + one * other, sums[1] + (one * x) * other, sums[2] + (one * x) * (other * x)


@summing_part
def _add_projections(row: Array, y: int, moments: Array) -> None:
    """The two images and the mask: times each factor, and within the mask times each other."""
    on_a = on_b = on_c = on_ax = on_bx = on_cx = own = mixed = (f32(0), f32(0), f32(0))
    for column in range(row.shape[1]):
        at, x = u64(column), f32(np.int32(column))
        a, b, c = row[_ALONG_X, at], row[_ALONG_Y, at], row[_ALONG_DEPTH, at]
        image, template, inside = values = row[_IMAGE, at], row[_TEMPLATE, at], row[_INSIDE, at]
        on_a, on_b, on_c = _plus(on_a, values, a), _plus(on_b, values, b), _plus(on_c, values, c)
        on_ax, on_bx, on_cx = (
            _plus(on_ax, values, a * x),
            _plus(on_bx, values, b * x),
            _plus(on_cx, values, c * x),
        )
        # The template is already masked.
        masked = image * inside
        own = own[0] + masked * image, own[1] + template * template, own[2] + inside
        mixed = mixed[0] + masked * template, mixed[1] + template, mixed[2] + masked
    for index in range(3):
        other, following = _IMAGE + index, _IMAGE + (index + 1) % 3
        for factor, plain, by_x in (
            (_ALONG_X, on_a, on_ax),
            (_ALONG_Y, on_b, on_bx),
            (_ALONG_DEPTH, on_c, on_cx),
        ):
            _add(moments, factor, other, y, plain[index], by_x[index], f32(0))
        moments[other, other, 0, 0] += own[index]
        moments[min(other, following), max(other, following), 0, 0] += mixed[index]


@summing_part
def _plus(sums: _Three, values: _Three, factor: float) -> _Three:
    return sums[0] + values[0] * factor, sums[1] + values[1] * factor, sums[2] + values[2] * factor


@part
def _add(moments: Array, one: int, other: int, y: int, plain: float, by_x: float, by_xx: float) -> None:
    """By the powers of x and y, which add up to two at most."""
    down = np.float64(y)
    moments[one, other, 0, 0] += plain
    moments[one, other, 0, 1] += plain * down
    moments[one, other, 0, 2] += plain * down * down
    moments[one, other, 1, 0] += by_x
    moments[one, other, 1, 1] += by_x * down
    moments[one, other, 2, 0] += by_xx
