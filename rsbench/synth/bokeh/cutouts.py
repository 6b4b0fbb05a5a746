"""Finding cut-outs and backgrounds, and laying them out in a picture."""

import re
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from rsbench.common.images.files import decode_mask, decode_with_alpha, image_header, read_bytes
from rsbench.common.images.levels import Pixels, quantize, to_float
from rsbench.errors import InputError


@dataclass(frozen=True)
class Cutout:
    image: Path
    matte: Path | None = None


def sort_images(images: dict[str, Path]) -> tuple[list[Cutout], list[Path]]:
    by_name = {name.lower(): path for name, path in images.items()}
    cutouts, plain = [], []
    for name, path in by_name.items():
        matte_names = (f"{name}.alpha", f"{name}_alpha", re.sub("foreground$", "alpha", name))
        if matte := next(
            (by_name[other] for other in matte_names if other != name and other in by_name), None
        ):
            cutouts.append(Cutout(path, matte))
        elif (
            image_header(path).may_be_transparent and decode_with_alpha(read_bytes(path), path)[1] is not None
        ):
            cutouts.append(Cutout(path))
        else:
            plain.append(path)
    mattes = {cutout.matte for cutout in cutouts}
    cutouts = [cutout for cutout in cutouts if cutout.image not in mattes]
    return cutouts, [path for path in plain if path not in mattes]


def read_cutout(cutout: Cutout, bits: int | None) -> tuple[Pixels, Pixels]:
    colour = decode_with_alpha(read_bytes(cutout.image), cutout.image, bits)[0]
    matte = cutout.matte or cutout.image
    alpha = decode_mask(read_bytes(matte), matte)
    if alpha.shape != colour.shape[:2] or not alpha.any():
        raise InputError(f"{matte}: the matte is empty, or not its image's size. Replace it.")
    left, top, width, height = cv2.boundingRect((alpha > 0).view(np.uint8))
    box = np.s_[top : top + height, left : left + width]
    return to_float(colour[box]), alpha[box]


def cover(image: Pixels, size: tuple[int, int], rng: np.random.Generator) -> Pixels:
    """A random crop of the picture's shape, resized to fill it."""
    height, width = image.shape[:2]
    scale = min(width / size[0], height / size[1]) * rng.uniform(0.7, 1)
    crop_width, crop_height = (max(1, int(side * scale)) for side in size)
    left, top = rng.integers(width - crop_width + 1), rng.integers(height - crop_height + 1)
    return _resize(image[top : top + crop_height, left : left + crop_width], size)


def place(
    colour: Pixels, alpha: Pixels, size: tuple[int, int], rng: np.random.Generator
) -> tuple[Pixels, Pixels]:
    """Stand the cut-out on the bottom edge, as in a portrait."""
    scale = min(size[0] / alpha.shape[1], size[1] / alpha.shape[0]) * rng.uniform(0.55, 0.9)
    height, width = (max(1, int(side * scale)) for side in alpha.shape)
    # Weighted by alpha, so that whatever colour hides behind transparent pixels cannot bleed in.
    weighted, alpha = _resize(colour * alpha[..., None], (width, height)), _resize(alpha, (width, height))
    left = int(rng.integers(size[0] - width + 1))
    around = (size[1] - height, 0, left, size[0] - width - left, cv2.BORDER_CONSTANT)
    colour = quantize(weighted / np.maximum(alpha, 1e-6)[..., None])
    return cv2.copyMakeBorder(colour, *around), cv2.copyMakeBorder(quantize(alpha), *around)


def _resize(image: Pixels, size: tuple[int, int]) -> Pixels:
    return cv2.resize(
        image, size, interpolation=cv2.INTER_AREA if size[0] < image.shape[1] else cv2.INTER_CUBIC
    )
