"""How Numba kernels are compiled.

Kernels index with unsigned integers (`u64`): a signed index could count from the end, and the check
for that stops LLVM from vectorising the loop.
"""

from typing import Any

import numba
import numpy as np

# Inside a kernel these are plain numbers, whatever NumPy's scalar types would be outside it.
u64: Any = np.uint64
f32: Any = np.float32

# Sums may be reordered, so that they vectorise, but NaN and infinity keep their meaning.
kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})
exact_kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
