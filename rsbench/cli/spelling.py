"""Messages word an option as Python does, in backticks: `allow_partial=True`. This makes a flag of it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

_OPTION = re.compile(r"`([a-z][\w.]*)(?:=([^`\n]+))?`")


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
        if re.fullmatch(r"'[\w.,/-]+'", value):
            value = value[1:-1]
        if flag is None or ("assignments" in own and name not in own):
            return f"--set {name}={value.lower() if value in ('True', 'False') else value}"
        return {"True": flag, "False": f"--no-{flag[2:]}"}.get(value, f"{flag} {value}")

    return _OPTION.sub(spell, message)


def _commands(command: Any) -> Iterator[Any]:
    yield command
    for inner in getattr(command, "commands", {}).values():
        yield from _commands(inner)


def _flags(command: Any) -> dict[str, str]:
    return {option.name: option.opts[0] for option in command.params if option.opts[0].startswith("--")}
