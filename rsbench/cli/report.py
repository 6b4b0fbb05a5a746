from pathlib import Path
from typing import Annotated

import typer

from rsbench.cli.options import Results, Root

commands = typer.Typer()


@commands.command()
def report(
    results: Results,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The page is DIR/index.html.")],
    preds: Annotated[
        list[Path] | None, typer.Option(metavar="DIR|ZIP", help="Once for each result, if they have moved.")
    ] = None,
    root: Root = None,
) -> None:
    """Write one self-contained page with slices, charts and the worst images."""
    from rsbench.leaderboard.report import write_report

    print(f"Open the report: {write_report(results, out, preds or (), root)}")
