"""What every benchmark shares: the clock, the command line, and the table."""

import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from tabulate import tabulate

SAMPLES = Path(__file__).resolve().parents[2] / "shared" / "samples"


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
    while True:
        try:
            errors = process.communicate(timeout=0.05)[1]
            break
        except subprocess.TimeoutExpired:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
    if process.returncode != expected_status:
        raise RuntimeError(f"{' '.join(command)} failed:\n{errors.decode()}")
    return Run(time.perf_counter() - start, peak / 1e6)


def print_table(title: str, headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n### {title}\n\n{tabulate(rows, headers, tablefmt='github', disable_numparse=True)}", flush=True)


def describe_machine() -> str:
    return f"{platform.machine()}, {os.cpu_count()} CPUs, Python {platform.python_version()}"


def work_folder(name: str) -> Path:
    """Where a benchmark keeps its generated inputs between runs."""
    folder = Path(tempfile.gettempdir()) / "rsbench-benchmarks" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def versus(name: str, ours: float, peer_name: str, peer: float, unit: str = "s") -> list[str]:
    """A row of `print_comparisons`, from times in seconds."""
    scale, digits = (1000, 1) if unit == "ms" else (1, 2)
    own, other = (f"{scale * seconds:.{digits}f} {unit}" for seconds in (ours, peer))
    return [name, own, peer_name, other, f"{peer / ours:.2f}x"]


def print_comparisons(title: str, rows: Sequence[Sequence[str]]) -> None:
    print_table(title, ["", "ours", "peer or floor", "theirs", "speed-up"], rows)


def start_up_seconds(modules: str) -> float:
    """The floor of a command: starting Python and importing these."""
    return best_seconds(lambda: subprocess.run([sys.executable, "-c", f"import {modules}"], check=True), 2)
