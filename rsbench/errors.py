"""The one exception for input that the user must fix, and helpers that word and gather it."""

import re
from collections.abc import Callable, Collection, Sequence
from difflib import get_close_matches
from typing import TypeVar
from unicodedata import normalize

Item = TypeVar("Item")
Output = TypeVar("Output")


_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class InputError(Exception):
    """Input that the user must fix. The message names the file, the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


def printable(text: str) -> str:
    """With the control codes spelt out that a file's name may hold, and a terminal would obey."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def letters_of(name: str) -> str:
    """For comparing names, whatever their letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", normalize("NFKC", name).lower())


def attempt(function: Callable[[Item], Output], item: Item) -> Output | InputError:
    """Return the fault instead of raising it, so that a run can finish the rest and list them all."""
    try:
        return function(item)
    except InputError as error:
        # A fresh one, since a traceback would keep the decoded images alive.
        return InputError(str(error))


def choose(kind: str, name: str, known: Collection[str]) -> str:
    """Return the known name that `name` spells, ignoring letter case and `_` against `-`."""
    spellings = {_plain_spelling(option): option for option in known}
    if (match := spellings.get(_plain_spelling(name))) is not None:
        return match
    nearest = get_close_matches(_plain_spelling(name), spellings, n=1)
    hint = f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
    raise InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(known)}.")


def bullets(heading: str, items: Sequence[str], most: int = 10) -> str:
    """A heading with its count, over the first `most` items."""
    lines = [f"{heading} ({len(items):,}):", *(f"  {item}" for item in items[:most])]
    if len(items) > most:
        lines.append(f"  ... and {len(items) - most:,} more")
    return "\n".join(lines)


def _plain_spelling(name: str) -> str:
    return name.strip().lower().replace("_", "-")
