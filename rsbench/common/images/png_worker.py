"""A program that decodes and encodes the 8-bit RGB PNGs on its standard input.

It imports nothing of rsbench, to start quickly.
"""

import struct
import sys
from typing import Any

REQUEST = struct.Struct("<?3I")
"""Whether to encode; then bytes, height and width."""
ANSWER = struct.Struct("<I")
"""The bytes that follow; none for a file that the library refuses."""


def decode(data: bytes, height: int, width: int) -> Any:
    """None for a file that the library refuses."""
    import kornia_rs

    try:
        return kornia_rs.io.decode_image_png_u8(data, (height, width), "rgb")
    except Exception:
        return None


def encode(levels: Any, height: int, width: int) -> bytes:
    import kornia_rs
    import numpy as np

    pixels = np.frombuffer(levels, np.uint8).reshape(height, width, 3)
    return kornia_rs.image.Image.frombuffer(pixels).encode("png", compress_level=1)


if __name__ == "__main__":
    while request := sys.stdin.buffer.read(REQUEST.size):
        encodes, length, *size = REQUEST.unpack(request)
        made = (encode if encodes else decode)(sys.stdin.buffer.read(length), *size)
        answer = memoryview(b"" if made is None else made)
        sys.stdout.buffer.write(ANSWER.pack(answer.nbytes))
        sys.stdout.buffer.write(answer)
        sys.stdout.buffer.flush()
