"""What reaches the terminal.

The library words an option as Python does, in backticks: `allow_partial=True`. Here it becomes a flag.
"""

import logging
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer

from rsbench.common.files import shell_command
from rsbench.common.library_settings import changed
from rsbench.common.progress import logger
from rsbench.errors import printable

_OPTION = re.compile(r"`([a-z][\w.]*)(?:=([^`\n]+))?`")


def say(answer: object) -> None:
    print(printable(str(answer)))


@contextmanager
def showing_the_log(app: typer.Typer) -> Iterator[None]:
    class Flags(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            text = record.getMessage()
            return as_flags(text, typer.main.get_command(app), sys.argv[1:]) if "`" in text else text

    handler = logging.StreamHandler()
    handler.setFormatter(Flags())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        # A user's code may give the root logger a handler, which would repeat each line.
        with changed(logger, "propagate", False):
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


def as_flags(message: str, program: Any, words: Sequence[str]) -> str:
    """For the command of `program` that `words` run. What no command has as an option is a recipe's key."""
    command = program
    for word in words:
        command = getattr(command, "commands", {}).get(word, command)
    own = _flags(command)
    known = {name: flag for one in _commands(program) for name, flag in _flags(one).items()} | own

    def spell(match: re.Match[str]) -> str:
        name, value = match.groups()
        flag = known.get(name)
        if value is None:
            return flag or match[0]
        values = [shell_command(text) for _, text in re.findall(r"(['\"])(.*?)\1", value)] or [value]
        if flag is None or ("assignments" in own and name not in own):
            text = f"{name}={value.lower() if value in ('True', 'False') else values[0]}"
            return f"--set {shell_command(text) if '[' in text else text}"
        repeated = " ".join(f"{flag} {one}" for one in values)
        return {"True": flag, "False": f"--no-{flag[2:]}"}.get(value, repeated)

    return _OPTION.sub(spell, message)


def _commands(command: Any) -> Iterator[Any]:
    yield command
    for inner in getattr(command, "commands", {}).values():
        yield from _commands(inner)


def _flags(command: Any) -> dict[str, str]:
    return {option.name: option.opts[0] for option in command.params if option.opts[0].startswith("--")}
