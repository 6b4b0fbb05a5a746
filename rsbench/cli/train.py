from pathlib import Path
from typing import Annotated

import typer

from rsbench.cli.options import Assignments, DatasetName, Root, Steps, Workers

commands = typer.Typer()


@commands.command()
def train(
    recipe: Annotated[
        str,
        typer.Argument(
            metavar="RECIPE|MODEL",
            help="A TOML file, or srn, srn-lstm, mimo-unet, mimo-unet-plus, ebokehnet or ebokehnet-s.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run's folder; a second run resumes.")],
    dataset: DatasetName = None,
    root: Root = None,
    steps: Steps = None,
    assignments: Assignments = None,
    workers: Workers = None,
) -> None:
    """Train a baseline."""
    from rsbench.baselines.recipe import load_recipe, parse_changes

    loaded = load_recipe(recipe, parse_changes(assignments or (), dataset=dataset, steps=steps))

    from rsbench.baselines.trainer import Trainer
    from rsbench.files import absolute, shell_command

    trainer = Trainer(loaded, absolute(out), root, workers)
    run = trainer.run()
    following = shell_command("rsbench", "predict", "--weights", out, "--inputs", "DIR", "--out", "DIR")
    trainer.accelerator.print(f"{run.model} has finished its {run.steps:,} steps. Use it with: {following}")
