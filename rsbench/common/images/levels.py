"""Stored levels and their range. Sensors' 10, 12 or 14 bits are often kept, unscaled, in 16-bit files."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsbench.errors import InputError

Pixels = NDArray[Any]

FULL_PEAK = 65535
_DEPTHS = (10, 12, 14, 16)
_LOW_PEAK = 2**14 - 1
_IMAGES_THAT_OVERRULE = 4


def to_float(pixels: Pixels) -> NDArray[np.float32]:
    """Stored levels as float32 in 0..1."""
    return np.divide(pixels, np.iinfo(pixels.dtype).max, dtype=np.float32)


def quantize(values: NDArray[Any], dtype: type[np.uint8 | np.uint16] = np.uint8) -> Pixels:
    """Values in 0..1 as stored levels, clipped and rounded to nearest."""
    return np.rint(np.clip(values, 0, 1) * np.iinfo(dtype).max).astype(dtype)


def to_eight_bit(pixels: Pixels) -> Pixels:
    return pixels if pixels.dtype == np.uint8 else quantize(to_float(pixels))


def stretch(pixels: Pixels, peak: int, name: object) -> Pixels:
    """16-bit levels that run to `peak`, over the whole range. An alpha channel may already span it."""
    has_full_alpha = pixels.shape[-1] in (2, 4) and pixels[..., -1].max() > peak
    if (top := (pixels[..., :-1] if has_full_alpha else pixels).max()) > peak:
        raise InputError(f"{name}: reaches level {top}, though white is {peak}. Check `bits`, or the file.")
    return pixels if peak == FULL_PEAK else quantize(np.arange(FULL_PEAK + 1) / peak, np.uint16)[pixels]


def bits_of_set(tops: Iterable[int], bits: int | None, name: object) -> int | None:
    """How many bits a set of 16-bit images uses, from each one's top level; None for all 16.

    Low levels may be a dark picture or a sensor's own, so the user must say. Stated `bits` do not apply
    to a set that plainly spans the whole range, as the predictions for 10-bit targets may.
    """
    if bits not in (None, *_DEPTHS):
        raise InputError(f"`bits={bits}` is not one of {', '.join(map(str, _DEPTHS))}.")
    if bits == 16:
        return None
    seen = []
    for top in tops:
        seen.append(top)
        if bits and top <= _LOW_PEAK:
            return bits
        if top > _LOW_PEAK and (not bits or len(seen) == _IMAGES_THAT_OVERRULE):
            return None
    if 0 < (top := max(seen, default=0)) <= _LOW_PEAK:
        likely = next(depth for depth in _DEPTHS if top < 2**depth)
        raise InputError(
            f"{name} have 16 bits, but their levels only reach {top:,} of 65,535. If they hold {likely}-bit "
            f"data, pass `bits={likely}`; if they are really that dark, pass `bits=16`."
        )
    return None
