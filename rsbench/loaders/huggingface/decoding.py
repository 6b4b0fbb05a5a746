"""Columns that Pillow would get wrong: it cuts 16-bit colour to 8 bits, and does not read HEIC."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import datasets
from PIL import Image

from rsbench.common.images.files import bits_of_files, decode_image, image_headers, read_bytes, read_image
from rsbench.common.images.folders import HEIC_SUFFIXES, evenly_spaced
from rsbench.common.images.levels import to_float

_FILES_LOOKED_AT = 16


class DecodedImage(datasets.Image):
    """A float32 array in 0..1 for a set of over 8 bits, and otherwise a Pillow image."""

    def __init__(self, is_deep: bool, bits: int | None) -> None:
        super().__init__()
        self._is_deep, self._bits = is_deep, bits

    def decode_example(self, value: Any, token_per_repo_id: Any = None) -> Any:
        pixels = decode_image(value["bytes"] or read_bytes(Path(value["path"])), value["path"], self._bits)
        return to_float(pixels) if self._is_deep or pixels.itemsize > 1 else Image.fromarray(pixels)


def feature_for(paths: Iterable[Path], bits: int | None) -> DecodedImage | None:
    """None where the stock feature will do."""
    headers = image_headers(evenly_spaced(paths := list(paths), _FILES_LOOKED_AT))
    is_deep = any(header.peak > 255 for header in headers.values())
    if not (is_deep or any(path.suffix.lower() in HEIC_SUFFIXES for path in paths)):
        return None
    return DecodedImage(is_deep, bits_of_files(headers, read_image, bits, "These images"))
