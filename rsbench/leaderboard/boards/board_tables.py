"""A leaderboard as a table, with the columns of its dataset's paper."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from rsbench.leaderboard.boards.entries import Entry, Key
from rsbench.leaderboard.boards.quoted import PRESUMED_PROTOCOL
from rsbench.leaderboard.boards.ranking import UNVERIFIED, Board
from rsbench.leaderboard.tables import Cell, Column, Table, metric_column
from rsbench.loaders.dataset import Reporting
from rsbench.loaders.records import DATASETS
from rsbench.scoring.metrics import METRICS
from rsbench.scoring.metrics.record import MetricInfo

COUNTED = {"*": "Counted from a reimplementation, not quoted"}


def board_table(board: Board) -> Table:
    entries, metrics = comparable([row.entry for row in board.rows])
    board = replace(board, rows=[replace(row, entry=e) for row, e in zip(board.rows, entries, strict=True)])
    keys = score_keys(board.dataset, entries) or [("all", "psnr"), ("all", "ssim")]
    sources = list(dict.fromkeys(_work(entry) for entry in entries if entry.source))
    macs = [entry.method.macs_g if board.view else entry.gmacs_256 for entry in entries]
    # The scores come first, so that a phone shows them without scrolling.
    columns = [Column("Rank", numeric=True), Column("Method"), *score_columns(board.dataset, keys, metrics)]
    columns += [Column("Params (M)", numeric=True), Column("MACs (G)", numeric=True)]
    columns += [Column("Trained on"), Column("Status"), Column("Code")]
    rows: list[list[Cell]] = []
    headings = {}
    for training, group in board.groups.items():
        if training or len(board.groups) > 1:
            headings[len(rows)] = training_heading(training)
        leaders = leading_scores([row.entry for row in group if row.rank], keys, metrics, places=1)
        has_ranks = training not in _without_rivals(board)
        for row in group:
            entry, method = row.entry, row.entry.method
            status = f"reported [{sources.index(_work(entry)) + 1}]" if entry.source else entry.status
            rows.append(
                [
                    Cell(str(row.rank) if row.rank and has_ranks else ""),
                    Cell(entry.label, link=method.paper),
                    *score_cells(entry, keys, leaders if row.rank else {}),
                    size_cell(entry),
                    macs_cell(macs[len(rows)]),
                    Cell(entry.training),
                    Cell("; ".join([status, *row.remarks]), link=entry.source_url),
                    Cell("code" if method.code else "", link=method.code),
                ]
            )
    size = "1920x1200 image, as the challenges count them" if board.view else "256x256 image"
    notes = [f"MACs are for one {size}."] * any(macs)
    notes += ["Reported figures are quoted from their sources, not measured by rsbench."] * bool(sources)
    table = Table(board.title, columns, rows, notes, _remarks(board, sources), COUNTED, headings, frozen=2)
    return without_empty(table, "MACs (G)", "Code")


def _without_rivals(board: Board) -> list[str]:
    """Training data that only one ranked row has. New words for it must not earn a first place."""
    sizes = Counter(row.training for row in board.rows if row.rank)
    return [training for training, size in sizes.items() if size == 1 < len(sizes)]


def training_heading(training: str) -> str:
    return "Training data unstated" if training in ("", "unstated") else f"Trained on {training}"


def without_empty(table: Table, *labels: str) -> Table:
    """Without those of the named columns that hold nothing."""
    kept = [
        index
        for index, column in enumerate(table.columns)
        if column.label not in labels or any(row[index].text for row in table.rows)
    ]
    return replace(
        table, columns=[table.columns[i] for i in kept], rows=[[row[i] for i in kept] for row in table.rows]
    )


def _remarks(board: Board, sources: Sequence[str]) -> list[str]:
    notes = [f"[{number}] {source}." for number, source in enumerate(sources, 1)]
    if not board.rows:
        notes.append(
            "No entries yet." + " An entry needs both counts, which `benchmark` records." * bool(board.view)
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


def comparable(entries: Sequence[Entry]) -> tuple[list[Entry], Mapping[str, MetricInfo]]:
    """A column holds one form of a metric: LPIPS on VGG, for one, is on another scale than on AlexNet."""
    metrics = {name: info for entry in entries[::-1] for name, info in entry.metrics.items()} | METRICS

    def alike(entry: Entry) -> Entry:
        names = {name for name, info in entry.metrics.items() if info.signature == metrics[name].signature}
        return replace(entry, texts={key: text for key, text in entry.texts.items() if key[1] in names})

    return list(map(alike, entries)), metrics


def _reporting(dataset: str | None) -> Reporting:
    return DATASETS[dataset].reporting if dataset in DATASETS else Reporting()


def score_keys(dataset: str | None, entries: Sequence[Entry]) -> list[Key]:
    """The papers' columns, and any other metric that a row has."""
    present = list(dict.fromkeys(key for entry in entries for key in entry.texts))
    if not (usual := _reporting(dataset).columns):
        return present
    extra = [key for key in present if key[0] == "all" and key not in usual]
    return sorted([*usual, *extra], key=lambda key: key[0] != "all")


def score_columns(
    dataset: str | None, keys: Sequence[Key], metrics: Mapping[str, MetricInfo] = METRICS
) -> list[Column]:
    whole = _reporting(dataset).whole or ("All" if any(subset != "all" for subset, _ in keys) else "")
    return [
        metric_column(metrics[name], whole if subset == "all" else subset.capitalize())
        for subset, name in keys
    ]


def score_cells(entry: Entry, keys: Sequence[Key], leaders: Mapping[Key, Sequence[float]]) -> list[Cell]:
    def cell(text: str, leading: Sequence[float]) -> Cell:
        value = float(text) if text else None
        return Cell(text, best=value in leading[:1], second=value in leading[1:])

    return [cell(entry.texts.get(key, ""), leaders.get(key, ())) for key in keys]


def leading_scores(
    entries: Sequence[Entry], keys: Sequence[Key], metrics: Mapping[str, MetricInfo], places: int
) -> dict[Key, list[float]]:
    """Best first. The last of a column never leads."""
    values = {key: [float(entry.texts[key]) for entry in entries if key in entry.texts] for key in keys}
    return {
        key: sorted(set(found), key=metrics[key[1]].quality, reverse=True)[: min(places, len(found) - 1)]
        for key, found in values.items()
        if found
    }


def size_cell(entry: Entry) -> Cell:
    size = entry.method.parameters_m
    return Cell("" if size is None else f"{size:g}", mark="*" * entry.size_is_counted)


def macs_cell(billions: float | None) -> Cell:
    return Cell(
        "" if billions is None else f"{round(billions, 2) or billions:.{6 if billions >= 0.005 else 1}g}"
    )


def _work(entry: Entry) -> str:
    return entry.source.partition(", row ")[0]
