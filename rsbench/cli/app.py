"""The `rsbench` command, and how failures reach the user."""

import atexit
import errno
import gc
import io
import os
import sys
from typing import Annotated

import typer

import rsbench
from rsbench.cli import baselines, data, leaderboard, results, scoring, synth
from rsbench.cli.output import showing_the_log
from rsbench.common.progress import notify

# Plain help: Rich's takes longer to import than the rest of the command does.
app = typer.Typer(
    help=rsbench.__doc__,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (scoring, data, synth, baselines, results, leaderboard):
    app.add_typer(module.commands)

_REMEDIES = {
    errno.ENOSPC: "Free some space and run the same command again: finished work is kept.",
    errno.EDQUOT: "Free some space and run the same command again: finished work is kept.",
    errno.EFBIG: "Free some space, or choose a disk that allows larger files: finished work is kept.",
    errno.EACCES: "Check its permissions, or choose another place (RSBENCH_HOME moves the caches).",
    errno.EROFS: "Choose a place that can be written to (RSBENCH_HOME moves the caches).",
    errno.ENOENT: "Check the path.",
    errno.ENOTDIR: "Part of that path is a file. Check the path.",
    errno.EEXIST: "A file is in the way. Choose another path.",
    errno.EISDIR: "Name a file.",
    errno.ELOOP: "A link leads back to itself. Remove or correct it.",
    errno.ENAMETOOLONG: "Choose a shorter name.",
}


def _print_version(asked: bool) -> None:
    if asked:
        print(f"rsbench {rsbench.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # No command does large NumPy algebra, and idle BLAS threads would spin against the workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # PyTorch then maps large tensors with huge pages, which spares the CPU most of its page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # Imports and result files make many objects and hardly any cycles, so look for those less often.
    gc.set_threshold(50_000)
    # Looking for them among Numba's and PyTorch's objects would add a quarter of a second to the exit.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with showing_the_log(app):
        _run()


def _run() -> None:
    try:
        app(prog_name="rsbench")
    except rsbench.InputError as error:
        _fail(str(error))
    except OSError as error:
        if error.errno not in _REMEDIES:
            raise
        place = f"{error.filename}: " if error.filename else ""
        _fail(f"{place}{error.strerror}. {_REMEDIES[error.errno]}")
    except MemoryError:
        _fail("Memory ran out. Run this again with fewer --workers or smaller images: finished work is kept.")


def _fail(message: str) -> None:
    notify(f"Error: {message}")
    sys.exit(2)
