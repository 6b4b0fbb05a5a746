"""`rsbench.evaluate`: check everything cheap, score in parallel, and build the result."""

import os
import platform
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, nullcontext
from importlib.metadata import version
from typing import Any

import cv2

import rsbench
from rsbench.errors import InputError, choose
from rsbench.files import StrPath, absolute, digest_of, home
from rsbench.images import image_size
from rsbench.journal import Journal
from rsbench.loaders import Sample
from rsbench.outputs import check_writable
from rsbench.parallel import default_workers, parallel_map
from rsbench.progress import notify, progress_bar
from rsbench.scoring.intake import array_jobs, check_headers, pair_files
from rsbench.scoring.lpips_weights import find_weights
from rsbench.scoring.problems import Problems
from rsbench.scoring.protocols import get_protocol
from rsbench.scoring.result import FORMAT, METRICS, ImageScores, Result, digest_of_targets, summarize
from rsbench.scoring.scorer import Job, Scored, Scorer
from rsbench.scoring.stored import StoredFile, close_archives
from rsbench.scoring.targets import Targets, open_targets

Predictions = StrPath | Mapping[str, Any] | Iterable[tuple[str, Any]]


def evaluate(
    preds: Predictions,
    dataset: str | None = None,
    split: str | None = None,
    root: StrPath | None = None,
    *,
    targets: StrPath | None = None,
    masks: StrPath | None = None,
    protocol: str | None = None,
    metrics: str | Sequence[str] | None = None,
    lpips_net: str | None = None,
    lpips_weights: StrPath | None = None,
    allow_partial: bool = False,
    out: StrPath | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    reuse: bool = True,
    progress: bool = True,
) -> Result:
    """Score predictions against a dataset's split (RSBlur's test split by default) or a `targets` folder.

    `preds` is a folder, a zip, or (id, image) pairs, which are scored as they come with nothing written
    to disk. An image is an RGB array or tensor: uint8, uint16, or floats in 0..1. The other arguments
    are the options of `rsbench evaluate`. Raises `InputError` for anything that the caller must fix.
    """
    if out is not None:
        check_writable(absolute(out))
    truth = open_targets(dataset, split, root, targets, masks)
    scorer = make_scorer(truth, protocol, metrics, lpips_net, lpips_weights)
    container = absolute(preds) if isinstance(preds, str | os.PathLike) else None
    problems = Problems(str(container or "these predictions"), allow_partial, truth.shortfall)
    try:
        if isinstance(preds, str | os.PathLike):
            files, settings = pair_files(absolute(preds), truth, problems)
            pixels = check_headers(files, truth, scorer, problems)
            run = digest_of(container, truth.sources, truth.split, scorer.signature)
            journal = Journal(home() / "cache" / "scores" / f"{run}.jsonl", Scored) if reuse else None
            earlier = journal.entries if journal else {}
            jobs: Iterable[Job] = (
                Job(truth.samples[key], file, earlier.get(key)) for key, file in files.items()
            )
        else:
            files, settings, journal, earlier = {}, None, None, {}
            height, width = image_size(next(iter(truth.samples.values())).files["target"])
            pixels = height * width
            jobs = array_jobs(preds.items() if isinstance(preds, Mapping) else preds, truth, scorer, problems)
        problems.raise_if_any()
        if scorer.weights and not scheduler:
            from rsbench.scoring.lpips import load_lpips

            load_lpips(scorer.weights)
        if workers is None:
            workers = default_workers(scorer.memory_needed(pixels))
        scored: dict[str, Scored] = {}
        with (
            progress_bar("Scoring", len(files or truth.samples), show=progress) as advance,
            journal.recording() if journal else nullcontext(lambda _: None) as record,
            closing(parallel_map(scorer, jobs, workers=workers, scheduler=scheduler)) as outcomes,
        ):
            for outcome in outcomes:
                if isinstance(outcome, InputError):
                    problems.unreadable.append(str(outcome))
                else:
                    scored[outcome.id] = outcome
                    record(outcome)
                advance(1)
    finally:
        close_archives()
    problems.raise_if_any()
    if not scored:
        raise InputError("No predictions were given. Yield (id, image) pairs, from an iterable not yet used.")
    if progress and (reused := sum(entry == earlier.get(key) for key, entry in scored.items())):
        notify(f"Reused {reused:,} scores from an earlier run on the same files.")

    images = [
        _image_scores(sample, scored[key], files.get(key))
        for key, sample in truth.samples.items()
        if key in scored
    ]
    result = Result(
        format=FORMAT,
        dataset=truth.dataset.name if truth.dataset else None,
        split=truth.split,
        protocol=scorer.protocol.name,
        signature=scorer.signature,
        complete=len(images) == truth.expected and not truth.shortfall,
        expected=truth.expected,
        stand_in=bool(truth.dataset and truth.dataset.stand_in),
        targets_digest=digest_of_targets(images),
        versions=_versions(scorer),
        prediction_settings=settings,
        sources=truth.sources.model_copy(update={"preds": container and str(container)}),
        unmatched=problems.extra,
        summary=summarize(images),
        images=images,
    )
    if out is not None:
        result.save(out)
    return result


def make_scorer(
    truth: Targets,
    protocol: str | None,
    metrics: str | Sequence[str] | None,
    lpips_net: str | None = None,
    lpips_weights: StrPath | None = None,
) -> Scorer:
    """The dataset's protocol and metrics unless others are named. An LPIPS option asks for LPIPS."""
    recipe = get_protocol(protocol or (truth.dataset.protocol if truth.dataset else "plain"))
    if metrics is None:
        metrics = truth.dataset.metrics if truth.dataset else ("psnr", "ssim")
        metrics = (*metrics, "lpips") if lpips_net or lpips_weights else metrics
    names = metrics.replace(",", " ").split() if isinstance(metrics, str) else metrics
    if not (chosen := {choose("metric", name, METRICS) for name in names}):
        raise InputError(f"--metrics is empty. Choose from: {', '.join(METRICS)}.")
    weights = find_weights(lpips_net or "alex", lpips_weights) if "lpips" in chosen else None
    return Scorer(recipe, tuple(name for name in METRICS if name in chosen), weights)


def _image_scores(sample: Sample, scored: Scored, file: StoredFile | None) -> ImageScores:
    return ImageScores(
        id=sample.id,
        scene=sample.scene,
        subset=sample.subset,
        prediction=file.name if file else None,
        target_digest=scored.target_digest,
        meta=dict(sample.meta) or None,
        **dict(scored.scores),
    )


def _versions(scorer: Scorer) -> dict[str, str]:
    libraries = ["numpy", "numba", "imagecodecs", "pillow", *(["torch", "lpips"] if scorer.weights else [])]
    own = {"rsbench": rsbench.__version__, "python": platform.python_version(), "opencv": cv2.__version__}
    return own | {name: version(name) for name in libraries}
