"""What one picture says of its camera: grain, clipping, sharpness and JPEG quality."""

import io
import math
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from rsbench.synth.matching.blur import Plane

_BLOCK, _LEAST_BLOCKS = 16, 8
FLATTEST = 3
"""The percentile of blocks that stands for noise where the texture is not known."""
_TONES = {"dark": (5, 50), "middle": (50, 200), "bright": (200, 245)}


class Grain(NamedTuple):
    """Deviations from a Gaussian blur of 1.5 px, in the flattest blocks; levels of 255, or NaN for none."""

    dark: float
    middle: float
    bright: float
    colour: float
    """Of the differences from grey, as a share of all the grain."""
    fine: float
    """What a blur of 0.7 px takes away, as a share of it too."""


def grain_of(image: Plane, texture: Plane | None = None, percentile: float = 20) -> Grain:
    """Of floats in 0..1, channels last. `texture` is what the picture would be without noise."""
    rows, columns = (side // _BLOCK for side in image.shape[:2])
    levels = np.rint(image[: rows * _BLOCK, : columns * _BLOCK] * 255)

    def by_block(values: np.ndarray) -> np.ndarray:
        return (
            cv2.resize(values, (columns, rows), interpolation=cv2.INTER_AREA)
            .reshape(rows * columns, -1)
            .mean(1)
        )

    rest = levels if texture is None else levels - 255 * texture[: rows * _BLOCK, : columns * _BLOCK]
    detail, finest = (rest - cv2.GaussianBlur(rest, (0, 0), deviation) for deviation in (1.5, 0.7))
    grey = cv2.transform(detail, np.full((1, 3), 1 / 3))
    power, tone = by_block(detail**2), by_block(levels)
    deviations = [
        math.sqrt(np.percentile(within, percentile)) if len(within) >= _LEAST_BLOCKS else math.nan
        for within in (power[(tone >= low) & (tone < high)] for low, high in _TONES.values())
    ]
    unclipped = (tone >= _TONES["dark"][0]) & (tone < _TONES["bright"][1])
    flat = unclipped & (
        power <= np.percentile(power[unclipped], 2 * percentile) if unclipped.any() else False
    )
    if not (total := power[flat].sum()):
        return Grain(*deviations, math.nan, math.nan)  # type: ignore[call-arg]
    colour, fine = max(1 - by_block(grey**2)[flat].sum() / total, 0), by_block(finest**2)[flat].sum() / total
    return Grain._make([*deviations, math.sqrt(colour), math.sqrt(fine)])


def typical(values: Iterable[float]) -> float:
    """The median of those that were measured, or else NaN."""
    known = [value for value in values if not math.isnan(value)]
    return float(np.median(known)) if known else math.nan


def typical_grain(grains: Sequence[Grain]) -> Grain:
    return Grain._make(map(typical, zip(*grains, strict=True)))


def sharpness(image: Plane) -> float:
    """How much steeper the strongest edges are over one pixel than over five, in the worst direction."""
    grey, ratios = cv2.GaussianBlur(image.mean(2), (0, 0), 0.7), []
    for direction in ((0, 1), (1, 0), (1, 1), (1, -1)):
        near, far = (
            np.percentile(
                np.abs(grey - np.roll(grey, np.multiply(direction, step), (0, 1)))[5:-5:2, 5:-5:2], 99
            )
            for step in (1, 5)
        )
        ratios.append(5 * near / max(far, 1e-6))
    return float(min(ratios))


def jpeg_quality(path: Path) -> int | None:
    """That of libjpeg whose table for brightness is nearest the file's; None for another format."""
    if path.suffix.lower() not in (".jpg", ".jpeg"):
        return None
    with Image.open(path) as image:
        tables = getattr(image, "quantization", None)
    return (
        min(range(1, 101), key=lambda q: np.abs(np.log(_table(q) / np.maximum(tables[0], 1))).sum())
        if tables
        else None
    )


@cache
def _table(quality: int) -> np.ndarray:
    Image.new("L", (8, 8)).save(stream := io.BytesIO(), "JPEG", quality=quality)
    with Image.open(stream) as image:
        return np.array(image.quantization[0])  # type: ignore[attr-defined]
