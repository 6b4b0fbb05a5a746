"""What makes a result fit for the leaderboard."""

import json
import math
import random
import re
from functools import cache
from pathlib import Path

from rsbench.errors import InputError, bullets
from rsbench.files import StrPath, absolute
from rsbench.leaderboard.boards import Pins
from rsbench.leaderboard.entries import STANDARD_LPIPS
from rsbench.loaders import DATASETS, Dataset, Sample
from rsbench.scoring.protocols import PROTOCOLS
from rsbench.scoring.result import METRICS, Result, Sources, digest_of_targets, summarize

LIMITS = (
    "This shows that a submission is whole and consistent. It cannot show that its scores came from real "
    "predictions (only rescoring with --preds does), that the named method made those, or that the method "
    "never saw the test set."
)
_RESCORED = 20
_TOLERANCES = {"psnr": 0.02, "ssim": 2e-4, "lpips": 2e-4}
_ABSOLUTE_PATH = re.compile(r"""[" =](/[^/" ]+/|~/|[A-Za-z]:(\\\\|/)|\\\\\\\\)""")


def check_submission(result: Result, source: object, pins: Pins) -> None:
    if faults := _faults(result, pins):
        raise InputError(bullets(f"{source} cannot enter the leaderboard", faults))


def rescore_sample(result: Result, source: Path, preds: StrPath, root: StrPath | None) -> int:
    """Score a sample again that the submitter could not foresee, and return its size."""
    from rsbench.parallel import parallel_map
    from rsbench.scoring.evaluation import make_scorer
    from rsbench.scoring.intake import pair_files
    from rsbench.scoring.problems import Problems
    from rsbench.scoring.scorer import Job
    from rsbench.scoring.targets import open_targets

    truth = open_targets(result.dataset, result.split, root)
    scorer = make_scorer(truth, result.protocol, result.metrics)
    problems = Problems(str(preds), allow_partial=True)
    files, _ = pair_files(absolute(preds), truth, problems)
    problems.raise_if_any()
    at_hand = [image for image in result.images if image.id in files]
    chosen = random.sample(at_hand, min(_RESCORED, len(at_hand)))
    faults = []
    jobs = (Job(truth.samples[image.id], files[image.id]) for image in chosen)
    for image, scored in zip(chosen, parallel_map(scorer, jobs), strict=True):
        if isinstance(scored, InputError):
            faults.append(str(scored))
        elif scored.target_digest != image.target_digest:
            faults.append(f"{image.id}: it was scored against another target")
        else:
            pairs = {
                metric: (getattr(image, metric), getattr(scored.scores, metric)) for metric in result.metrics
            }
            faults += [
                f"{image.id}: {metric.upper()} is {found:.4f}, not {claimed:.4f}"
                for metric, (claimed, found) in pairs.items()
                if not math.isclose(claimed, found, abs_tol=_TOLERANCES[metric])
            ]
    if faults:
        raise InputError(bullets(f"{source} disagrees with {preds}. Score and submit it again", faults))
    return len(chosen)


def _faults(result: Result, pins: Pins) -> list[str]:
    dataset = DATASETS.get(result.dataset or "")
    if result.stand_in or dataset is None:
        data = "stand-in data" if result.stand_in else result.dataset or "a folder of targets"
        return [f"It was scored on {data}. Score one of the datasets in `rsbench data list`."]
    if result.split not in {"test", "holdout"}.intersection(dataset.splits):
        return [f"{dataset.name}'s {result.split} split has no leaderboard. Score a test split."]
    expected, split = dataset.splits[result.split], str(result.split)
    pinned = pins.get(dataset.name, {}).get(split)
    free_text = json.dumps(
        [result.prediction_settings, result.method and result.method.model_dump(), result.versions]
    )
    conditions = {
        "It names no method. Make it with `rsbench leaderboard submit`.": result.method is None,
        f"It is partial: {len(result.images):,} of {expected:,} images. Score the whole split.": (
            not result.complete or len(result.images) != expected
        ),
        f"Its protocol is {result.signature.partition('|')[0].removeprefix('protocol:')}, not the current "
        f"{dataset.protocol}. Score it again without --protocol.": (
            result.protocol != dataset.protocol
            or not result.signature.startswith(f"{PROTOCOLS[dataset.protocol].signature}|")
        ),
        "It lacks PSNR or SSIM. Score it again without --metrics.": not {"psnr", "ssim"}
        <= set(result.metrics),
        "Its LPIPS is not the standard AlexNet's. Score it again without the LPIPS options.": (
            "lpips" in result.metrics and STANDARD_LPIPS not in result.signature
        ),
        "Its ids, scenes or subsets are not the official ones. Score it again.": not _is_official(
            result, dataset, split
        ),
        "Its summary disagrees with its rows. Submit the file as `evaluate` wrote it.": not _summary_agrees(
            result
        ),
        "Its targets' digest disagrees with its rows. Submit the file as `evaluate` wrote it.": (
            result.targets_digest != digest_of_targets(result.images)
        ),
        "Its targets differ from the pinned ones. Run `rsbench data check`, and score it again.": (
            pinned not in (None, result.targets_digest)
        ),
        "It holds an absolute path. Remove that from the method's details or the prediction settings.": (
            result.sources != Sources() or bool(_ABSOLUTE_PATH.search(free_text))
        ),
    }
    return [message for message, is_fault in conditions.items() if is_fault]


@cache
def _official_labels(dataset: str, split: str) -> set[tuple[str, str | None, str | None]]:
    listing = DATASETS[dataset].official_samples
    return {(sample.id, sample.scene, sample.subset) for sample in listing()[split]} if listing else set()


def _is_official(result: Result, dataset: Dataset, split: str) -> bool:
    labels = {(image.id, image.scene, image.subset) for image in result.images}
    if dataset.official_samples:
        return labels <= _official_labels(dataset.name, split)

    def implied(sample_id: str) -> Sample | None:
        is_well_formed = dataset.find_id and dataset.find_id(sample_id) == sample_id
        is_held_out = dataset.reassign and dataset.reassign("train", sample_id) == split
        return dataset.describe(sample_id) if is_well_formed and (split != "holdout" or is_held_out) else None

    return all(
        (one := implied(key)) and (one.scene, one.subset) == (scene, subset) for key, scene, subset in labels
    )


def _summary_agrees(result: Result) -> bool:
    recomputed = summarize(result.images)
    return recomputed.keys() == result.summary.keys() and all(
        math.isclose(getattr(means, name) or 0, getattr(result.summary[subset], name) or 0, abs_tol=1e-6)
        for subset, means in recomputed.items()
        for name in ("n", "capped", *METRICS)
    )
