from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer(name="data", help="Find, fetch, check and export datasets.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", help="A name from `rsbench data list`.")]


@commands.command("list")
def list_datasets() -> None:
    """Show the known datasets, and where each one is."""
    from rsbench.loaders.inventory import dataset_table

    print(dataset_table())


@commands.command()
def add(name: Name, folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Remember where a dataset is."""
    from rsbench.loaders.inventory import contents_table
    from rsbench.loaders.locations import add_folder

    local = add_folder(name, folder)
    print(f"{local.dataset.name} is at {local.root}\n\n{contents_table(local)}")
