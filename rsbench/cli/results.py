from pathlib import Path
from typing import Annotated

import typer

from rsbench.cli.options import Results, Root, TableFormat, listed
from rsbench.cli.output import say

commands = typer.Typer()

Moved = Annotated[
    list[Path] | None,
    typer.Option("--preds", metavar="DIR|ZIP", help="Predictions that have moved; once for each result."),
]


@commands.command()
def table(
    results: Annotated[
        list[Path] | None, typer.Argument(metavar="[RESULT]...", help="Result files, or folders of them.")
    ] = None,
    datasets: Annotated[
        str | None, typer.Option(metavar="NAME,...", help="The test sets. Default: those of the results.")
    ] = None,
    methods: Annotated[
        str | None,
        typer.Option(metavar="NAME,...", help="The published methods to quote, in order. Default: all."),
    ] = None,
    rows: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="Your own quoted rows: method, dataset, psnr, ssim, cite."),
    ] = None,
    trained_on: Annotated[
        str | None,
        typer.Option(metavar="NAME|each", help="The table's training set; `each` for each test set's own."),
    ] = None,
    matrix: Annotated[bool, typer.Option("--matrix", help="A row for each method and training set.")] = False,
    table_format: TableFormat = "text",
) -> None:
    """Lay out a paper's table: your results among published ones."""
    from rsbench.leaderboard.paper.table import results_table
    from rsbench.leaderboard.tables import render

    quoted = None if methods is None else listed(methods)
    say(
        render(
            [results_table(results or (), listed(datasets or ""), quoted, rows, trained_on, matrix)],
            table_format,
        )
    )


@commands.command()
def figure(
    results: Results,
    out: Annotated[Path, typer.Option(metavar="FILE.pdf|png")],
    ids: Annotated[
        list[str] | None,
        typer.Option(
            "--id", metavar="ID", help="An image to show; repeatable. Default: where methods differ most."
        ),
    ] = None,
    boxes: Annotated[
        list[str] | None,
        typer.Option("--box", metavar="X,Y,W,H", help="The crop: once, or once for each --id."),
    ] = None,
    inputs: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The blurred images, if the results are not of a dataset."),
    ] = None,
    preds: Moved = None,
    root: Root = None,
) -> None:
    """Draw a paper's figure: an image with its box, and each method's crop."""
    from rsbench.leaderboard.paper.figure import write_figure

    say(write_figure(results, out, ids or (), boxes or (), preds or (), root, inputs))


@commands.command()
def compare(results: Results, table_format: TableFormat = "text") -> None:
    """Compare each later result with the first, with 95% intervals."""
    from rsbench.leaderboard.boards.result_files import load_named
    from rsbench.leaderboard.report.comparison import comparison_tables
    from rsbench.leaderboard.tables import render

    say(render(comparison_tables(load_named(results)), table_format))


@commands.command()
def report(
    results: Results,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The page is DIR/index.html.")],
    preds: Moved = None,
    root: Root = None,
) -> None:
    """Write one self-contained page with slices, charts and the worst images."""
    from rsbench.leaderboard.report.page import write_report

    say(f"Open the report: {write_report(results, out, preds or (), root)}")
