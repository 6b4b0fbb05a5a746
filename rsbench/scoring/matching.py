"""Pairing prediction files with targets by sample id."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rsbench.errors import InputError
from rsbench.images import decode_image, read_bytes
from rsbench.loaders import Sample
from rsbench.scoring.naming import is_companion, is_named_like_dataset_file, without_suffix
from rsbench.scoring.problems import Problems
from rsbench.scoring.stored import StoredFile
from rsbench.scoring.targets import Targets

# No naming scheme saves more files than this for one image.
_MOST_RIVALS = 8


def match_files(files: Sequence[StoredFile], targets: Targets, problems: Problems) -> dict[str, StoredFile]:
    """Each target's one prediction, in the targets' order. What does not pair up goes to `problems`."""
    candidates = defaultdict(list)
    for file in files:
        stem = without_suffix(file.name)
        # The folder's own name may carry the start of an id, such as a scene or an exposure.
        sample_id = targets.find_id(stem)
        if sample_id is None and targets.dataset:
            sample_id = targets.find_id(f"{file.container.name}/{stem}")
        if sample_id is not None and sample_id in targets.samples:
            candidates[sample_id].append(file)
        else:
            problems.extra.append(file.name)

    kept = {key: _drop_saved_copies(found, targets.samples[key]) for key, found in candidates.items()}
    dropped_words = {_last_word(f) for key, found in candidates.items() for f in found if f not in kept[key]}
    matched = {}
    for sample_id, sample in targets.samples.items():
        found = kept.get(sample_id, [])
        if len(found) > 1:
            problems.ambiguous.append(f"{sample_id}: {' and '.join(file.name for file in found[:4])}")
        elif not found:
            problems.missing.append(sample_id)
        elif _last_word(found[0]) in dropped_words and _is_copy(found[0], sample):
            # Its prediction was lost, and the saved target would otherwise earn a perfect score.
            problems.missing.append(f"{sample_id} ({found[0].name} is a copy of the dataset's image)")
        else:
            matched[sample_id] = found[0]
    return matched


def refuse_dataset_as_predictions(container: Path, targets: Targets) -> None:
    real_container = os.path.realpath(container)
    for folder in {sample.files["target"].parent for sample in targets.samples.values()}:
        if folder.is_relative_to(container) or Path(os.path.realpath(folder)).is_relative_to(real_container):
            raise InputError(
                f"--preds {container} holds the dataset's own targets ({folder}). "
                "Name the folder that holds only your model's outputs."
            )


def _drop_saved_copies(found: list[StoredFile], sample: Sample) -> list[StoredFile]:
    """Of several candidates, drop the inputs and targets that were saved beside a prediction."""
    if len(found) == 1:
        return found
    plain = [file for file in found if not is_named_like_dataset_file(file.name, sample.id)]
    rivals = plain or found
    if len(rivals) > _MOST_RIVALS:
        return rivals
    rivals = [file for file in rivals if not any(is_companion(file.name, other.name) for other in rivals)]
    if plain or len(rivals) == 1:
        return rivals
    # All are named like the dataset's files, so only their pixels can tell.
    return [file for file in rivals if not _is_copy(file, sample)] or rivals


def _is_copy(file: StoredFile, sample: Sample) -> bool:
    try:
        data, originals = file.read(), {path: read_bytes(path) for path in sample.files.values()}
        if data in originals.values():
            return True
        pixels = decode_image(data, file)
        return any(np.array_equal(pixels, decode_image(other, path)) for path, other in originals.items())
    except InputError:
        # The header check names unreadable files.
        return False


def _last_word(file: StoredFile) -> str:
    return re.findall(r"[^\W\d_]+", f"name {without_suffix(file.name).lower()}")[-1]
