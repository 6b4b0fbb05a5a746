"""The result files that a command is given, each under a name that tells it from the others."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from rsbench.common.files import StrPath, absolute
from rsbench.errors import InputError
from rsbench.scoring.result import Result
from rsbench.scoring.summaries import describe_data


class Loaded(NamedTuple):
    name: str
    """Its method's, else its file's."""
    result: Result
    file: Path


def load_results(paths: Sequence[StrPath]) -> list[Loaded]:
    """A folder stands for the result files in it."""
    files = [file for path in map(absolute, paths) for file in _files_in(path)]
    if len(set(files)) < len(files):
        raise InputError(f"{Counter(files).most_common(1)[0][0]} is given twice. Name each result once.")
    loaded = []
    for file in files:
        result = Result.load(file)
        stem = file.stem.removesuffix(f".{result.dataset or 'result'}")
        loaded.append(Loaded((result.method.name if result.method else result.name) or stem, result, file))
    return loaded


def load_named(paths: Sequence[StrPath]) -> dict[str, Result]:
    """Results that are to be compared, and so are of one dataset."""
    loaded = load_results(paths)
    if (
        len(kinds := {(one.result.dataset, one.result.split): describe_data(one.result) for one in loaded})
        > 1
    ):
        raise InputError(f"These results are of {' and '.join(kinds.values())}. Score one dataset.")
    names = [
        one.name + aside for one, aside in zip(loaded, asides((o.name, o.file) for o in loaded), strict=True)
    ]
    if len(set(names)) < len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
    return {name: one.result for name, one in zip(names, loaded, strict=True)}


def asides(labelled: Iterable[tuple[Hashable, Path]]) -> list[str]:
    """What to add to each label: nothing, or where several are alike, what differs in their files' paths."""
    groups: dict[Hashable, dict[int, Path]] = defaultdict(dict)
    for index, (label, file) in enumerate(labelled):
        groups[label][index] = file
    found: dict[int, str] = {}
    for files in groups.values():
        folders, stems = [file.parent.name for file in files.values()], [file.stem for file in files.values()]
        choices = [folders, stems, list(map("{}/{}".format, folders, stems))]
        numbers = list(map(str, range(1, len(files) + 1)))
        words = next((words for words in choices if len(set(words)) == len(files)), numbers)
        found |= {
            index: f" ({word})" if len(files) > 1 else "" for index, word in zip(files, words, strict=True)
        }
    return [found[index] for index in sorted(found)]


def _files_in(path: Path) -> list[Path]:
    if not (files := sorted(path.glob("[!.]*.json")) if path.is_dir() else [path]):
        raise InputError(f"{path} holds no result files. Name the `out` folder of a benchmark, or the files.")
    return files
