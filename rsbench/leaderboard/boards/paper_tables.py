"""The four tables of the two papers, in their own order."""

from collections.abc import Sequence
from dataclasses import replace

from rsbench.errors import choose
from rsbench.leaderboard.boards.board_tables import usual_columns
from rsbench.leaderboard.boards.entries import Entry, Key
from rsbench.leaderboard.boards.quoted import papers_entries
from rsbench.leaderboard.layout import ScoreRow, lay_out, size_cell
from rsbench.leaderboard.tables import Cell, Column, Table
from rsbench.loaders import DATASETS

PAPER_TABLES = {
    "rsblur-1": "Rim et al. 2022, Table 1",
    "rsblur-2": "Rim et al. 2022, Table 2",
    "ebokehnet-1": "Seizinger et al. 2023, Table 1",
    "ebokehnet-2": "Seizinger et al. 2023, Table 2",
}


def paper_table(name: str) -> Table:
    source = PAPER_TABLES[choose("table", name, PAPER_TABLES)]
    by_dataset: dict[str, list[Entry]] = {}
    for entry in papers_entries():
        if entry.source.startswith(source):
            by_dataset.setdefault(str(entry.dataset), []).append(entry)
    first = next(iter(by_dataset.values()))
    columns, labels = _leading_columns(first)
    rows = [
        ScoreRow(own, {data: found[at] for data, found in by_dataset.items()})
        for at, own in enumerate(labels)
    ]

    def headings(dataset: str, present: list[Key]) -> dict[Key, str]:
        usual = usual_columns(dataset, present)
        return dict.fromkeys(usual, DATASETS[dataset].title) if len(by_dataset) > 1 else usual

    table = lay_out([(None, rows)], columns, list(by_dataset), headings)
    protocol = (
        f"Protocol {first[0].protocol}." if first[0].protocol else "How these were scored is not known."
    )
    subject = " and ".join(DATASETS[dataset].title for dataset in by_dataset)
    return replace(
        table, title=f"{subject}, as reported in {source}", notes=[f"{protocol} Not measured by rsbench."]
    )


def _leading_columns(entries: Sequence[Entry]) -> tuple[list[Column], list[list[Cell]]]:
    """The RSBlur paper numbers its rows, which are one network on different data."""
    if entries[0].method.training_data:
        columns = [Column("No.", numeric=True), Column(f"{entries[0].method.name} trained on")]
        return columns, [
            [Cell(e.source.rpartition(" ")[2]), Cell(e.method.training_data or "")] for e in entries
        ]
    if any(entry.method.parameters_m for entry in entries):
        columns = [Column("Method"), Column("Params (M)", numeric=True)]
        return columns, [[Cell(entry.method.name), size_cell(entry)] for entry in entries]
    return [Column("Method")], [[Cell(entry.method.name)] for entry in entries]
