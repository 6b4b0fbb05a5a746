"""Large arrays whose memory a worker thread uses again.

The allocator hands such memory back to the system after each image, and getting it again takes a sixth of the
time of scoring.
"""

import math
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_LEAST_BYTES, _MOST_BYTES, _MOST_KEPT = 2**20, 2**27, 12
_ALIGNMENT = 64
_thread = threading.local()


def reuse_on_this_thread() -> None:
    """For a thread that ends with its job, and so gives the memory back."""
    _thread.free = []


def empty(shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    """Like `np.empty`. The memory is free again once the array and all its views are gone."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if (free := getattr(_thread, "free", None)) is None or not _LEAST_BYTES <= size <= _MOST_BYTES:
        return np.empty(shape, dtype)
    index = next((at for at, block in enumerate(free) if size <= len(block) <= 1.25 * size), None)
    if index is None:
        whole = np.empty(size + _ALIGNMENT, np.uint8)
        block = whole[-whole.ctypes.data % _ALIGNMENT :][:size].data
        del free[:-_MOST_KEPT]
    else:
        block = free.pop(index)
    # Views refer to this array, and not to the block's, since a memoryview stands between them.
    array = np.frombuffer(block, dtype, math.prod(shape))
    weakref.finalize(array, free.append, block)
    return array.reshape(shape)
