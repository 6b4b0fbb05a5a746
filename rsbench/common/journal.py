"""Finished work, recorded as it arrives so that a killed run resumes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Generic, TypeVar

from rsbench.common.outputs import write_atomic
from rsbench.common.userfiles import StrictModel


class JournalEntry(StrictModel):
    id: str
    key: str
    """A digest of everything that the work depended on."""


Kept = TypeVar("Kept", bound=JournalEntry)


class Journal(Generic[Kept]):
    """One JSON line an entry; the last line of each id counts."""

    def __init__(self, path: Path, model: type[Kept]) -> None:
        self.path = path
        self.entries: dict[str, Kept] = {}
        for line in path.read_bytes().splitlines() if path.exists() else ():
            # A kill or a full disk can cut a line short; that piece of work is done again.
            with suppress(ValueError):
                entry = model.model_validate_json(line)
                self.entries[entry.id] = entry

    @contextmanager
    def recording(self) -> Iterator[None]:
        # Start without the lines that later ones replaced, so that the file cannot grow for ever.
        write_atomic(self.path, b"".join(map(_line, self.entries.values())))
        with self.path.open("ab", buffering=0) as self._file:
            yield

    def record(self, entry: Kept) -> None:
        """Within `recording`."""
        if entry != self.entries.get(entry.id):
            self._file.write(_line(entry))
            self.entries[entry.id] = entry


def _line(entry: JournalEntry) -> bytes:
    return entry.model_dump_json().encode() + b"\n"
