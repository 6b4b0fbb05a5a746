"""Leaderboards: rows are ranked together only if they share their data and protocol."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rsbench.leaderboard.entries import Entry, Key
from rsbench.leaderboard.tables import Cell, Column, Table
from rsbench.loaders import DATASETS
from rsbench.scoring.result import METRICS

Pins = Mapping[str, Mapping[str, str]]
"""The targets' digest, by dataset and split."""

UNVERIFIED = "targets unverified"

_PAPER_COLUMNS: dict[str | None, list[Key]] = {
    "rsblur": [
        (subset, metric) for subset in ("all", "saturated", "unsaturated") for metric in ("psnr", "ssim")
    ],
    "betd": [
        *(("all", metric) for metric in METRICS),
        ("real", "ssim"),
        ("real", "lpips"),
        ("foreground", "psnr"),
        ("background", "ssim"),
    ],
}


@dataclass(frozen=True)
class Row:
    entry: Entry
    rank: int | None
    remarks: Sequence[str]


@dataclass(frozen=True)
class Board:
    dataset: str | None
    split: str | None
    protocol: str
    rows: Sequence[Row]

    @property
    def title(self) -> str:
        record = DATASETS.get(self.dataset or "")
        data = f"{record.title if record else self.dataset} {self.split}" if self.dataset else "Target folder"
        return f"{data}, protocol {self.protocol}"


def make_boards(entries: Sequence[Entry], pins: Pins) -> list[Board]:
    groups: dict[tuple[str | None, ...], list[Entry]] = {}
    for entry in entries:
        # Only an official name says which pictures a result is about.
        data = None if entry.dataset in DATASETS else entry.targets_digest
        groups.setdefault((entry.dataset, entry.split, data), []).append(entry)
    return [_rank(group, pins) for group in groups.values()]


def board_table(board: Board) -> Table:
    entries = [row.entry for row in board.rows]
    keys = score_keys(board.dataset, entries)
    best = best_texts([row.entry for row in board.rows if row.rank], keys)
    sources = list(dict.fromkeys(_work(entry) for entry in entries if entry.source))
    has_code = any(entry.method.code for entry in entries)
    # The scores come first, so that a phone shows them without scrolling.
    columns = [Column("Rank", numeric=True), Column("Method"), *score_columns(board.dataset, keys)]
    columns += [
        Column("Params (M)", numeric=True),
        Column("Trained on"),
        Column("Status"),
        *[Column("Code")] * has_code,
    ]
    rows = []
    for row in board.rows:
        entry, method = row.entry, row.entry.method
        status = f"reported [{sources.index(_work(entry)) + 1}]" if entry.source else entry.status
        name = f"{method.name} (+ {', '.join(method.tricks)})" if method.tricks else method.name
        rows.append(
            [
                Cell(str(row.rank or "")),
                Cell(name, link=method.paper),
                *score_cells(entry, keys, best if row.rank else {}),
                Cell(size_text(entry)),
                Cell(method.training_data or ""),
                Cell("; ".join([status, *row.remarks])),
                *[Cell("code" if method.code else "", link=method.code)] * has_code,
            ]
        )
    notes = ["Reported figures are quoted from their sources, not measured by rsbench."] * bool(sources)
    notes += [f"[{number}] {source}." for number, source in enumerate(sources, 1)]
    if any(entry.protocol is None for entry in entries):
        notes.append(
            "How the reported rows were scored is not known, so they are not ranked with measured ones."
        )
    if any(row.rank and row.entry.protocol != board.protocol for row in board.rows):
        notes.append(
            "Rows scored under the rsblur protocol stand here too: its clip moves a score by about 0.001 dB."
        )
    if any(UNVERIFIED in row.remarks for row in board.rows):
        notes.append(
            f"{UNVERIFIED.capitalize()}: no maintainer has yet pinned the digest of this split's targets."
        )
    return Table(board.title, columns, rows, notes)


def score_keys(dataset: str | None, entries: Sequence[Entry]) -> list[Key]:
    """The papers' columns, and any other metric that a row has."""
    present = list(dict.fromkeys(key for entry in entries for key in entry.texts))
    if dataset not in _PAPER_COLUMNS:
        return present
    extra = [key for key in present if key[0] == "all" and key not in _PAPER_COLUMNS[dataset]]
    return sorted([*_PAPER_COLUMNS[dataset], *extra], key=lambda key: key[0] != "all")


def score_columns(dataset: str | None, keys: Sequence[Key]) -> list[Column]:
    whole = "Synthetic + real" if dataset == "betd" else "All" * any(subset != "all" for subset, _ in keys)
    return [
        Column(metric.upper(), whole if subset == "all" else subset.capitalize(), True, metric == "lpips")
        for subset, metric in keys
    ]


def score_cells(entry: Entry, keys: Sequence[Key], best: Mapping[Key, float]) -> list[Cell]:
    texts = {key: entry.texts.get(key, "") for key in keys}
    return [Cell(text, bool(text) and float(text) == best.get(key)) for key, text in texts.items()]


def best_texts(entries: Sequence[Entry], keys: Sequence[Key]) -> dict[Key, float]:
    values = {key: [float(entry.texts[key]) for entry in entries if key in entry.texts] for key in keys}
    return {
        key: (min if key[1] == "lpips" else max)(found) for key, found in values.items() if len(found) > 1
    }


def size_text(entry: Entry) -> str:
    return "" if entry.method.parameters_m is None else f"{entry.method.parameters_m:g}"


def _work(entry: Entry) -> str:
    return entry.source.partition(", row ")[0]


def _rank(entries: Sequence[Entry], pins: Pins) -> Board:
    dataset, split = entries[0].dataset, entries[0].split
    record = DATASETS.get(dataset or "")
    protocol = record.protocol if record else entries[0].protocol or ""
    accepted = {protocol, *["rsblur"] * (protocol == "realblur")}
    pinned = pins.get(dataset or "", {}).get(split or "")
    digests = Counter(entry.targets_digest for entry in entries if entry.targets_digest and not entry.flaws)
    reference = pinned or next((digest for digest, _ in digests.most_common(1)), None)

    def obstacles(entry: Entry) -> list[str]:
        found = list(entry.flaws)
        if entry.protocol not in accepted:
            found.append(f"protocol {entry.protocol or 'unknown'}")
        if not entry.flaws and entry.targets_digest not in (None, reference):
            found.append("other targets")
        return found + ["no PSNR"] * (entry.psnr is None)

    scores = [entry.psnr or 0 for entry in entries if not obstacles(entry)]
    rows = []
    for entry in sorted(entries, key=lambda entry: (bool(obstacles(entry)), -(entry.psnr or 0))):
        rank = None if obstacles(entry) else 1 + sum(score > (entry.psnr or 0) for score in scores)
        is_unverified = record and entry.targets_digest and not pinned
        rows.append(
            Row(
                entry,
                rank,
                obstacles(entry)
                + [UNVERIFIED] * bool(is_unverified)
                + ["stand-in data"] * (dataset == "stand-in"),
            )
        )
    return Board(dataset, split, protocol, rows)
