"""What the names in a user's own folder say: which files are inputs and targets, and of which split."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from rsbench.common.progress import notify
from rsbench.errors import counted
from rsbench.loaders.dataset import SPLIT_SPELLINGS, UNSPLIT, Role, role_of_folder

DEGRADED_WORDS = {"blur", "blurry", "blurred", "lq", "noisy", "degraded"}
_ROLE_WORDS: dict[Role, set[str]] = {
    "input": {*DEGRADED_WORDS, "input", "inputs"},
    "target": {"sharp", "gt", "hq", "clean", "target", "targets", "groundtruth"},
}
# These also occur in the names of scenes, so they count only alone.
_LONE_ROLE_WORDS: dict[str, Role] = {"low": "input", "high": "target", "normal": "target"}
_SPLIT_WORDS = SPLIT_SPELLINGS | {"dev": "validation", "holdout": "test"}
_SPLIT_WORDS |= dict.fromkeys(("eval", "evaluation"), "evaluation")
_FILLERS = {"set", "sets", "data", "dataset", "split", "images", "imgs", "pairs"}
_WORD = re.compile("[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_WHOLE_NAME, _PART_OF_NAME, _FILE_NAME = range(3)


class Place(NamedTuple):
    split: str
    role: Role
    id: str


class _Reading(NamedTuple):
    """A file's path, without the part that gives its role."""

    role: Role
    evidence: int
    above: tuple[str, ...]
    below: tuple[str, ...]
    stem: str
    role_words: frozenset[str] = frozenset()


def locate_pairs(root: Path, files: Iterable[str]) -> dict[str, Place]:
    readings = {file: reading for file in files if (reading := _read(file))}
    kept = {split: _best_evidenced(places, readings) for split, places in _placed(root, readings).items()}
    return _within_splits(root, kept, ("input", "target"))


def locate_photographs(root: Path, files: Iterable[str]) -> dict[str, Place]:
    readings = {}
    for file in files:
        *folders, name = file.split("/")
        readings[file] = _Reading("target", _WHOLE_NAME, tuple(folders), (), name.rpartition(".")[0])
    return _within_splits(root, _placed(root, readings), ("target",))


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def role_in(name: str) -> Role | None:
    """Of a name such as `train_blur`, `target_crops` or `low`."""
    words = set(words_of(name)) - _FILLERS - _SPLIT_WORDS.keys()
    if len(words) == 1 and (role := _LONE_ROLE_WORDS.get(min(words))):
        return role
    roles = [role for role, its_words in _ROLE_WORDS.items() if words & its_words]
    return roles[0] if len(roles) == 1 else None


def _read(file: str) -> _Reading | None:
    *folders, name = file.split("/")
    stem = name.rpartition(".")[0]
    for index, folder in enumerate(folders):
        if role := role_of_folder(folder):
            return _Reading(role, _WHOLE_NAME, tuple(folders[:index]), tuple(folders[index + 1 :]), stem)
    parts = re.split("([-_. ])", stem)
    # The file's own name comes first, for `blur_pairs/1_sharp.png`.
    for word, rest in ((parts[-1], parts[:-2]), (parts[0], parts[2:])):
        if word.isalpha() and (role := role_in(word)):
            above = [_without_role(folder) if role_in(folder) else (folder,) for folder in folders]
            return _Reading(role, _FILE_NAME, sum(above, ()), (), "".join(rest))
    for index, folder in reversed(list(enumerate(folders))):
        if role := role_in(folder):
            ends = (*folders[:index], *_without_role(folder)), tuple(folders[index + 1 :])
            return _Reading(role, _PART_OF_NAME, *ends, stem, frozenset(words_of(folder)))
    return None


def _without_role(folder: str) -> tuple[str, ...]:
    """All that matters of the rest of `train_blur` is its split."""
    return tuple(word for word in words_of(folder) if word in _SPLIT_WORDS)[-1:]


def _split_in(name: str, alone: bool) -> str | None:
    """`testing_set` and `eval15` name a split alone, and `DIV2K_valid_HR` among other words."""
    words = [re.sub("(set|data)$", "", word) for word in words_of(name) if word not in _FILLERS]
    splits = [_SPLIT_WORDS[word] for word in words if word in _SPLIT_WORDS]
    return splits[-1] if splits and not (alone and len(words) > 1) else None


def _split_around(root: Path) -> str | None:
    """That of `test/` and `test/SET/`, or of `GoPro_test/` beside `GoPro_train/`."""
    for depth, folder in enumerate([root, *root.parents][:3]):
        split = _split_in(folder.name, alone=depth < 2)
        twin = re.sub("(?i)test|valid(ation)?|val|eval(uation)?", "train", folder.name)
        if not (depth < 2 and split):
            has_twin = twin != folder.name and folder.with_name(twin).is_dir()
            split = _split_in(folder.name, alone=False) if has_twin else None
        if split:
            return "test" if split == "evaluation" else split
    return None


def _placed(root: Path, readings: Mapping[str, _Reading]) -> dict[str, dict[str, Place]]:
    """By split and file. A split's folder is left out of the ids, unless the split has several."""
    folders = _split_folders(root, {(one.above, one.below) for one in readings.values()})
    counts = {split: list(folders.values()).count(split) for split in folders.values()}
    default = UNSPLIT if folders else _split_around(root) or UNSPLIT
    places: dict[str, dict[str, Place]] = defaultdict(dict)
    for file, reading in readings.items():
        names = [*reading.above, *reading.below]
        folder = next((name for name in names if name in folders), None)
        split = default if folder is None else folders[folder]
        if folder is not None and (counts[split] == 1 or folder.lower() in SPLIT_SPELLINGS):
            names = [name for name in names if name != folder]
        key = "/".join(filter(None, [*names, reading.stem])) or root.name
        places[split][file] = Place(split, reading.role, key)
    return places


def _split_folders(root: Path, paths: set[tuple[tuple[str, ...], tuple[str, ...]]]) -> dict[str, str]:
    """The names that stand for a split. A split's own spelling outweighs a name that only holds it."""
    exact: dict[str, str] = {}
    loose: dict[str, str] = {}
    for above, below in paths:
        if name := next((name for name in (*above, *below) if name.lower() in SPLIT_SPELLINGS), None):
            exact[name] = SPLIT_SPELLINGS[name.lower()]
        elif root.name.lower() not in SPLIT_SPELLINGS:
            named = ((name, _split_in(name, alone=name not in above)) for name in (*above, *below))
            loose |= dict([(name, split) for name, split in named if split][:1])
    has_test = "test" in {*exact.values(), *loose.values()}
    meaning = {"evaluation": "validation" if has_test else "test"}
    loose = {name: meaning.get(split, split) for name, split in loose.items()}
    found = exact | {name: split for name, split in loose.items() if split not in exact.values()}
    # With nothing held out, `train_station` is a scene.
    return exact if set(found.values()) == {"train"} else found


def _best_evidenced(places: Mapping[str, Place], readings: Mapping[str, _Reading]) -> dict[str, Place]:
    """`blur/` is taken over `blur_gamma/`, and `train_blur/` over `train_blur_jpeg/`."""
    kept: dict[str, Place] = {}
    for role in _ROLE_WORDS:
        kinds = {(r.evidence, r.role_words) for r in map(readings.__getitem__, places) if r.role == role}
        best = {
            (evidence, words)
            for evidence, words in kinds
            if not any(other < evidence or (other == evidence and few < words) for other, few in kinds)
        }
        kept |= {
            file: place
            for file, place in places.items()
            if place.role == role and (readings[file].evidence, readings[file].role_words) in best
        }
    # Photographs may well be called `clean_room` or `target_practice`.
    ids = [{place.id for place in kept.values() if place.role == role} for role in _ROLE_WORDS]
    if ids[0] & ids[1]:
        return kept
    return {file: place for file, place in kept.items() if readings[file].evidence == _WHOLE_NAME}


def _within_splits(
    root: Path, by_split: Mapping[str, Mapping[str, Place]], roles: Sequence[Role]
) -> dict[str, Place]:
    """What lies beside the held-out splits is the train split, if there is no other; else it is left out."""
    named = {file: place for split in by_split if split != UNSPLIT for file, place in by_split[split].items()}
    rest = dict(by_split.get(UNSPLIT, {}))
    if not named or {place.role for place in rest.values()} != set(roles):
        return named or rest
    if any(place.split == "train" for place in named.values()):
        notify(f"{root}: left out {counted(len(rest), 'file')} beside its splits, such as {min(rest)}.")
        return named
    return named | {file: place._replace(split="train") for file, place in rest.items()}
