"""Finding files and writing them safely."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from rsbench.errors import InputError

StrPath = str | os.PathLike[str]

MAX_FOLDER_ENTRIES = 2_000_000
LOCK_NAME = ".rsbench.lock"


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
                if not entry.is_dir():
                    yield prefix + entry.name
                elif enter is None or enter(entry.name):
                    is_link = entry.is_symlink()
                    real = os.path.realpath(entry) if is_link else real_paths[-1] + os.sep + entry.name
                    if not (is_link and any(Path(above).is_relative_to(real) for above in real_paths)):
                        pending.append((entry.path, f"{prefix}{entry.name}/", (*real_paths, real)))


def digest_of(*values: object) -> str:
    """A short digest of plain values, for naming and keying work."""
    return hashlib.blake2b(ascii(values).encode(), digest_size=16).hexdigest()


def file_version(path: Path) -> tuple[int, int]:
    """Size and modification time: a change in either means another file."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def natural_key(text: str) -> tuple[list[str | int], str]:
    """Sort key that puts `frame2` before `frame10`."""
    parts = re.split(r"([0-9]{1,30})", text)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], text


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` on success, so files appear whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}.partial")
    try:
        yield temporary
        os.replace(temporary, path)
    except OSError as error:
        if error.filename in (None, str(temporary)):
            error.filename, error.filename2 = str(path), None
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_atomic(path: Path, content: bytes | str, *, durable: bool = False) -> None:
    """`durable` waits for the disk, for a file that must outlast a power cut."""
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def check_writable(path: Path) -> None:
    """Fail now, rather than after the work, if a file cannot be written at `path`."""
    folder = next(parent for parent in path.parents if parent.exists())
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file for the output.")
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(
            f"Cannot write {path}: {folder} is not a folder that you can write to. Choose another."
        )


def check_free_space(folder: Path, needed_bytes: int) -> None:
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    if needed_bytes > free:
        raise InputError(
            f"This needs {describe_bytes(needed_bytes)} in {folder}, and {describe_bytes(free)} is free. "
            "Free some space, or choose another disk (RSBENCH_HOME moves downloads and caches)."
        )


def describe_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"


def check_output_folder(folder: Path, marker: str, source: Path | None = None) -> None:
    """Refuse a folder that holds anything but an earlier output, known by `marker`, or lies in the source."""
    if source and folder.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{folder} is inside {source}, which rsbench only reads. Give --out another folder.")
    if not folder.exists() or (folder / marker).exists():
        return
    if folder.is_file() or not all(is_clutter(path.name) for path in folder.iterdir()):
        raise InputError(
            f"{folder} exists, and this command did not make it (some disks ignore letter case). "
            "Give --out a new or empty folder."
        )


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Create an output folder and keep other rsbench runs out of it. A kill releases the lock."""
    from filelock import FileLock, Timeout

    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the output.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK_NAME)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another rsbench run is writing to {folder}. Wait for it, or choose another folder."
        ) from None
    try:
        # Only a killed run can have left these, and they may be large.
        for leftover in folder.rglob(".????????????.partial"):
            leftover.unlink()
        yield
    finally:
        lock.release()


def shell_command(*words: StrPath) -> str:
    """A command that the user can paste into this platform's shell."""
    texts = [os.fspath(word) for word in words]
    return subprocess.list2cmdline(texts) if os.name == "nt" else shlex.join(texts)
