"""A folder that is taken for sharp photographs must not hold blurred ones, whatever they are called."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rsbench.common.images.files import image_header, read_image
from rsbench.common.images.folders import evenly_spaced
from rsbench.errors import InputError
from rsbench.loaders.dataset import role_of_folder
from rsbench.loaders.finding.own_layout import DEGRADED_WORDS, role_in, words_of

_COMPARED, _THUMBNAIL_SIDE, _SAME_VIEW = 5, 16, 0.85
_REMEDY = (
    "Blurred pictures must not become targets: put pairs in input/ and target/, or name a folder that holds "
    "only sharp photographs."
)


def refuse_blurred(root: Path, files: Sequence[str]) -> None:
    if _is_input_folder(root):
        raise InputError(f"{root} holds inputs, by its name. {_REMEDY}")
    for file in files:
        if any(role_in(part) == "input" and DEGRADED_WORDS & {*words_of(part)} for part in file.split("/")):
            raise InputError(f"{root / file} is blurred, by its name, and has no sharp partner. {_REMEDY}")
    namesakes = evenly_spaced(_namesakes(files), _COMPARED)
    twins = [(one, other) for one, other in namesakes if _show_one_view(root / one, root / other)]
    if 2 * len(twins) > len(namesakes):
        raise InputError(
            f"{root} seems to hold pairs, such as {' and '.join(twins[0])}, and their names do not say which "
            f"is sharp. {_REMEDY}"
        )


def _is_input_folder(root: Path) -> bool:
    """`source/` may hold anything, unless targets lie beside it."""
    if {*words_of(root.name)} <= {*DEGRADED_WORDS, "gamma"} and words_of(root.name):
        return True
    return any(
        _role(other) == "target" and _other_words(other) == _other_words(folder)
        for folder in (root, root.parent)
        if _role(folder) == "input"
        for other in folder.parent.iterdir()
    )


def _role(folder: Path) -> str | None:
    return role_of_folder(folder.name) or role_in(folder.name)


def _other_words(folder: Path) -> list[str]:
    return (
        [] if role_of_folder(folder.name) else [word for word in words_of(folder.name) if not role_in(word)]
    )


def _namesakes(files: Sequence[str]) -> list[tuple[str, str]]:
    """Files that differ in a folder or a word, and in no number; none, unless those are many."""
    by_numbers, by_name = defaultdict(list), defaultdict(list)
    for file in files:
        stem = file.rpartition(".")[0]
        by_numbers[tuple(re.findall("[0-9]+", stem)) or re.split("[-_. ]", stem)[0]].append(file)
        by_name[stem.rpartition("/")[2]].append(file)
    found = [
        [(one[0], one[1]) for one in groups.values() if len(one) > 1] for groups in (by_numbers, by_name)
    ]
    most = max(found, key=len)
    return most if 8 * len(most) >= len(files) else []


def _show_one_view(first: Path, second: Path) -> bool:
    """Blur, noise and exposure all leave a thumbnail's pattern as it is. A plain copy is no pair."""
    import cv2

    if image_header(first).size != image_header(second).size:
        return False
    images = [read_image(path) for path in (first, second)]
    one, other = (
        cv2.resize(image, (_THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA).mean(2).ravel()
        for image in images
    )
    one, other = one - one.mean(), other - other.mean()
    is_alike = one @ other > _SAME_VIEW * np.linalg.norm(one) * np.linalg.norm(other)
    return bool(is_alike) and not np.array_equal(images[0], images[1])
