"""Image files to arrays and back."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from rsbench.common.files import unreadable
from rsbench.common.images.folders import evenly_spaced
from rsbench.common.images.formats import MAX_PIXELS, Header, decode, read_header
from rsbench.common.images.levels import Pixels, bits_of_set, to_float
from rsbench.common.images.profiles import with_chunks
from rsbench.common.outputs import write_atomic
from rsbench.errors import InputError, bullets

File = TypeVar("File")

# Eight bytes a pixel is uncompressed 16-bit RGBA; the rest is room for metadata.
MAX_FILE_BYTES = 9 * MAX_PIXELS
_IMAGES_THAT_SHOW_DEPTH = 64


def image_header(path: Path) -> Header:
    try:
        with path.open("rb") as file:
            return read_header(file, path)
    except OSError as error:
        raise unreadable(path, error) from None


def image_headers(paths: Iterable[Path]) -> dict[Path, Header]:
    """The files with a bad header are refused together."""
    headers, faults = {}, []
    for path in dict.fromkeys(paths):
        try:
            headers[path] = image_header(path)
        except InputError as error:
            faults.append(str(error))
    if faults:
        raise InputError(bullets("Fix or remove these images", faults))
    return headers


def most_pixels(headers: Iterable[Header]) -> int:
    return max((header.size[0] * header.size[1] for header in headers), default=0)


def read_bytes(path: Path) -> bytes:
    """An image file's bytes."""
    try:
        check_file_size(path.stat().st_size, path)
        return path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from None


def check_file_size(size: int, name: object) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{name}: over {MAX_FILE_BYTES // 10**6} MB, too large for an image. Replace it.")


def read_image(path: Path, bits: int | None = None) -> Pixels:
    return decode_image(read_bytes(path), path, bits)


def bits_of_files(
    headers: Mapping[File, Header], read: Callable[[File], Pixels], bits: int | None, name: object
) -> int | None:
    """`bits_of_set`, for those of the files that do not say how many of their 16 bits they use."""

    def tops() -> Iterator[int]:
        silent = [file for file, header in headers.items() if header.may_use_low_bits]
        for file in evenly_spaced(silent, _IMAGES_THAT_SHOW_DEPTH):
            # The work itself names damaged files.
            with suppress(InputError):
                yield int(read(file).max())

    return bits_of_set(tops(), bits, name)


def decode_image(data: bytes, name: object, bits: int | None = None) -> Pixels:
    """Decode to RGB. Grey and palette images are expanded; transparency is refused."""
    colour, alpha = decode_with_alpha(data, name, bits)
    if alpha is not None:
        raise InputError(f"{name}: has transparent pixels, whose colour is undefined. Save it as RGB.")
    return colour


def decode_mask(data: bytes, name: object) -> NDArray[np.float32]:
    """A matte in 0..1: the image's transparency if it has any, else its grey level."""
    colour, alpha = decode_with_alpha(data, name)
    if alpha is not None:
        return to_float(alpha)
    # Whole-number weights, so that a grey pixel keeps exactly its level.
    red, green, blue = (colour[..., channel].astype(np.int32) for channel in range(3))
    return ((299 * red + 587 * green + 114 * blue) / (1000 * np.iinfo(colour.dtype).max)).astype(np.float32)


def decode_with_alpha(data: bytes, name: object, bits: int | None = None) -> tuple[Pixels, Pixels | None]:
    """RGB pixels, and the alpha channel unless the image is opaque."""
    pixels, alpha = decode(data, name, bits), None
    if pixels.shape[2] in (2, 4):
        pixels, alpha = pixels[..., :-1], pixels[..., -1]
        if alpha.min() == np.iinfo(alpha.dtype).max:
            alpha = None
    return np.ascontiguousarray(pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels), alpha


def encode_image(pixels: Pixels, suffix: str = ".png", quality: int = 95) -> bytes:
    """Encode grey, RGB or RGBA levels in the format that the suffix names."""
    if suffix.lower() == ".png" and pixels.dtype == np.uint8 and pixels.shape[2:] == (3,):
        from kornia_rs.image import Image

        # It holds the GIL, but takes a quarter of libpng's time.
        return Image.frombuffer(np.ascontiguousarray(pixels)).encode("png", compress_level=1)
    import cv2

    if pixels.ndim == 3 and pixels.shape[2] > 1:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix.lower() in (".jpg", ".jpeg") else []
    return cv2.imencode(suffix, pixels, options)[1].tobytes()


def write_image(path: Path, pixels: Pixels, colours: bytes = b"") -> None:
    """`colours` is for a PNG, from `colour_chunks`."""
    write_atomic(path, with_chunks(encode_image(pixels, path.suffix), colours))


def look_alike(first: Pixels, second: Pixels) -> bool:
    """Whether two pictures differ by no more than another device's rounding would make them."""
    return first.shape == second.shape and bool(np.abs(to_float(first) - to_float(second)).mean() < 1e-3)
