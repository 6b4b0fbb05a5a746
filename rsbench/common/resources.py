"""The CPUs and memory that this process may use."""

import os
import re
from contextlib import suppress
from pathlib import Path

import psutil

from rsbench.errors import InputError

_CGROUP = Path("/sys/fs/cgroup")
_NO_MEMORY = re.compile(
    "(?i)out ?of ?memory|can't allocate memory|not enough memory|alloc_failed|invalid buffer size"
)


def default_workers(bytes_per_worker: int = 400_000_000) -> int:
    """As many workers as this process's CPUs and memory allow, container limits included."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Such a file is absent, or says "max", where there is no limit.
    with suppress(OSError, ValueError):
        quota, period = map(int, (_CGROUP / "cpu.max").read_text().split())
        cpus = min(cpus, -(-quota // period))
    return max(1, min(cpus, available_memory() // max(1, bytes_per_worker)))


def workers_that_fit(workers: int | None, bytes_per_worker: int, task: str, remedy: str) -> int:
    """The count that was asked for, else the default. A task too large for even one worker is refused."""
    check_memory(bytes_per_worker, task, remedy)
    return workers or default_workers(bytes_per_worker)


def check_memory(needed_bytes: int, task: str, remedy: str) -> None:
    if needed_bytes > (free := available_memory()):
        raise InputError(
            f"{task} takes about {needed_bytes / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free. "
            f"{remedy}"
        )


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA's allocator has an exception of its own. MPS's, the CPU's and cuDNN's say so in words."""
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and bool(_NO_MEMORY.search(f"{type(error).__name__} {error}"))
    )


def available_memory() -> int:
    """Bytes that this process can still take, within the limit of its container or batch job."""
    memory, process = psutil.virtual_memory().available, psutil.Process()
    # `ulimit -v` and `ulimit -d` count what is mapped, used or not.
    for name, taken in (("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")):
        if hasattr(psutil, name) and (limit := process.rlimit(getattr(psutil, name))[0]) >= 0:
            memory = min(memory, limit - getattr(process.memory_info(), taken))
    with suppress(OSError):
        own = _CGROUP / Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip()
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):
                limit = int((group / "memory.max").read_text())
                memory = min(memory, limit - process.memory_info().rss)
    # Version 1 of cgroups, which many clusters still use.
    with suppress(OSError, ValueError, IndexError):
        name = Path("/proc/self/cgroup").read_text().split(":memory:/")[1].partition("\n")[0]
        stated = (_CGROUP / "memory" / name / "memory.stat").read_text().split("hierarchical_memory_limit")[1]
        memory = min(memory, int(stated.split()[0]) - process.memory_info().rss)
    return max(0, memory)
