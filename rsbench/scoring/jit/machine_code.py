"""A kernel's machine code: from the cache, or else from compilers that run beside this process."""

import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import xxhash

from rsbench.common.files import digest_of, home
from rsbench.common.outputs import write_atomic
from rsbench.common.progress import notify
from rsbench.common.resources import default_workers

ENTRY = "entry"

_SOURCES = [path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))]
SCORING_DIGEST = xxhash.xxh3_64_hexdigest(b"".join(_SOURCES))
"""Of all the code that a score depends on."""
_KERNELS_DIGEST = xxhash.xxh3_64_hexdigest(b"".join(text for text in _SOURCES if b"scoring.jit" in text))
_MOST_COMPILERS, _IDLE_SECONDS = 3, 2


class Request(NamedTuple):
    module: str
    name: str
    types: tuple[tuple[str, int, int], ...]
    """For each argument: NumPy's code for the numbers, an array's dimensions, and a tuple's length."""


def machine_code(request: Request) -> bytes:
    name = (
        f"{request.name}-{digest_of(_KERNELS_DIGEST, version('numba'), _processor(), request.types)[:20]}.o"
    )
    # The package's own folder serves every user of an environment, where it can be written to.
    folders = (
        os.environ.get("NUMBA_CACHE_DIR") or Path(__file__).with_name("__pycache__"),
        home() / "cache" / "kernels",
    )
    paths = [Path(folder, name) for folder in folders]
    if code := next(filter(None, map(_stored, paths)), None):
        return code
    code = _compilers(os.getpid()).compile(request)
    for path in paths:
        with suppress(OSError):
            write_atomic(path, xxhash.xxh3_64_digest(code) + code)
            break
    return code


def machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(*_processor(), opt=3, jit=True)


@cache
def _processor() -> tuple[str, str]:
    """Its name and features. Numba's variables can stand in an older one."""
    name = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    features = "" if name == "generic" else llvm.get_host_cpu_features().flatten()
    return name, os.environ.get("NUMBA_CPU_FEATURES", features)


def _stored(path: Path) -> bytes | None:
    with suppress(OSError):
        if (data := path.read_bytes())[:8] == xxhash.xxh3_64_digest(data[8:]):
            return data[8:]
    return None


class _Compilers:
    """Numba optimises each part again inside every caller, on one core. In processes of its own it can be
    told to leave that to one last pass, with no effect on the user's own Numba code.
    """

    def __init__(self) -> None:
        self._turns = threading.Semaphore(min(default_workers(), _MOST_COMPILERS))
        self._idle: list[Any] = []
        self._first, self._first_aligning = threading.Lock(), threading.Lock()

    def compile(self, request: Request) -> bytes:
        if self._first.acquire(blocking=False):
            notify(
                "Compiling the scoring code for this processor. It takes a few seconds, and is done only "
                "once."
            )
        with self._turns:
            if ".alignment." in request.module and self._first_aligning.acquire(blocking=False):
                from rsbench.scoring.jit.ahead import compile_later_kernels

                compile_later_kernels()
            try:
                return self._ask(request)
            except (OSError, EOFError, pickle.UnpicklingError):
                # No process could be started, or it failed. Here a failure can at least be seen.
                from rsbench.scoring.jit.compiler import compile_kernel

                return compile_kernel(request)

    def _ask(self, request: Request) -> bytes:
        try:
            process = self._idle.pop()
        except IndexError:
            process = subprocess.Popen(
                [sys.executable, "-m", "rsbench.scoring.jit.compiler"],
                cwd=Path(__file__).parents[3],
                env=os.environ | {"NUMBA_OPT": "0", "NUMBA_DISABLE_JIT": "0", "OPENBLAS_NUM_THREADS": "1"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        pickle.dump(request, process.stdin)
        process.stdin.flush()
        code = pickle.load(process.stdout)
        self._idle.append(process)
        (timer := threading.Timer(_IDLE_SECONDS, self._end_if_idle, [process])).daemon = True
        # Python may be exiting, and the process then ends with its input.
        with suppress(RuntimeError):
            timer.start()
        return code

    def _end_if_idle(self, process: Any) -> None:
        with suppress(ValueError):
            self._idle.remove(process)
            process.kill()
            process.communicate()


@cache
def _compilers(process_id: int) -> _Compilers:
    """A fork needs its own."""
    return _Compilers()
