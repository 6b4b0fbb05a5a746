"""From the curves and primaries that video and HEIC files name (by the numbers of ITU-T H.273) to sRGB.

HLG and PQ follow ITU-R BT.2100. White is BT.2408's reference white, and anything brighter clips, as it would
in an ordinary camera.
"""

from functools import cache

import numpy as np

from rsbench.common.images.levels import FULL_PEAK, Pixels, quantize

LINEAR, PQ, HLG = 8, 16, 18
_UNSPECIFIED, _BT709, _BT2020, _DISPLAY_P3 = 2, 1, 9, 12
_WHITE_NITS, _HLG_PEAK_NITS, _HLG_GAMMA = 203, 1000, 1.2
_D65 = (0.3127, 0.329)
_PRIMARIES = {
    _BT709: ((0.64, 0.33), (0.3, 0.6), (0.15, 0.06)),
    _BT2020: ((0.708, 0.292), (0.17, 0.797), (0.131, 0.046)),
    _DISPLAY_P3: ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06)),
}


def to_srgb(pixels: Pixels, transfer: int, primaries: int) -> Pixels:
    """With the same depth. Ordinary curves are taken for sRGB's, as a viewer shows them."""
    import cv2

    primaries = _BT2020 if primaries == _UNSPECIFIED and transfer in (PQ, HLG) else primaries
    if transfer not in (LINEAR, PQ, HLG) and primaries not in (_BT2020, _DISPLAY_P3):
        return pixels
    to_xyz = _to_xyz(primaries if primaries in _PRIMARIES else _BT709)
    light = _decoding_table(transfer, np.iinfo(pixels.dtype).max)[pixels]
    if transfer == HLG:
        luminance = cv2.transform(light, to_xyz[1:2]).clip(0)
        light *= (luminance ** (_HLG_GAMMA - 1) * (_HLG_PEAK_NITS / _WHITE_NITS))[..., None]
    linear = cv2.transform(light, np.linalg.solve(_to_xyz(_BT709), to_xyz))
    return _encoding_table(pixels.itemsize == 2)[quantize(linear, np.uint16)]


def _to_xyz(primaries: int) -> Pixels:
    *colours, white = (np.array([x, y, 1 - x - y]) / y for x, y in (*_PRIMARIES[primaries], _D65))
    matrix = np.transpose(colours)
    return matrix * np.linalg.solve(matrix, white)


@cache
def _decoding_table(transfer: int, peak: int) -> Pixels:
    light = signal = np.linspace(0, 1, peak + 1)
    if transfer == PQ:
        root = signal ** (32 / 2523)
        ratio = (root - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * root)
        light = ratio ** (8192 / 1305) * 10_000 / _WHITE_NITS
    elif transfer == HLG:
        light = np.where(
            signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        )
    elif transfer != LINEAR:
        light = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    return light.astype(np.float32)


@cache
def _encoding_table(deep: bool) -> Pixels:
    linear, dtype = np.linspace(0, 1, FULL_PEAK + 1), np.uint16 if deep else np.uint8
    return quantize(np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055), dtype)
