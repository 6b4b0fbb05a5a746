"""The text, TOML, JSON and CSV files that users write or keep."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice, takewhile, zip_longest
from pathlib import Path
from typing import Any, TypeVar

import tomli
from pydantic import BaseModel, ConfigDict, ValidationError

from rsbench.errors import InputError, bullets

MEGABYTE = 1_000_000
_MOST_TITLE_LINES = 30

Model = TypeVar("Model", bound=BaseModel)


class StrictModel(BaseModel):
    """Base of every file schema: immutable, with no unknown keys and no NaN."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def read_text(path: Path, max_bytes: int = 16 * MEGABYTE) -> str:
    """A UTF-8 file's text, without any BOM and with `\\n` line ends."""
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path} is over {max_bytes // MEGABYTE} MB. Check that it is the right file.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Check the file, and save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomli.loads(read_text(path, MEGABYTE))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. Correct that line.") from None


def parse_json(text: str | bytes, source: object, newest_format: int) -> dict[str, Any]:
    """A JSON object that rsbench wrote, refused if its `format` is newer than this release reads."""
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid JSON: {error}. Restore it, or make it again.") from None
    version = content.get("format") if isinstance(content, dict) else None
    if type(version) is not int:
        raise InputError(f"{source} has no format number, so rsbench did not write it. Check the path.")
    if version > newest_format:
        raise InputError(
            f"{source} has format {version}, and this release reads up to {newest_format}. Upgrade rsbench."
        )
    return content


def read_json(path: Path, model: type[Model], newest_format: int = 1, max_bytes: int = MEGABYTE) -> Model:
    text = read_text(path, max_bytes)
    try:
        return model.model_validate_json(text)
    except ValidationError:
        # The slower path tells bad JSON, another kind of file and a newer format apart.
        return validate(model, parse_json(text, path, newest_format), path)


def validate(model: type[Model], content: object, source: object) -> Model:
    """Check parsed content against its schema; every fault is named by its key."""
    try:
        return model.model_validate(content)
    except ValidationError as error:
        faults = [
            f"{'.'.join(map(str, fault['loc'])) or 'the file'}: "
            + (
                "unknown key"
                if fault["type"] == "extra_forbidden"
                else fault["msg"].removeprefix("Value error, ")
            )
            for fault in error.errors(include_url=False, include_input=False)
        ]
        raise InputError(bullets(f"{source}: correct these entries", faults)) from None


def one_line(text: str) -> str:
    """Without line breaks, or the control codes that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


def inert_cell(text: str) -> str:
    """For CSV: a spreadsheet would run a cell that starts like a formula."""
    text = one_line(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def read_table(
    path: Path, required: Sequence[str], meaning: Callable[[str], str]
) -> tuple[list[str], dict[int, dict[str, str]]]:
    """A CSV file's columns, and its rows by line number.

    `meaning` gives a heading's column. The headings are on the first line that has the `required` ones.
    """
    text = read_text(path, 200 * MEGABYTE)
    try:
        for separator in ",;\t|":
            reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            for cells in islice(reader, _MOST_TITLE_LINES):
                columns = [meaning(cell.strip()) for cell in cells]
                if set(required) <= set(columns):
                    return _table(path, cells, columns, reader)
    except csv.Error as error:
        raise InputError(f"{path} is not a valid CSV file: {error}. Save it again.") from None
    raise InputError(f"{path} has no heading that names {' and '.join(required)}. Add one as its first line.")


def _table(
    path: Path, headings: Sequence[str], columns: Sequence[str], reader: Any
) -> tuple[list[str], dict[int, dict[str, str]]]:
    if repeated := [name for name, count in Counter(columns).items() if name and count > 1]:
        raise InputError(f"{path} has two columns for {repeated[0]}. Rename or remove one.")
    # pandas writes its index first, with no heading, and calls that `Unnamed: 0` when it reads it back.
    first = len(list(takewhile(re.compile(r"(Unnamed: [0-9.]+)?").fullmatch, columns)))
    rows, again = {}, [cell.strip().lower() for cell in headings]
    for cells in reader:
        pairs = [(name, cell.strip()) for name, cell in zip_longest(columns, cells, fillvalue="")][first:]
        if any(cell and not name for name, cell in pairs):
            raise InputError(
                f"{path}, line {reader.line_num}: a value has no heading. Put quotes around values that "
                "hold the separator."
            )
        if any(cell for _, cell in pairs) and [cell.lower() for _, cell in pairs] != again[first:]:
            rows[reader.line_num] = {name: cell for name, cell in pairs if name}
    return [name for name in columns[first:] if name], rows


def escape_markdown(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|~$#])", r"\\\1", one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def parse_size(text: str, least: int, most: int) -> tuple[int, int]:
    """The height and width of a `--size`. One number is a square."""
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:[xX*,\u00d7]\s*([0-9]{1,9}))?\s*", text)
    sides = (int(match[2] or match[1]), int(match[1])) if match else (0, 0)
    if not all(least <= side <= most for side in sides):
        raise InputError(
            f"`size={text}` is not WIDTHxHEIGHT, each {least} to {most}. Write it like 1920x1200."
        )
    return sides
