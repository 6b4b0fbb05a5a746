"""A program that decodes and encodes 8-bit RGB PNGs, in memory that it shares with its parent.

Requests come on its standard input. It imports nothing of rsbench, to start quickly.
"""

import mmap
import os
import struct
import sys
from typing import Any

REQUEST = struct.Struct("<?3I")
"""Whether to encode; then bytes, height and width."""
ANSWER = struct.Struct("<I")
"""The bytes that it made; none for a file that the library refuses."""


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
    memory = memoryview(mmap.mmap(int(sys.argv[1]), 0))
    while request := os.read(0, REQUEST.size):
        encodes, length, *size = REQUEST.unpack(request)
        made = encode(memory[:length], *size) if encodes else decode(bytes(memory[:length]), *size)
        answer = memoryview(b"" if made is None else made).cast("B")
        memory[: len(answer)] = answer
        os.write(1, ANSWER.pack(len(answer)))
