from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def demo(out: Annotated[Path, typer.Option(metavar="DIR")] = Path("rsbench-demo")) -> None:
    """Make, restore and score a small stand-in dataset, offline."""
    from rsbench.workflows.demo import run_demo

    print(run_demo(out))
