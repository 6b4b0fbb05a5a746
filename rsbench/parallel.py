"""The one parallel map, on local threads or a Dask cluster.

Decoding, Numba, OpenCV and PyTorch all release the GIL. So threads scale like processes here, and
they start instantly, share memory, and need neither `fork` nor a `__main__` guard.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import psutil

from rsbench.errors import InputError

Item = TypeVar("Item")
Output = TypeVar("Output")
_Pool = tuple[Callable[..., Any], int]

MAX_WORKERS = 1024
_QUEUED_PER_WORKER = 4
_CGROUP = Path("/sys/fs/cgroup")


def default_workers(bytes_per_worker: int = 400_000_000) -> int:
    """As many workers as this process's CPUs and memory allow, container limits included."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Such a file is absent, or says "max", where there is no limit.
    with suppress(OSError, ValueError):
        quota, period = map(int, (_CGROUP / "cpu.max").read_text().split())
        cpus = min(cpus, -(-quota // period))
    return max(1, min(cpus, available_memory() // max(1, bytes_per_worker)))


def available_memory() -> int:
    """Bytes that this process can still take, within the limit of its container or batch job."""
    memory = psutil.virtual_memory().available
    with suppress(OSError):
        own = _CGROUP / Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip()
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):
                limit = int((group / "memory.max").read_text())
                memory = min(memory, limit - psutil.Process().memory_info().rss)
    return memory


def parallel_map(
    function: Callable[[Item], Output],
    items: Iterable[Item],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    stopping: threading.Event | None = None,
) -> Generator[Output]:
    """Yield `function(item)` in order, drawing only a few items ahead, so memory stays flat.

    Each call runs on one thread, whatever the worker count. With a Dask `scheduler` address, the
    function and items must pickle, and their paths must be valid on the workers. `stopping` is set
    when the map ends, early or not, for long calls to poll.
    """
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"The worker count is {workers}. Give a number from 1 to {MAX_WORKERS}.")
    pool = _cluster(scheduler) if scheduler else _local_threads(workers or default_workers())
    with pool as (submit, width):
        pending: deque[Any] = deque()
        try:
            for item in items:
                pending.append(submit(_call_on_one_thread, function, item))
                while pending and (len(pending) >= width * _QUEUED_PER_WORKER or pending[0].done()):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            if stopping:
                stopping.set()


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Vectorised kernels round the ends of each thread's share differently, so exact bytes need one."""
    before = {name: count for name, count in _library_threads().items() if name == "torch"}
    _set_library_threads(dict.fromkeys(before, 1))
    try:
        yield
    finally:
        _set_library_threads(before)


def _call_on_one_thread(function: Callable[[Item], Output], item: Item) -> Output:
    _set_library_threads(dict.fromkeys(_library_threads(), 1))
    return function(item)


def _library_threads() -> dict[str, int]:
    """Thread counts of the libraries that are loaded; this module loads neither of them."""
    getters = {"cv2": "getNumThreads", "torch": "get_num_threads"}
    found = {name: getattr(sys.modules.get(name), getter, None) for name, getter in getters.items()}
    return {name: getter() for name, getter in found.items() if getter}


def _set_library_threads(counts: dict[str, int]) -> None:
    setters = {"cv2": "setNumThreads", "torch": "set_num_threads"}
    for name, count in counts.items() - _library_threads().items():
        getattr(sys.modules[name], setters[name])(count)


@contextmanager
def _local_threads(workers: int) -> Iterator[_Pool]:
    before = _library_threads()
    # OpenCV's count is global, and unsafe to change while another thread uses its pool.
    _set_library_threads({"cv2": 1} if "cv2" in before else {})
    executor = ThreadPoolExecutor(workers, thread_name_prefix="rsbench")
    try:
        yield executor.submit, workers
    finally:
        executor.shutdown(cancel_futures=True)
        _set_library_threads(before)
        if "torch" in before:
            # The caller's own count never changed, but threads started later inherit the last one set.
            sys.modules["torch"].set_num_threads(before["torch"])


@contextmanager
def _cluster(address: str) -> Iterator[_Pool]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install it with: pip install distributed") from None
    try:
        client = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}: {error}. Check the address, or start `dask scheduler`."
        ) from None
    with client:
        # A batch system may still be starting workers, so keep some work queued for them.
        yield partial(client.submit, pure=False), max(16, sum(client.nthreads().values()))
