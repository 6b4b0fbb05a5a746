"""One row of a leaderboard, whether a paper reported it or rsbench measured it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal

from rsbench.common.files import StrPath, absolute
from rsbench.errors import InputError, letters_of
from rsbench.loaders.records import DATASETS
from rsbench.scoring.metrics import METRICS
from rsbench.scoring.metrics.record import MetricInfo
from rsbench.scoring.result import Cost, Method, Result
from rsbench.scoring.summaries import covers_too_little, describe_data, wrong_size

Key = tuple[str, str]
"""A subset and a metric."""


@dataclass(frozen=True)
class Entry:
    method: Method
    dataset: str | None
    split: str | None
    status: Literal["reported", "submitted", "measured"]
    protocol: str | None
    texts: Mapping[Key, str]
    """Scores as they are printed; reported ones keep their source's digits."""
    psnr: float | None
    source: str = ""
    source_url: str | None = None
    cite: str = ""
    gmacs_256: float | None = None
    """Billions of MACs at 256x256."""
    cost: Cost | None = None
    size_is_counted: bool = False
    """The source gives no size, so it is that of rsbench's own implementation."""
    presumptions: Sequence[str] = ()
    """What its source does not state."""
    metrics: Mapping[str, MetricInfo] = field(default_factory=lambda: METRICS)
    targets_digest: str | None = None
    stand_in: bool = False
    flaws: Sequence[str] = ()
    """Why it cannot be ranked, whatever the other rows are."""

    @property
    def training(self) -> str:
        """What it was trained on, spelt alike for all who share it; empty if that is not known."""
        return training_name(self.method.training_data or "")

    @property
    def label(self) -> str:
        return (
            f"{self.method.name} (+ {', '.join(self.method.tricks)})"
            if self.method.tricks
            else self.method.name
        )


def training_name(text: str) -> str:
    """A dataset's title, if `text` names one and no more."""
    return _titles().get(letters_of(text), text.strip())


@cache
def _titles() -> dict[str, str]:
    return {
        letters_of(name): r.title for r in DATASETS.values() for name in (r.name, r.title, f"{r.name} real")
    }


def entry_of(result: Result, name: str, status: Literal["submitted", "measured"] = "measured") -> Entry:
    texts = {
        (subset, key): metric.format(value)
        for subset, means in result.summary.items()
        for key, metric in result.metrics.items()
        if (value := means.get(key)) is not None and "=" not in subset
    }
    flaws = [] if result.complete else [f"incomplete: {len(result.images):,} of {result.expected:,} images"]
    flaws += [f"coverage {result.coverage:.0%}"] if covers_too_little(result) else []
    flaws += ["not the dataset's size"] if wrong_size(result) else []
    return Entry(
        cost=result.cost,
        gmacs_256=_billions(result.cost.macs_256) if result.cost else None,
        metrics=result.metrics,
        method=result.method or method_from_settings(result, name),
        dataset=result.dataset,
        split=result.split,
        status=status,
        protocol=result.protocol,
        texts=texts,
        psnr=result.summary["all"].psnr,
        targets_digest=result.targets_digest,
        stand_in=result.stand_in,
        flaws=flaws,
    )


def method_from_settings(result: Result, name: str) -> Method:
    """What the settings that `rsbench predict` recorded say about the method."""
    settings = result.prediction_settings or {}
    tricks = {
        "self-ensemble": settings.get("self_ensemble"),
        "tiles": settings.get("tile") or settings.get("forced_tiles"),
        "local pooling": settings.get("local_pooling"),
        "bfloat16": settings.get("precision") == "bfloat16",
    }
    count = result.cost.parameters if result.cost else settings.get("parameters")
    trained_on = result.trained_on or settings.get("trained_on")
    return Method(
        name=name[:200] or "unnamed",
        training_data=trained_on[:200] or None if isinstance(trained_on, str) else None,
        parameters_m=float(f"{count / 1e6:.2{'f' if count >= 1e5 else 'g'}}")
        if isinstance(count, int) and 0 <= count < 1e12
        else None,
        macs_g=_billions(result.cost.macs) if result.cost else None,
        tricks=tuple(trick for trick, used in tricks.items() if used),
    )


def _billions(count: int | None) -> float | None:
    return None if count is None else count / 1e9


def load_results(paths: Sequence[StrPath], by_training: bool = False) -> list[tuple[str, Result]]:
    """Each with its method's name, else its file's. A folder stands for the result files in it.

    Names differ among the results of one dataset, unless `by_training` lets the training data tell them
    apart.
    """
    files = [file for path in map(absolute, paths) for file in _files_in(path)]
    if len(set(files)) < len(files):
        raise InputError(f"{Counter(files).most_common(1)[0][0]} is given twice. Name each result once.")
    results = [Result.load(file) for file in files]
    stems = [
        file.stem.removesuffix(f".{r.dataset or 'result'}") for file, r in zip(files, results, strict=True)
    ]
    own = [(r.method.name if r.method else r.name) or stem for r, stem in zip(results, stems, strict=True)]
    numbered = [f"{name} ({number})" for number, name in enumerate(own, 1)]
    kinds = [
        (
            r.dataset,
            r.split,
            by_training and not r.dataset and r.targets_digest,
            by_training and entry_of(r, "").training,
        )
        for r in results
    ]
    for names in (own, stems, [f"{file.parent.name}/{file.stem}" for file in files], numbered):
        if len(set(zip(names, kinds, strict=True))) == len(names):
            break
    return list(zip(names, results, strict=True))


def _files_in(path: Path) -> list[Path]:
    if not (files := sorted(path.glob("[!.]*.json")) if path.is_dir() else [path]):
        raise InputError(f"{path} holds no result files. Name the --out folder of `benchmark`, or the files.")
    return files


def load_named(paths: Sequence[StrPath]) -> dict[str, Result]:
    """Results that are to be compared, and so are of one dataset."""
    loaded = load_results(paths)
    if len(kinds := {(r.dataset, r.split): describe_data(r) for _, r in loaded}) > 1:
        raise InputError(f"These results are of {' and '.join(kinds.values())}. Score one dataset.")
    return dict(loaded)
