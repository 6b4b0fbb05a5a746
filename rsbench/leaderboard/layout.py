"""The one layout of scores: rows in sections, each with labels, scores by test set, and details."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from rsbench.leaderboard.boards.entries import Entry, Key
from rsbench.leaderboard.tables import Cell, Column, Table, metric_column
from rsbench.scoring.metrics import METRICS

COUNTED = {"*": "Counted from a reimplementation, not quoted"}


@dataclass(frozen=True)
class ScoreRow:
    labels: Sequence[Cell]
    entries: Mapping[str, Entry]
    """By test set."""
    details: Sequence[Cell] = ()
    outside: Collection[str] = ()
    """The test sets on which it cannot be compared with the others."""


def lay_out(
    sections: Sequence[tuple[str | None, Sequence[ScoreRow]]],
    labels: Sequence[Column],
    test_sets: Sequence[str],
    headings_for: Callable[[str, list[Key]], Mapping[Key, str]],
    details: Sequence[Column] = (),
    places: int = 0,
    outside_mark: str = "",
) -> Table:
    """Without its title or notes. The first `places` of each column are marked, section by section.

    `headings_for` takes a test set and the scores that it has, and gives those to show, each with its group.
    """
    everyone = [row for _, rows in sections for row in rows]
    metrics = {
        k: m for row in everyone[::-1] for e in row.entries.values() for k, m in e.metrics.items()
    } | METRICS

    def texts(row: ScoreRow, data: str) -> dict[Key, str]:
        """A column holds one form of a metric: LPIPS on VGG, for one, is on another scale than on AlexNet."""
        if (entry := row.entries.get(data)) is None:
            return {}
        alike = {name for name, info in entry.metrics.items() if info.signature == metrics[name].signature}
        return {key: text for key, text in entry.texts.items() if key[1] in alike}

    def present(data: str) -> list[Key]:
        keys = dict.fromkeys(key for row in everyone for key in texts(row, data))
        subsets, names = [subset for subset, _ in keys], [*METRICS, *metrics]
        return sorted(keys, key=lambda key: (subsets.index(key[0]), names.index(key[1])))

    shown = {data: headings_for(data, present(data)) for data in test_sets}
    kept = [
        at
        for at, one in enumerate(details)
        if not one.optional or any(row.details[at].text for row in everyone)
    ]
    lines: list[list[Cell]] = []
    headings = {}
    for heading, rows in sections:
        if heading is not None:
            headings[len(lines)] = heading
        cells = [list(row.labels) for row in rows]
        for data, keys in shown.items():
            found = [(texts(row, data), data not in row.outside) for row in rows]
            for key in keys:
                values = [float(own[key]) for own, counts in found if counts and key in own]
                # The last of a column never leads.
                best = sorted(set(values), key=metrics[key[1]].quality, reverse=True)[
                    : min(places, len(values) - 1)
                ]
                for line, (own, counts) in zip(cells, found, strict=True):
                    text = own.get(key, "")
                    value, mark = (
                        (float(text), "") if text and counts else (None, outside_mark if text else "")
                    )
                    line.append(Cell(text, best=value in best[:1], second=value in best[1:], mark=mark))
        lines += [[*line, *(row.details[at] for at in kept)] for line, row in zip(cells, rows, strict=True)]
    scores = [metric_column(metrics[key[1]], group) for keys in shown.values() for key, group in keys.items()]
    columns = [*labels, *scores, *(details[at] for at in kept)]
    return Table("", columns, lines, marks=COUNTED, headings=headings, frozen=len(labels))


def training_heading(training: str) -> str:
    return "Training data unstated" if training in ("", "unstated") else f"Trained on {training}"


def size_cell(entry: Entry) -> Cell:
    size = entry.method.parameters_m
    return Cell("" if size is None else f"{size:g}", mark="*" if entry.size_is_counted else "")


def macs_cell(billions: float | None) -> Cell:
    return Cell(
        "" if billions is None else f"{round(billions, 2) or billions:.{6 if billions >= 0.005 else 1}g}"
    )
