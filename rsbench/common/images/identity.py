"""Knowing a picture by its pixels, whatever its file is called and however that was compressed."""

import base64
from collections.abc import Iterable
from typing import Annotated

import numpy as np
import xxhash
from pydantic import PlainSerializer, PlainValidator

from rsbench.common.images.levels import Pixels

_DIGEST_BYTES = 8


def pixel_digest(pixels: Pixels) -> str:
    return xxhash.xxh3_64_hexdigest(np.ascontiguousarray(pixels).data, seed=pixels.shape[1])


def picture_digests(pictures: Iterable[Pixels]) -> list[str]:
    """To tell whether two sets share a picture: a 16-bit copy counts as its original, and blank ones do not
    count, since many videos start with the same black frame.
    """
    return [
        pixel_digest(one if one.itemsize == 1 else (one >> 8).astype(np.uint8))
        for one in pictures
        if (one[::16, ::16] != one[0, 0]).any() or (one != one[0, 0]).any()
    ]


def _unpacked(value: object) -> frozenset[str]:
    if isinstance(value, set | frozenset):
        return frozenset(value)
    data = base64.b64decode(str(value), validate=True)
    return frozenset(data[at : at + _DIGEST_BYTES].hex() for at in range(0, len(data), _DIGEST_BYTES))


def _packed(digests: frozenset[str]) -> str:
    return base64.b64encode(bytes.fromhex("".join(sorted(digests)))).decode()


PictureSet = Annotated[frozenset[str], PlainValidator(_unpacked), PlainSerializer(_packed, when_used="json")]
"""Digests of pictures. A file holds them as one string, of 11 characters for each."""
