"""Finished images, kept as they arrive so that a killed run resumes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash
from pydantic import ValidationError

from rsbench.files import home, write_atomic
from rsbench.scoring.scorer import Scored


class Journal:
    """One line an image. Only each line's own key decides whether it is reused."""

    def __init__(self, run_description: str) -> None:
        name = xxhash.xxh3_128_hexdigest(ascii(run_description).encode())
        self.path: Path = home() / "cache" / "scores" / f"{name}.jsonl"
        self.entries: dict[str, Scored] = {}
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            # A kill or a full disk can cut a line short; that image is scored again.
            with suppress(ValidationError):
                entry = Scored.model_validate_json(line)
                self.entries[entry.id] = entry

    @contextmanager
    def recording(self) -> Iterator[Callable[[Scored], None]]:
        # Start without the lines that later ones replaced, so that the file cannot grow for ever.
        write_atomic(self.path, b"".join(map(_line, self.entries.values())))
        with self.path.open("ab", buffering=0) as file:

            def record(scored: Scored) -> None:
                if scored != self.entries.get(scored.id):
                    file.write(_line(scored))

            yield record


def _line(scored: Scored) -> bytes:
    return scored.model_dump_json().encode() + b"\n"
