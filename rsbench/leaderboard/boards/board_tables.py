"""A leaderboard as a table, with the columns of its dataset's paper."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from rsbench.leaderboard.boards.entries import Entry, Key
from rsbench.leaderboard.boards.quoted import PRESUMED_PROTOCOL
from rsbench.leaderboard.boards.ranking import UNVERIFIED, Board, Row
from rsbench.leaderboard.layout import ScoreRow, lay_out, macs_cell, size_cell, training_heading
from rsbench.leaderboard.tables import Cell, Column, Table
from rsbench.loaders.dataset import Reporting
from rsbench.loaders.records import DATASETS

_DETAILS = [Column("Params (M)", numeric=True), Column("MACs (G)", numeric=True, optional=True)]
_DETAILS += [Column("Trained on"), Column("Status"), Column("Code", optional=True)]


def board_table(board: Board) -> Table:
    sources = list(dict.fromkeys(_work(row.entry) for row in board.rows if row.entry.source))
    alone, data = _without_rivals(board), str(board.dataset)

    def laid(row: Row) -> ScoreRow:
        entry, method = row.entry, row.entry.method
        status = f"reported [{sources.index(_work(entry)) + 1}]" if entry.source else entry.status
        rank = Cell(str(row.rank) if row.rank and row.training not in alone else "")
        details = [
            size_cell(entry),
            macs_cell(method.macs_g if board.view else entry.gmacs_256),
            Cell(entry.training),
        ]
        details.append(Cell("; ".join([status, *row.remarks]), link=entry.source_url))
        details.append(Cell("code" if method.code else "", link=method.code))
        return ScoreRow(
            [rank, Cell(entry.label, link=method.paper)], {data: entry}, details, () if row.rank else [data]
        )

    sections = [
        (training_heading(training) if training or len(board.groups) > 1 else None, list(map(laid, group)))
        for training, group in board.groups.items()
    ]
    # The scores come first, so that a phone shows them without scrolling.
    table = lay_out(
        sections, [Column("Rank", numeric=True), Column("Method")], [data], usual_columns, _DETAILS, 1
    )
    notes = []
    if _DETAILS[1] in table.columns:
        size = "1920x1200 image, as the challenges count them" if board.view else "256x256 image"
        notes.append(f"MACs are for one {size}.")
    if sources:
        notes.append("Reported figures are quoted from their sources, not measured by rsbench.")
    return replace(table, title=board.title, notes=notes, remarks=_remarks(board, sources))


def usual_columns(dataset: str, present: Sequence[Key]) -> dict[Key, str]:
    """Those of the dataset's paper, and any other metric that a row has; each with its group's heading."""
    reporting = DATASETS[dataset].reporting if dataset in DATASETS else Reporting()
    keys = present or [("all", "psnr"), ("all", "ssim")]
    if usual := reporting.columns:
        extra = [key for key in present if key[0] == "all" and key not in usual]
        keys = sorted([*usual, *extra], key=lambda key: key[0] != "all")
    whole = reporting.whole or ("All" if any(subset != "all" for subset, _ in keys) else "")
    return {key: whole if key[0] == "all" else key[0].capitalize() for key in keys}


def _without_rivals(board: Board) -> list[str]:
    """Training data that only one ranked row has. New words for it must not earn a first place."""
    sizes = Counter(row.training for row in board.rows if row.rank)
    return [training for training, size in sizes.items() if size == 1 < len(sizes)]


def _remarks(board: Board, sources: Sequence[str]) -> list[str]:
    notes = [f"[{number}] {source}." for number, source in enumerate(sources, 1)]
    if not board.rows:
        notes.append(
            "No entries yet. Each needs both counts, which `benchmark` records."
            if board.view
            else "No entries yet."
        )
    if _without_rivals(board):
        notes.append("A row that has no rival with the same training data has no rank.")
    if any(PRESUMED_PROTOCOL in row.remarks for row in board.rows):
        notes.append(f"{PRESUMED_PROTOCOL.capitalize()}: the source does not name its scorer.")
    if any(row.entry.protocol is None for row in board.rows):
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
    return notes


def _work(entry: Entry) -> str:
    return entry.source.partition(", row ")[0]
