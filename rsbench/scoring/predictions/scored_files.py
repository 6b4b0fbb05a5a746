"""From a result back to the files that it scored."""

from pathlib import PurePosixPath

from rsbench.common.files import StrPath, absolute
from rsbench.errors import InputError, counted
from rsbench.loaders.records import DATASETS
from rsbench.scoring.predictions.matching import Problems, match_files, refuse_dataset_as_predictions
from rsbench.scoring.predictions.stored import StoredFile, list_stored
from rsbench.scoring.result import Result
from rsbench.scoring.targets import Targets, open_targets


def scored_predictions(
    result: Result, name: str, moved_to: StrPath | None = None, truth: Targets | None = None
) -> dict[str, StoredFile]:
    """By id. A submission keeps only the files' own names, so with `truth` they are matched afresh."""
    if (place := moved_to or result.sources.preds) is None:
        raise InputError(f"{name} does not say where its predictions are. Pass `preds=DIR`.")
    stored = {file.name: file for file in list_stored(absolute(place))[0]}
    files = {image.id: stored[image.prediction] for image in result.images if image.prediction in stored}
    if len(files) < len(result.images) and truth:
        refuse_dataset_as_predictions(absolute(place), truth)
        names = {PurePosixPath(image.prediction or "").name for image in result.images}
        named = [file for path, file in stored.items() if PurePosixPath(path).name in names]
        problems = Problems(str(place), allow_partial=True)
        files = match_files(named or list(stored.values()), truth, problems)
        problems.settlements.clear()
        problems.raise_if_any()
    if absent := [image.id for image in result.images if image.id not in files]:
        raise InputError(
            f"{place} lacks {counted(len(absent), 'prediction')} that {name} scored ({absent[0]}, for one). "
            "Give `preds` the whole folder that was scored."
        )
    return files


def scored_targets(result: Result, moved_to: StrPath | None = None) -> Targets:
    if result.dataset:
        truth = open_targets(
            result.dataset if result.dataset in DATASETS else None,
            result.split,
            moved_to or result.sources.root,
        )
    else:
        truth = open_targets(targets=moved_to or result.sources.targets or "")
    if absent := {image.id for image in result.images} - truth.samples.keys():
        raise InputError(f"The target of {min(absent)} is not there. Give `root` the folder that was scored.")
    return truth
