"""`rsbench report`: one page that shows where a method wins and fails."""

from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from rsbench.errors import InputError
from rsbench.files import StrPath, absolute, natural_key
from rsbench.leaderboard.comparison import check_comparable, comparison_tables
from rsbench.leaderboard.entries import load_named
from rsbench.leaderboard.gallery import ERROR_SCALE_LEVELS, Gallery, Run
from rsbench.leaderboard.pages import page_path, write_page
from rsbench.leaderboard.plots import histogram
from rsbench.leaderboard.tables import Cell, Column, Table
from rsbench.progress import notify
from rsbench.scoring.result import METRICS, PSNR_CAP_DB, ImageScores, Result
from rsbench.scoring.scored_files import scored_predictions, scored_targets
from rsbench.scoring.stored import closing_archives
from rsbench.scoring.summary_text import caveats, describe_data, format_score

_AXIS_LABELS = {"psnr": "PSNR (dB)", "ssim": "SSIM", "lpips": "LPIPS"}


def _meta(name: str) -> Callable[[ImageScores], object]:
    return lambda image: (image.meta or {}).get(name)


_SLICES: dict[str, Callable[[ImageScores], object]] = {
    "Subset": lambda image: image.subset,
    "Day": _meta("day"),
    "Lens pair": lambda image: (
        (source := _meta("source_lens")(image)) and f"{source} to {_meta('target_lens')(image)}"
    ),
    "Exposure": _meta("exposure"),
    "Kernel size": _meta("kernel_size"),
}


def write_report(
    paths: Sequence[StrPath], out: StrPath, preds: Sequence[StrPath] = (), root: StrPath | None = None
) -> Path:
    """`preds` and `root` say where the images are, if no longer where the results remember them."""
    results, page = load_named(paths), page_path(absolute(out))
    check_comparable(results)
    if preds and len(preds) != len(results):
        raise InputError(f"There are {len(results)} results. Give --preds once for each, in the same order.")
    first = next(iter(results.values()))
    metrics = [metric for metric in METRICS if all(metric in result.metrics for result in results.values())]
    sections, absence = {}, None
    try:
        with closing_archives():
            sections = _gallery(results, preds, root).sections()
    except InputError as error:
        if preds or root:
            raise
        absence = (
            "There are no pictures: the scored images were not found as they were. Pass --preds and --root."
        )
        notify(f"{error}\n{absence}")
    write_page(
        page,
        "report.html",
        title=f"{describe_data(first)}: {' and '.join(results)}",
        protocol=first.protocol,
        signatures=list(dict.fromkeys(result.signature for result in results.values())),
        warnings=list(dict.fromkeys(note for result in results.values() for note in caveats(result))),
        summary=_summary_table(results),
        comparisons=comparison_tables(results) if len(results) > 1 else [],
        distributions={
            _AXIS_LABELS[metric]: histogram(
                _AXIS_LABELS[metric], {name: _values(r, metric) for name, r in results.items()}
            )
            for metric in metrics
        },
        slices=[table for label in _SLICES if (table := _slice_table(results, label, metrics))],
        sections=sections,
        absence=absence,
        error_scale=ERROR_SCALE_LEVELS,
    )
    return page


def _gallery(results: Mapping[str, Result], preds: Sequence[StrPath], root: StrPath | None) -> Gallery:
    runs = [
        Run(name, result, scored_predictions(result, name, place))
        for (name, result), place in zip_longest(results.items(), preds)
    ]
    return Gallery(runs, scored_targets(runs[-1].result, root))


def _values(result: Result, metric: str) -> np.ndarray:
    return np.minimum([getattr(image, metric) for image in result.images], PSNR_CAP_DB)


def _summary_table(results: Mapping[str, Result]) -> Table:
    metrics = [metric for metric in METRICS if any(metric in result.metrics for result in results.values())]
    columns = [Column("Method"), Column("Subset"), Column("Images", numeric=True)]
    columns += [Column(metric.upper(), numeric=True, lower_is_better=metric == "lpips") for metric in metrics]
    rows = [
        [
            Cell(name),
            Cell(subset),
            Cell(str(means.n)),
            *(Cell(format_score(m, getattr(means, m))) for m in metrics),
        ]
        for name, result in results.items()
        for subset, means in result.summary.items()
    ]
    settings = {name: result.prediction_settings for name, result in results.items()}
    notes = [
        f"{name}: {', '.join(f'{k} {v}' for k, v in used.items())}" for name, used in settings.items() if used
    ]
    return Table("Summary", columns, rows, notes)


def _slice_table(results: Mapping[str, Result], label: str, metrics: Sequence[str]) -> Table | None:
    means = []
    for result in results.values():
        keys = [None if (key := _SLICES[label](image)) is None else str(key) for image in result.images]
        groups = pd.DataFrame({metric: _values(result, metric) for metric in metrics}).groupby(
            pd.Series(keys, dtype=object)
        )
        means.append(groups.mean().assign(images=groups.size()))
    if len(keys_found := sorted(set().union(*(frame.index for frame in means)), key=natural_key)) < 2:
        return None
    columns = [Column(label)]
    for name in results:
        columns += [
            Column("Images", name, True),
            *(Column(m.upper(), name, True, m == "lpips") for m in metrics),
        ]

    def cells(frame: pd.DataFrame, key: str) -> list[Cell]:
        if key not in frame.index:
            return [Cell("")] * (1 + len(metrics))
        return [
            Cell(str(frame.at[key, "images"])),
            *(Cell(format_score(m, frame.at[key, m])) for m in metrics),
        ]

    rows = [[Cell(key), *(cell for frame in means for cell in cells(frame, key))] for key in keys_found]
    return Table(f"By {label.lower()}", columns, rows)
