"""Ordinary PNGs, through kornia-rs.

It reads twice as fast as libpng and writes four times as fast, but holds the GIL. So a worker thread with
many large images gets a process of its own to run it in.
"""

import mmap
import os
import socket
import subprocess
import sys
import threading
import weakref

import numpy as np

from rsbench.common.buffers import empty
from rsbench.common.images import png_worker
from rsbench.common.images.levels import Pixels
from rsbench.common.parallel import in_worker

# A process takes about as long to start as libpng takes over this many pixels.
_PIXELS_BEFORE_A_PROCESS = 8e6
_LEAST_PIXELS, _MOST_PIXELS = 100_000, 20e6
# Otherwise glibc gives each picture's memory back to the system, and has it zeroed again for the next.
_SETTINGS = {
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "OPENBLAS_NUM_THREADS": "1",
}
_thread = threading.local()


def decode_rgb(data: bytes, height: int, width: int) -> Pixels | None:
    """For 8-bit RGB. None where libpng is the better choice, or should say what is wrong with the file."""
    if threading.current_thread() is threading.main_thread():
        return png_worker.decode(data, height, width)
    levels = _in_own_process(False, data, height, width)
    return None if levels is None else levels.reshape(height, width, 3)


def encode_rgb(pixels: Pixels) -> bytes:
    """For 8-bit RGB. Any thread gets the same bytes."""
    levels, (height, width, _) = np.ascontiguousarray(pixels).data.cast("B"), pixels.shape
    data = _in_own_process(True, levels, height, width)
    return png_worker.encode(levels, height, width) if data is None else data.tobytes()


def _in_own_process(encodes: bool, data: bytes | memoryview, height: int, width: int) -> Pixels | None:
    if not (in_worker() and _LEAST_PIXELS <= height * width <= _MOST_PIXELS and hasattr(os, "memfd_create")):
        return None
    _thread.pixels = getattr(_thread, "pixels", 0) + height * width
    if _thread.pixels < _PIXELS_BEFORE_A_PROCESS:
        return None
    try:
        # A PNG of noise is larger than its pixels.
        needed = max(len(data), 5 * height * width)
        if getattr(_thread, "process", None) is None or len(_thread.process.memory) < needed:
            _thread.process = _Process(2 * needed)
        return _thread.process(encodes, data, height, width)
    except OSError:
        # It was killed, or no more processes are allowed.
        _thread.pixels, _thread.process = -np.inf, None
        return None


class _Process:
    def __init__(self, size: int) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs, open(os.memfd_create("png"), "r+b") as file:
            file.truncate(size)
            self.memory = np.frombuffer(mmap.mmap(file.fileno(), size), np.uint8)
            process = subprocess.Popen(
                [sys.executable, png_worker.__file__, str(file.fileno())],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.DEVNULL,
                pass_fds=[file.fileno()],
                env=os.environ | _SETTINGS,
            )
        weakref.finalize(self, _end, process, self._socket, os.getpid())

    def __call__(self, encodes: bool, data: bytes | memoryview, height: int, width: int) -> Pixels | None:
        self.memory[: len(data)] = np.frombuffer(data, np.uint8)
        self._socket.sendall(png_worker.REQUEST.pack(encodes, len(data), height, width))
        if not (answer := self._socket.recv(png_worker.ANSWER.size, socket.MSG_WAITALL)):
            raise ConnectionError("the process has ended")
        (length,) = png_worker.ANSWER.unpack(answer)
        made = (np.empty if encodes else empty)([length], np.uint8)
        made[:] = self.memory[:length]
        return made if length else None


def _end(process: "subprocess.Popen[bytes]", connection: socket.socket, owner: int) -> None:
    connection.close()
    # A fork inherits this object, and not the process.
    if os.getpid() == owner:
        process.kill()
        process.wait()
