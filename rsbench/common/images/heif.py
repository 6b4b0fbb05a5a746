"""HEIC photographs, through pi-heif. Its plugin is not used, as that would change the caller's Pillow."""

import io
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from rsbench.common.images.hdr import HLG, PQ, to_srgb
from rsbench.common.images.levels import Pixels, stretch

_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")


def is_heif(head: bytes) -> bool:
    """AVIF has the same container."""
    return head[4:8] == b"ftyp" and head[8:12] in _BRANDS and b"avif" not in head[8:40]


def open_heif(source: bytes | IO[bytes]) -> Any:
    """Its main picture, upright, and not yet decoded."""
    import pi_heif

    return pi_heif.open_heif(
        io.BytesIO(source) if isinstance(source, bytes) else source, convert_hdr_to_8bit=False
    )


def heif_pixels(picture: Any) -> Pixels:
    pixels = np.atleast_3d(np.array(picture))
    if pixels.dtype == np.uint16:
        bits = picture.info["bit_depth"]
        pixels = stretch(pixels >> (16 - bits), 2**bits - 1, "A HEIC file")
    if transfer := transfer_of(picture.info):
        return to_srgb(pixels[..., :3], transfer, picture.info["nclx_profile"]["color_primaries"])
    return pixels


def transfer_of(info: Mapping[Any, Any]) -> int | None:
    """Of a picture in high dynamic range."""
    transfer = info.get("nclx_profile", {}).get("transfer_characteristics")
    return transfer if transfer in (HLG, PQ) else None
