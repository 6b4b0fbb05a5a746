"""What each kind of image file says of itself, and how it is decoded.

EXIF orientation is always applied, as a viewer would. Colour profiles and gamma chunks never are.
"""

import io
import logging
import re
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageOps

from rsbench.common.buffers import empty
from rsbench.common.files import PNG_START
from rsbench.common.images.heif import heif_pixels, is_heif, open_heif
from rsbench.common.images.levels import FULL_PEAK, Pixels, stretch
from rsbench.errors import InputError

MAX_PIXELS = 80_000_000
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "PPM", "AVIF")
_HEAD_BYTES, _PNG_DEPTH = 4096, 24
_PNG_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"eXIf")
_PNG_TEXTS_WITH_ORIENTATION = (b"Raw profile type exif\0", b"XML:com.adobe.xmp\0\0")
_TAG = ExifTags.Base
_WHITE_IS_ZERO, _GREY, _RGB = range(3)

# libpng's remarks on harmless quirks (interlacing, colour profiles) would flood the terminal.
_this_thread = threading.local()
logging.getLogger("imagecodecs").addFilter(lambda record: not getattr(_this_thread, "is_decoding", False))


class Header(NamedTuple):
    size: tuple[int, int]
    """Height and width, upright."""
    may_be_transparent: bool
    peak: int
    """The top level, as far as the file says."""

    @property
    def may_use_low_bits(self) -> bool:
        return self.peak == FULL_PEAK


def read_header(stream: IO[bytes], name: object) -> Header:
    with _worded(name):
        head, _ = stream.read(_HEAD_BYTES), stream.seek(0)
        if is_heif(head):
            picture = _checked_size(open_heif(stream), name)
            return Header(picture.size[::-1], picture.has_alpha, 2 ** max(8, picture.info["bit_depth"]) - 1)
    with _opened(stream, name) as (image, peak):
        # Pillow already reports a TIFF's size upright.
        sideways = image.format != "TIFF" and _orientation(image) >= 5
        return Header(image.size if sideways else image.size[::-1], image.has_transparency_data, peak)


def decode(data: bytes, name: object, bits: int | None = None) -> Pixels:
    """With one to four channels. `bits` is for a 16-bit file that does not say how many it uses."""
    if is_heif(data):
        with _worded(name):
            return heif_pixels(_checked_size(open_heif(data), name))
    with _opened(stream := _WholeFile(data), name) as (image, peak):
        stream.is_decoding = _this_thread.is_decoding = True
        try:
            pixels = np.atleast_3d(_pixels(image, data, peak, name))
        finally:
            _this_thread.is_decoding = False
    if pixels.dtype not in (np.uint8, np.uint16):
        raise InputError(f"{name}: holds {pixels.dtype} values of unknown range. Save it with 8 or 16 bits.")
    if pixels.dtype == np.uint8:
        return pixels
    if peak == FULL_PEAK:
        return stretch(pixels, 2**bits - 1, name) if bits else pixels
    if data.startswith(PNG_START) and _is_scaled_up(pixels, peak):
        pixels = pixels >> (16 - peak.bit_length())
    return stretch(pixels, peak, name)


class _WholeFile(io.BytesIO):
    """Running out of bytes is an error, even in a program that told Pillow to load truncated images."""

    is_decoding = False

    def read(self, size: int | None = -1) -> bytes:
        # Whatever the size: at the end of a file, Pillow 13 asks for no bytes.
        if self.is_decoding and self.tell() >= len(self.getvalue()):
            raise OSError("it ends before its last pixel")
        return super().read(size)


@contextmanager
def _opened(stream: IO[bytes], name: object) -> Iterator[tuple[Image.Image, int]]:
    """The parsed header, and the top level."""
    with _worded(name):
        head, peak = stream.read(_HEAD_BYTES), None
        if head.startswith(PNG_START):
            stream, peak = _bare_png_header(stream)
        with Image.open(stream, formats=_FORMATS) as image:
            yield _checked_size(image, name), peak or _stated_peak(image, head)


def _checked_size(image: Any, name: object) -> Any:
    if image.size[0] * image.size[1] > MAX_PIXELS:
        raise _too_large(name)
    return image


def _too_large(name: object) -> InputError:
    return InputError(f"{name}: over the limit of {MAX_PIXELS // 10**6} megapixels. Crop or shrink it.")


@contextmanager
def _worded(name: object) -> Iterator[None]:
    """Word the decoders' failures for the user."""
    try:
        yield
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise _too_large(name) from None
    # A Pillow without AVIF looks its reader up in vain.
    except (Image.UnidentifiedImageError, KeyError):
        raise InputError(
            f"{name}: not an 8- or 16-bit PNG, JPEG, TIFF, WebP, BMP, PPM, AVIF or HEIC. Save it again as "
            "PNG."
        ) from None
    except (OSError, ValueError, SyntaxError, RuntimeError, IndexError, EOFError, struct.error) as error:
        cause = getattr(error, "strerror", None) or f"damaged or cut short ({error})"
        raise InputError(f"{name}: {cause}. Save or fetch it again.") from None


def _bare_png_header(stream: IO[bytes]) -> tuple[IO[bytes], int]:
    """Without the metadata, of which Pillow refuses more than a megabyte; and the top level."""
    stream.seek(len(PNG_START))
    kept, bits = [PNG_START], 8
    while True:
        length, kind = struct.unpack(">I4s", start := stream.read(8))
        if kind == b"IDAT":
            return io.BytesIO(b"".join([*kept, start])), 2**bits - 1
        opening = stream.read(min(length, 32))
        if kind in _PNG_CHUNKS or opening.startswith(_PNG_TEXTS_WITH_ORIENTATION):
            kept.append(start + opening + stream.read(length + 4 - len(opening)))
        else:
            stream.seek(length + 4 - len(opening), io.SEEK_CUR)
        if kind == b"IHDR":
            bits = max(8, opening[8])
        elif kind == b"sBIT" and bits == 16 and 0 < max(opening[:3]) <= 16:
            bits = max(opening[:3])


def _stated_peak(image: Image.Image, head: bytes) -> int:
    if image.format == "TIFF":
        tags = image.getexif()
        peak = 2 ** int(np.max(tags.get(_TAG.BitsPerSample, 1))) - 1
        # MaxSampleValue may also be the picture's brightest value, so only a round one counts.
        stated = int(np.max(tags.get(_TAG.MaxSampleValue, peak)))
        return stated if peak == FULL_PEAK and stated in (1023, 4095, 16383) else max(255, peak)
    if image.format == "PPM" and head[1:2] in b"2356":
        return max(255, int(re.sub(rb"#.*", b"", head).split()[3]))
    if image.format == "AVIF" and (flags := head.partition(b"av1C")[2][2:3]) and flags[0] & 0x40:
        return 4095 if flags[0] & 0x20 else 1023
    return 255


def _is_scaled_up(pixels: Pixels, peak: int) -> bool:
    """A PNG should hold its significant bits at the top. Cameras' tools often leave them at the bottom."""
    return bool(pixels.max() > peak or (pixels % ((FULL_PEAK + 1) // (peak + 1))).max() <= 1)


def _pixels(image: Image.Image, data: bytes, peak: int, name: object) -> Pixels:
    # Pillow would cut 16-bit colour to 8 bits.
    if image.format == "PNG":
        is_ordinary = image.mode == "RGB" and data[_PNG_DEPTH] == 8 and not image.has_transparency_data
        pixels = imagecodecs.png_decode(
            data, out=empty((*image.size[::-1], 3), np.uint8) if is_ordinary else None
        )
    elif image.mode == "F":
        return np.zeros(1, np.float32)
    elif peak == 255:
        ImageOps.exif_transpose(image, in_place=True)
        mode = "RGBA" if image.has_transparency_data else "RGB"
        return np.array(image if image.mode == mode else image.convert(mode))
    elif image.format == "TIFF":
        pixels = _deep_tiff(image.getexif(), data, peak, name)
    elif image.format == "AVIF":
        pixels = imagecodecs.avif_decode(data, index=0)
    else:
        import cv2

        if (stored := cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)) is None:
            raise OSError("it ends before its last pixel")
        pixels = np.atleast_3d(stored)[..., ::-1]
    return upright(pixels, _orientation(image))


def _deep_tiff(tags: Image.Exif, data: bytes, peak: int, name: object) -> Pixels:
    if (colours := tags.get(_TAG.PhotometricInterpretation)) not in (_WHITE_IS_ZERO, _GREY, _RGB):
        raise InputError(f"{name}: a TIFF of over 8 bits must be RGB or grey. Save it as RGB.")
    pixels = imagecodecs.tiff_decode(data)
    if pixels.ndim == 3 and tags.get(_TAG.PlanarConfiguration) == 2:
        pixels = np.moveaxis(pixels, 0, -1)
    return peak - pixels if colours == _WHITE_IS_ZERO and pixels.dtype == np.uint16 else pixels


def _orientation(image: Image.Image) -> int:
    # PNG's own `getexif` decodes the whole image to look for a late chunk.
    value = Image.Image.getexif(image).get(_TAG.Orientation)
    return value if isinstance(value, int) and 1 <= value <= 8 else 1


def upright(pixels: Pixels, orientation: int) -> Pixels:
    """Undo one of EXIF's eight orientations."""
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    row_step = -1 if orientation in (3, 4, 7, 8) else 1
    column_step = -1 if orientation in (2, 3, 6, 7) else 1
    return pixels[::row_step, ::column_step]
