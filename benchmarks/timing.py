"""What every benchmark shares: the clock, the command line, and the table."""

import os
import platform
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil
import skimage.data
from tabulate import tabulate

from rsbench.common.files import digest_of
from rsbench.common.images.folders import find_photographs
from rsbench.workflows.demo import PHOTOGRAPHS

PHOTOGRAPHS_VARIABLE = "RSBENCH_PHOTOGRAPHS"


def photographs() -> list[Path]:
    """What every input is made from: the folder that the variable names, or else the demo's photographs."""
    if folder := os.environ.get(PHOTOGRAPHS_VARIABLE):
        return list(find_photographs(Path(folder).absolute()).values())
    return [Path(skimage.data.data_dir, name) for name in PHOTOGRAPHS]


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_megabytes: float


def best_seconds(function: Callable[[], object], repeats: int = 3) -> float:
    """The shortest of several wall-clock timings."""
    timings = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        timings.append(time.perf_counter() - start)
    return min(timings)


def side_by_side(functions: Sequence[Callable[[], object]], repeats: int, rounds: int = 5) -> list[float]:
    """Each one's shortest time. They take turns, so that a slow spell of the machine meets them all."""
    timings = [[best_seconds(function, repeats) for function in functions] for _ in range(rounds)]
    return list(map(min, zip(*timings, strict=True)))


def run_rsbench(
    *words: object, env: Mapping[str, str] | None = None, cwd: Path | None = None, expected_status: int = 0
) -> Run:
    """Time a whole `rsbench` command, start-up included, and sample its resident memory."""
    command = [sys.executable, "-m", "rsbench", *map(str, words)]
    start = time.perf_counter()
    process = psutil.Popen(
        command, env={**os.environ, **(env or {})}, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    peak = 0

    def watch() -> None:
        nonlocal peak
        with suppress(psutil.Error):
            while process.returncode is None:
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    errors = process.communicate()[1]
    if process.returncode != expected_status:
        raise RuntimeError(f"{' '.join(command)} failed:\n{errors.decode()}")
    return Run(time.perf_counter() - start, peak / 1e6)


def best_run(*words: object, cwd: Path, expected_status: int = 0) -> Run:
    """The quickest of three runs of a short command, each in a new working folder with a home of its own."""
    runs = []
    for _ in range(3):
        folder = Path(tempfile.mkdtemp(dir=cwd))
        env = {"RSBENCH_HOME": str(folder / "home")}
        runs.append(run_rsbench(*words, env=env, cwd=folder, expected_status=expected_status))
    return min(runs, key=lambda run: run.seconds)


def print_table(title: str, headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n### {title}\n\n{tabulate(rows, headers, tablefmt='github', disable_numparse=True)}", flush=True)


def describe_machine() -> str:
    return f"{platform.machine()}, {os.cpu_count()} CPUs, Python {platform.python_version()}"


def work_folder(name: str) -> Path:
    """Where a benchmark keeps its generated inputs between runs."""
    folder = Path(tempfile.gettempdir()) / "rsbench-benchmarks" / digest_of(photographs())[:8] / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@cache
def start_up_seconds(modules: str) -> float:
    """The floor of a command: starting Python and importing these."""
    return best_seconds(lambda: subprocess.run([sys.executable, "-c", f"import {modules}"], check=True))
