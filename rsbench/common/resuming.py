"""Carrying on with a folder of outputs: which are still good, and which must be made."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from rsbench.common.journal import Journal, JournalEntry
from rsbench.common.ownership import NEW_FOLDER
from rsbench.errors import InputError, bullets


class Made(JournalEntry):
    """An output. Its key is empty from when the job claims its files until they are whole."""

    origin: str | None = None
    """From `origin_of`."""


Entry = TypeVar("Entry", bound=Made)


class Outputs(Journal[Entry]):
    """The journal of a job that makes files for each of its inputs."""

    def __init__(self, path: Path, model: type[Entry], origin: str) -> None:
        super().__init__(path, model)
        self._model, self._origin = model, origin

    def check_same_inputs(self, keys: Callable[[], Mapping[str, str]]) -> None:
        """Inputs in the same place may have been edited. From another, they must be the same ones, moved."""
        elsewhere = [made for made in self.entries.values() if made.key and made.origin != self._origin]
        current = keys() if elsewhere else {}
        if other := next((made.id for made in elsewhere if made.key != current.get(made.id)), None):
            raise InputError(
                f"{self.path.parent} holds what was made from other inputs ({other}, for one). {NEW_FOLDER}"
            )

    def kept(self, item_id: str, key: str, paths: Iterable[Path]) -> Entry | None:
        earlier = self.entries.get(item_id)
        return earlier if earlier and earlier.key == key and all(map(Path.is_file, paths)) else None

    def check_still_made(self, item_id: str, is_alike: bool) -> None:
        """For a kept output that was made again, since no list of a user's source files is ever complete."""
        if not is_alike:
            raise InputError(
                f"{self.path.parent} holds the work of other code: {item_id} now comes out differently. "
                f"{NEW_FOLDER}"
            )

    def claim(self, item_id: str, key: str, paths: Sequence[Path]) -> Entry | None:
        """What was kept; or else None, once it is noted that the files are this job's to write."""
        if earlier := self.kept(item_id, key, paths):
            self.finish(earlier)
            return earlier
        if item_id not in self.entries and (taken := next(filter(Path.exists, paths), None)):
            raise InputError(
                f"{taken} exists, and this job did not write it. Move it, or give `out` a new folder."
            )
        self.record(self._model(id=item_id, key=""))
        return None

    def finish(self, made: Entry) -> None:
        self.record(made.model_copy(update={"origin": self._origin}))


def raise_faults(outcomes: Iterable[Any]) -> None:
    if faults := list(dict.fromkeys(str(one) for one in outcomes if isinstance(one, InputError))):
        raise InputError(bullets("Fix or remove these, then run this again; the rest is kept", faults))
