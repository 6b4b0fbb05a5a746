"""A report's means: of the whole set, and sliced by what the dataset says of each image."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from rsbench.common.files import natural_key
from rsbench.leaderboard.tables import Cell, Column, Table, metric_column
from rsbench.scoring.metrics.record import MetricInfo
from rsbench.scoring.result import ImageScores, Result
from rsbench.scoring.summaries import label_of, mean_scores, sliced_by


def _lens_pair(image: ImageScores) -> str | None:
    source, target = label_of(image, "source_lens"), label_of(image, "target_lens")
    return f"{source} to {target}" if source else None


# A column with more values than this describes single images, and not groups of them.
_MOST_SLICES = 24
_NOT_GROUPS = ("source_lens", "target_lens", "frame", "disparity", "noise_seed", "kernel_seed")


def capped_scores(result: Result, name: str) -> np.ndarray:
    return np.array([result.metrics[name].capped(image[name]) for image in result.images])


def summary_table(results: Mapping[str, Result]) -> Table:
    # A metric that differs in its weights or code gets a column for each form.
    forms = {(name, m.signature): m for result in results.values() for name, m in result.metrics.items()}
    columns = [Column("Method"), Column("Subset"), Column("Images", numeric=True)]
    columns += map(metric_column, forms.values())
    rows = [
        [
            Cell(name),
            Cell(subset),
            Cell(str(means.n)),
            *(
                Cell(m.format(means.get(key)) if result.metrics.get(key) == m else "")
                for (key, _), m in forms.items()
            ),
        ]
        for name, result in results.items()
        for subset, means in result.summary.items()
        if "=" not in subset
    ]
    settings = {name: result.prediction_settings for name, result in results.items()}
    notes = [
        f"{name}: {', '.join(f'{k} {v}' for k, v in used.items() if k != 'probe')}"
        for name, used in settings.items()
        if used
    ]
    return Table("Summary", columns, rows, notes)


def slice_tables(results: Mapping[str, Result], metrics: Mapping[str, MetricInfo]) -> list[Table]:
    """One for each kind of label that divides the images into a few groups, and each that `--by` named."""
    first, *_ = results.values()
    asked = [column for result in results.values() for column in sliced_by(result)]
    found = (
        column
        for image in first.images
        for column, value in (image.meta or {}).items()
        if column not in _NOT_GROUPS and not isinstance(value, float)
    )
    labels: dict[str, Callable[[ImageScores], str | None]] = {
        column: partial(label_of, column=column) for column in dict.fromkeys(["subset", *asked, *found])
    }
    tables = []
    for column, label in (labels | {"lens pair": _lens_pair}).items():
        count = len({label(image) for image in first.images} - {None})
        if count > 1 and (column in asked or count <= _MOST_SLICES):
            tables.append(_slice_table(results, column.replace("_", " "), label, metrics))
    return tables


def _slice_table(
    results: Mapping[str, Result],
    title: str,
    label: Callable[[ImageScores], str | None],
    metrics: Mapping[str, MetricInfo],
) -> Table:
    columns = [Column(title[:1].upper() + title[1:])]
    groups: list[dict[str | None, list[ImageScores]]] = []
    for name, result in results.items():
        columns += [
            Column("Images", name, True),
            *(metric_column(metric, name) for metric in metrics.values()),
        ]
        groups.append(defaultdict(list))
        for image in result.images:
            groups[-1][label(image)].append(image)

    def cells(images: Sequence[ImageScores]) -> list[Cell]:
        means = mean_scores(images, metrics)
        return [Cell(str(means.n or "")), *(Cell(m.format(means.get(name))) for name, m in metrics.items())]

    keys = sorted({key for members in groups for key in members if key}, key=natural_key)
    rows = [[Cell(key), *(cell for members in groups for cell in cells(members[key]))] for key in keys]
    return Table(f"By {title}", columns, rows)
