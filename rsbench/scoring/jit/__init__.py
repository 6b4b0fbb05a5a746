"""How the scoring kernels are compiled, kept and called.

Numba compiles a kernel once for each type of image. Later runs load the machine code with llvmlite alone,
since starting Numba takes longer than all the rest of a small evaluation. So a kernel allocates nothing and
raises nothing: it is given its scratch arrays, and returns one number.

Kernels index with unsigned integers (`u64`): a signed index could count from the end, and the check for that
stops LLVM from vectorising the loop.
"""

import ctypes
import math
import os
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from rsbench.scoring.jit.machine_code import ENTRY, Request, machine, machine_code

Array = NDArray[Any]
_Function = Callable[..., Any]

# Inside a kernel these are plain numbers, whatever NumPy's scalar types would be outside it.
u64: Any = np.uint64
f32: Any = np.float32

LANES = 16
"""The float32 numbers in the widest vector."""

_C_TYPES = {"q": ctypes.c_int64, "f": ctypes.c_float}

unregistered_parts: list[tuple[_Function, set[str]]] = []


def part(function: _Function) -> Any:
    """Marks a function that kernels call."""
    unregistered_parts.append((function, {"contract"}))
    return function


def summing_part(function: _Function) -> Any:
    """Its sums may be reordered, so that they vectorise. NaN and infinity keep their meaning."""
    unregistered_parts.append((function, {"reassoc", "contract", "nsz"}))
    return function


class kernel:
    """Makes a part callable from Python, without the GIL.

    It takes contiguous arrays, whole numbers, numbers that become float32, and tuples of those. An
    array that it writes must share no memory with another argument.
    """

    def __init__(self, function: _Function) -> None:
        self.function, self._entries = function, dict[tuple[Any, ...], _Function]()
        # By process, as a fork may come while another thread holds one.
        self._locks: dict[int, threading.Lock] = {}

    def __call__(self, *arguments: Any) -> float:
        return self.bound(*arguments)()

    def bound(self, *arguments: Any) -> Callable[[], float]:
        """For calling it again and again on the same arrays."""
        types: list[tuple[str, int, int]] = []
        values: list[Any] = []
        for argument in arguments:
            if isinstance(argument, np.ndarray):
                if not argument.flags.c_contiguous:
                    raise ValueError("a kernel takes only contiguous arrays")
                types.append((argument.dtype.char, argument.ndim, 0))
                values += argument.ctypes.data, *argument.shape
            else:
                length = len(argument) if isinstance(argument, tuple) else 0
                values += argument if length else (argument,)
                types.append(("q" if isinstance(values[-1], int) else "f", 0, length))
        if (key := tuple(types)) not in self._entries:
            request = Request(self.function.__module__, self.function.__name__, key)
            with self._locks.setdefault(os.getpid(), threading.Lock()):
                self._entries[key] = self._entries.get(key) or _load(request)
        # It holds the arrays, whose addresses would otherwise outlive them.
        return lambda kept=arguments: self._entries[key](*values)  # type: ignore[misc]


def prefetch(address: Any) -> None:
    """In a kernel, asks for the memory at an address without waiting for it. Any address is safe."""


@part
def prefetch_share(array: Array, row: int, share: int, shares: int) -> None:
    """Of a row, counted through all leading axes. Asking for more at once would stall."""
    length = array.strides[-2]
    start = np.int64(array.ctypes.data) + row * length
    for line in range(length * share // shares >> 6, (length * (share + 1) // shares >> 6) + 1):
        prefetch(start + 64 * line)


def scratch(*shape: int) -> Array:
    """Float32 zeros whose rows start on a cache line, and are padded by at least a vector."""
    shape = (*shape[:-1], (shape[-1] + LANES - 1) // LANES * LANES + LANES)
    memory = np.zeros((size := math.prod(shape)) + LANES, np.float32)
    start = -memory.ctypes.data // 4 % LANES
    return memory[start : start + size].reshape(shape)


def _load(request: Request) -> _Function:
    code = machine_code(request)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    c_types: list[Any] = []
    for kind, dimensions, length in request.types:
        c_types += (
            [ctypes.c_void_p, *[ctypes.c_int64] * dimensions]
            if dimensions
            else [_C_TYPES[kind]] * (length or 1)
        )
    entry: Any = ctypes.CFUNCTYPE(ctypes.c_double, *c_types)(engine.get_function_address(ENTRY))
    # The engine owns the code, and other threads may still be running it when Python exits.
    engine.detach()
    return entry


@lru_cache(maxsize=64)
def padded_indices(length: int, margin: int, mode: Any) -> Array:
    """Where each place of a padded row or column reads from."""
    return np.pad(np.arange(length), margin, mode)


def sampled_mean(image: Array) -> float:
    """Any level near the mean keeps float32 sums of squares from cancelling."""
    sample = image[..., ::16, ::16]
    return float(sample.sum()) / sample.size
