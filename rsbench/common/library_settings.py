"""OpenCV's and PyTorch's process-wide settings, which rsbench changes only for a while, and puts back."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any


class _Shared:
    """One change for any number of overlapping users: the first makes it, and the last undoes it."""

    def __init__(self, change: Callable[[], AbstractContextManager[None]]) -> None:
        self._change, self._users, self._undo, self._lock = change, 0, ExitStack(), threading.Lock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: setattr(self, "_lock", threading.Lock()))

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo.enter_context(self._change())
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


@contextmanager
def changed(owner: Any, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def _one_thread(get_count: Callable[[], int], set_count: Callable[[int], None]) -> Iterator[None]:
    if (before := get_count()) != 1:
        set_count(1)
    try:
        yield
    finally:
        if before != 1:
            set_count(before)


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Vectorised kernels round the ends of each thread's share differently, so exact bytes need one."""
    import torch

    with _one_thread(torch.get_num_threads, torch.set_num_threads):
        yield


_one_opencv_thread = _Shared(
    lambda: _one_thread(sys.modules["cv2"].getNumThreads, sys.modules["cv2"].setNumThreads)
)
_pinning = threading.Lock()


def one_opencv_thread() -> AbstractContextManager[None]:
    """Its pool must not multiply with ours. OpenCV is not loaded for this."""
    return _one_opencv_thread if hasattr(sys.modules.get("cv2"), "setNumThreads") else nullcontext()


def settle_torch_threads() -> None:
    """Call before starting workers. A thread takes PyTorch's count when it first needs one, and would keep a
    worker's if that came at the wrong moment.
    """
    if hasattr(torch := sys.modules.get("torch"), "get_num_threads"):
        with _pinning:
            torch.get_num_threads()  # type: ignore[union-attr]


def same_gpu_as_caller() -> Callable[[], None]:
    """For a new thread to call. Each has a current GPU of its own, which would be the first on every rank."""
    cuda: Any = sys.modules.get("torch.cuda")
    if not (hasattr(cuda, "is_initialized") and cuda.is_initialized()):
        return lambda: None
    return partial(cuda.set_device, cuda.current_device())


def pin_torch_thread() -> None:
    """Keep PyTorch, if it is loaded, to one thread within this worker of ours, for good."""
    torch: Any = sys.modules.get("torch")
    if not hasattr(torch, "get_num_threads"):
        return
    with _pinning:
        if (default := torch.get_num_threads()) != 1:
            torch.set_num_threads(1)
            # That also set the count that new threads start with, which any other thread can set back.
            (other := threading.Thread(target=torch.set_num_threads, args=(default,))).start()
            other.join()


@contextmanager
def _without_reduced_precision() -> Iterator[None]:
    import torch
    from torch import backends

    cudnn: Any = backends.cudnn
    mkldnn: Any = backends.mkldnn
    operations = (
        (cudnn.conv, cudnn.rnn, backends.cuda.matmul, mkldnn.conv, mkldnn.matmul)
        if hasattr(cudnn, "conv")
        else ()
    )
    reduced = [operation for operation in operations if operation.fp32_precision not in ("none", "ieee")]
    with ExitStack() as stack:
        # PyTorch 2.9 added a switch for each operation. Whoever reads the older one, as `cudnn.flags` does,
        # gets an error unless they agree; so the older one is used unless the program has left it behind.
        with suppress(RuntimeError):
            # Switching TF32 back on would leave this at `high`.
            if torch.get_float32_matmul_precision() == "medium":
                stack.callback(torch.set_float32_matmul_precision, "medium")
        for library in (cudnn, backends.cuda.matmul):
            with suppress(RuntimeError):
                if library.allow_tf32:
                    stack.enter_context(changed(library, "allow_tf32", False))
        for operation in reduced:
            stack.enter_context(changed(operation, "fp32_precision", "ieee"))
        yield


full_float32 = _Shared(_without_reduced_precision)
"""By default a GPU's float32 convolutions keep only 10 bits (TF32), which moves scores."""
