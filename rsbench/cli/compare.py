import typer

from rsbench.cli.options import Results, TableFormat

commands = typer.Typer()


@commands.command()
def compare(results: Results, table_format: TableFormat = "text") -> None:
    """Compare each later result with the first, with 95% intervals."""
    from rsbench.leaderboard.comparison import comparison_tables
    from rsbench.leaderboard.entries import load_named
    from rsbench.leaderboard.tables import render

    print(render(comparison_tables(load_named(results)), table_format))
