"""How Numba kernels are compiled.

Kernels index with unsigned integers (`u64`): a signed index could count from the end, and the check
for that stops LLVM from vectorising the loop.
"""

import numba
import numpy as np

u64 = np.uint64
f32 = np.float32

# Sums may be reordered, so that they vectorise, but NaN and infinity keep their meaning.
kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})
exact_kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
