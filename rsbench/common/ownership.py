"""The one rule for output: rsbench replaces only what the same job wrote.

A folder is a job's if it has the job's marker, its settings and its inputs. A file in it is the job's if the
journal lists it. A card or a page carries a digest of itself, so an edit shows.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from rsbench.common.files import digest_of, is_clutter, real_path
from rsbench.common.outputs import check_writable, write_atomic
from rsbench.errors import InputError

NEW_FOLDER = "Give `out` a new folder, or delete that one."
_HEAD_BYTES = 65_536


def origin_of(places: Iterable[Path], *details: object) -> str:
    """Stands for where a job reads, without giving the path away."""
    return digest_of([str(real_path(place)) for place in places], *details)


def check_folder(folder: Path, is_ours: bool, reads: Iterable[Path] = ()) -> None:
    """Refuse a folder that holds others' files, or in which the job would feed on its own output."""
    for source in reads:
        for inner, outer in ((folder, source), (source, folder)):
            if real_path(inner).is_relative_to(real_path(outer)) and (inner is folder or is_ours):
                raise InputError(
                    f"{inner} is inside {outer}, and rsbench only reads its inputs. Give `out` another "
                    "folder."
                )
    if is_ours or not (folder.exists() or folder.is_symlink()):
        return
    if not folder.is_dir() or not all(is_clutter(path.name) for path in folder.iterdir()):
        raise InputError(
            f"{folder} exists, and this command did not make it (some disks ignore letter case). "
            "Give `out` a new or empty folder."
        )


def check_same_settings(
    folder: Path,
    contents: str,
    earlier: Mapping[str, object],
    current: Mapping[str, object],
    remedy: str = NEW_FOLDER,
) -> None:
    """Refuse to resume with other settings, which would mix two runs."""
    if changed := [key for key in {**earlier, **current} if earlier.get(key) != current.get(key)]:
        raise InputError(f"{folder} holds {contents} with other settings ({', '.join(changed)}). {remedy}")


def check_replaceable(path: Path, kind: str, recognise: Callable[[bytes], object]) -> None:
    """A file that the user names may replace an empty one, or an earlier one of its kind."""
    check_writable(path)
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            if not (head := file.read(_HEAD_BYTES)) or recognise(head):
                return
    raise InputError(f"{path} exists, and is not {kind}. Choose another name, or delete it.")


@dataclass(frozen=True)
class Sealed:
    """A kind of text file that people may want to edit."""

    command: str
    comment: str = "<!-- {} -->"

    def seal(self, text: str) -> str:
        note = f"Written by `rsbench {self.command}`, which keeps out once it is edited: {_digest(text)}"
        return f"{text.rstrip()}\n\n{self.comment.format(note)}\n"

    def is_unedited(self, content: bytes, new_text: str = "") -> bool:
        text = content.decode("utf-8-sig", "replace").replace("\r\n", "\n").rstrip()
        return text in (self.seal(text.rpartition("\n")[0]).rstrip(), new_text.rstrip())

    def check(self, path: Path, new_text: str = "") -> None:
        check_writable(path)
        if path.exists() and not self.is_unedited(path.read_bytes(), new_text):
            raise InputError(
                f"{path} was edited, or `rsbench {self.command}` did not write it. Move it away and run this "
                "again, then copy back what you want to keep; or choose another folder."
            )

    def write(self, path: Path, text: str) -> None:
        self.check(path, text)
        write_atomic(path, self.seal(text))


def _digest(text: str) -> str:
    return digest_of(text.rstrip())[:12]
