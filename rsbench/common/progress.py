"""Notices and progress. They go to the `rsbench` logger, and only a terminal or notebook also gets a bar."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rsbench.errors import printable

logger = logging.getLogger("rsbench")
_LOG_INTERVAL_SECONDS = 30


def notify(message: str) -> None:
    """For what the user would not expect. Python shows it unless the program says otherwise."""
    logger.warning(printable(message))


def inform(message: str) -> None:
    """For how the work is going."""
    logger.info(printable(message))


@contextmanager
def progress_bar(
    label: str, total: int | None, *, show: bool = True, done: int = 0, in_bytes: bool = False
) -> Iterator[Callable[[int], None]]:
    """Yield `advance(amount)`. Without a terminal, the log gets a line every half minute."""
    from rich import progress
    from rich.console import Console

    console, logged_at = Console(stderr=True), time.monotonic()

    def log(amount: int) -> None:
        nonlocal done, logged_at
        done += amount
        if show and time.monotonic() - logged_at > _LOG_INTERVAL_SECONDS:
            logged_at = time.monotonic()
            inform(f"{label}: {done:,} of {total:,}" if total else f"{label}: {done:,}")

    if not (show and (console.is_terminal or console.is_jupyter)):
        yield log
        return
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn() if in_bytes else progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(label, total=total, completed=done)
        yield lambda amount: bar.advance(task, amount)
