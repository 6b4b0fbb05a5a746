"""Predictions as files: in nested folders or in a zip, which is read in place."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO

from rsbench.common.files import file_version, is_clutter, natural_key, walk_files
from rsbench.common.images.files import check_file_size, decode_image, image_header, read_bytes
from rsbench.common.images.folders import check_names, is_image_name, refuse_unread
from rsbench.common.images.formats import Header, read_header
from rsbench.common.images.levels import Pixels
from rsbench.common.userfiles import parse_json, validate
from rsbench.errors import InputError
from rsbench.loaders.prediction_settings import FORMAT, SETTINGS_NAME, PredictionSettings

_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError)


@dataclass(frozen=True, slots=True)
class StoredFile:
    container: Path
    name: str
    """The `/`-separated path within the folder or zip."""
    member: int | None = None
    """Its position in the zip's directory, where names may repeat."""

    def __str__(self) -> str:
        return str(self.container / self.name)

    def header(self) -> Header:
        if self.member is None:
            return image_header(self.container / self.name)
        with self._open_member(self.member) as stream:
            return read_header(stream, self)

    def read(self) -> bytes:
        if self.member is None:
            return read_bytes(self.container / self.name)
        with self._open_member(self.member) as stream:
            return stream.read()

    def decode(self, bits: int | None = None) -> Pixels:
        return decode_image(self.read(), self, bits)

    @contextmanager
    def _open_member(self, index: int) -> Iterator[IO[bytes]]:
        archive = _archive(self.container)
        member = archive.infolist()[index]
        check_file_size(member.file_size, self)
        try:
            with archive.open(member) as stream:
                yield stream
        except _ZIP_ERRORS as error:
            raise InputError(f"{self}: cannot be unpacked ({error}). Make the zip again.") from None


def list_stored(
    container: Path, strict: bool = False
) -> tuple[list[StoredFile], dict[str, PredictionSettings]]:
    """The images in a folder or zip, and what `rsbench predict` recorded, by how its images' names start.

    `strict` refuses pictures in formats that are not read, for when no list of ids would miss them.
    """
    if container.is_dir():
        files = [StoredFile(container, name) for name in walk_files(container)]
    elif not container.exists():
        raise InputError(f"{container} does not exist. Give `preds` the folder or zip of predictions.")
    else:
        names = [
            member.filename.replace("\\", "/").removeprefix("./") for member in _archive(container).infolist()
        ]
        files = [
            StoredFile(container, name, index)
            for index, name in enumerate(names)
            if not any(map(is_clutter, name.split("/")))
        ]
    files.sort(key=lambda file: natural_key(file.name))
    images = [file for file in files if is_image_name(file.name)]
    check_names(container, (file.name for file in images))
    if strict:
        refuse_unread(container, [file.name for file in files])
    records = {
        file.name.removesuffix(SETTINGS_NAME): validate(
            PredictionSettings, parse_json(file.read(), file, FORMAT), file
        )
        for file in files
        if file.name.rpartition("/")[2] == SETTINGS_NAME
    }
    # Some of the scenes of a folder that `predict` wrote may be scored on their own.
    above = (folder / SETTINGS_NAME for folder in container.parents if not records and container.is_dir())
    if path := next(filter(os.path.isfile, above), None):
        records[""] = PredictionSettings.load(path)
    return images, records


@contextmanager
def closing_archives() -> Iterator[None]:
    """Close the zips that the block reads."""
    try:
        yield
    finally:
        _open_archive.cache_clear()


def _archive(path: Path) -> zipfile.ZipFile:
    return _open_archive(path, *file_version(path))


@lru_cache(maxsize=4)
def _open_archive(path: Path, *_version: int) -> zipfile.ZipFile:
    """Kept open, since parsing the directory for every member would take quadratic time."""
    try:
        return zipfile.ZipFile(path)
    except _ZIP_ERRORS:
        raise InputError(f"{path} is not a folder or a whole zip file. Unpack it, or zip it again.") from None
