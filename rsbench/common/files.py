"""Paths, and finding the files below them."""

import hashlib
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path, PurePath
from typing import IO

import platformdirs
import xxhash

from rsbench.errors import InputError

StrPath = str | os.PathLike[str]

MAX_FOLDER_ENTRIES = 2_000_000
PNG_START = b"\x89PNG\r\n\x1a\n"
_END_BYTES = 16_384


def home() -> Path:
    """The folder for downloads, registered datasets and caches."""
    return Path(os.environ.get("RSBENCH_HOME") or platformdirs.user_data_path("rsbench")).expanduser()


def absolute(path: StrPath, start: StrPath = "") -> Path:
    """The path as typed, made absolute; links are not followed, so folder names keep their meaning."""
    if "\0" in os.fspath(path):
        raise InputError(f"{os.fspath(path)!r} is not a path: it holds a NUL character. Correct it.")
    return Path(os.path.abspath(os.path.join(start, os.path.expanduser(path))))


def existing_folder(path: StrPath, purpose: str) -> Path:
    folder = absolute(path)
    if not folder.is_dir():
        cause = "is a file" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {cause}. Give the folder that holds {purpose}.")
    return folder


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, or left behind by an operating system or archiver."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def walk_files(folder: Path, enter: Callable[[str], bool] | None = None) -> Iterator[str]:
    """Yield the relative, `/`-separated path of every file below `folder`, without clutter.

    Links are followed, except back up the tree. `enter` decides by name which folders are searched.
    """
    pending: list[tuple[str, str, tuple[str, ...]]] = [(str(folder), "", (os.path.realpath(folder),))]
    seen = 0
    while pending:
        directory, prefix, real_paths = pending.pop()
        with os.scandir(directory) as entries:
            for entry in entries:
                if (seen := seen + 1) > MAX_FOLDER_ENTRIES:
                    raise InputError(
                        f"{folder} holds over {MAX_FOLDER_ENTRIES:,} files. Name a folder closer to the data."
                    )
                if is_clutter(entry.name):
                    continue
                if not _is_folder(entry):
                    yield prefix + entry.name
                elif enter is None or enter(entry.name):
                    is_link = entry.is_symlink()
                    real = os.path.realpath(entry) if is_link else real_paths[-1] + os.sep + entry.name
                    if not (is_link and any(Path(above).is_relative_to(real) for above in real_paths)):
                        pending.append((entry.path, f"{prefix}{entry.name}/", (*real_paths, real)))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError as error:
        raise InputError(f"{entry.path}: {error.strerror}. Remove or correct this link.") from None


def digest_of(*values: object) -> str:
    """A short digest of plain values, for naming and keying work."""
    return hashlib.blake2b(ascii(values).encode(), digest_size=16).hexdigest()


def file_version(path: Path) -> tuple[int, int, int]:
    """Size, modification time and change time.

    Tools can keep the first two over an edit, but not the last.
    """
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def fingerprint(path: Path) -> str:
    """A digest of a file's content, which stays the same when the file is moved or copied."""
    try:
        return _fingerprint(path, file_version(path))
    except OSError as error:
        raise unreadable(path, error) from None


def unreadable(path: Path, error: OSError) -> InputError:
    return InputError(f"{path}: {error.strerror}. Check the path and its permissions.")


@lru_cache(maxsize=256)
def _fingerprint(path: Path, version: tuple[int, ...]) -> str:
    digest = xxhash.xxh3_128(seed=version[0])
    with path.open("rb") as file:
        digest.update(head := file.read(_END_BYTES))
        # A PNG ends with a checksum of all its pixels, which spares reading a whole training set.
        if head.startswith(PNG_START):
            file.seek(max(len(head), version[0] - _END_BYTES))
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def sha256_of(file: IO[bytes]) -> "hashlib._Hash":
    digest = hashlib.sha256()
    while chunk := file.read(1 << 20):
        digest.update(chunk)
    return digest


def real_path(path: StrPath) -> Path:
    """With links followed. Unlike `Path.resolve`, it never fails on a loop."""
    return Path(os.path.realpath(path))


def leaves_folder(name: str) -> bool:
    """Whether this relative path would lead out of its folder on this system."""
    path = PurePath(name)
    return bool(path.anchor) or ".." in path.parts


def natural_key(text: str) -> tuple[list[str | int], str]:
    """Sort key that puts `frame2` before `frame10`."""
    parts = re.split(r"([0-9]{1,30})", text)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], text


def shell_command(*words: StrPath) -> str:
    """A command that the user can paste into this platform's shell."""
    texts = [os.fspath(word) for word in words]
    return subprocess.list2cmdline(texts) if os.name == "nt" else shlex.join(texts)
