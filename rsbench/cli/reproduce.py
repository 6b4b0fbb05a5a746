from pathlib import Path
from typing import Annotated

import typer

from rsbench.cli.options import AllowPartial, Assignments, Metrics, Root, Steps, Workers

commands = typer.Typer()


@commands.command()
def reproduce(
    recipe: Annotated[
        Path, typer.Argument(metavar="RECIPE", help="A file from the repository's baselines/.")
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="For the run, predictions and results; it resumes.")
    ],
    root: Root = None,
    steps: Steps = None,
    assignments: Assignments = None,
    allow_partial: AllowPartial = False,
    metrics: Metrics = None,
    workers: Workers = None,
) -> None:
    """Train, predict and score a paper's row, and print measured beside published."""
    from rsbench.baselines.recipe import parse_changes
    from rsbench.workflows.reproduce import reproduce

    changes = parse_changes(assignments or (), steps=steps)
    print(
        reproduce(
            recipe,
            out,
            root,
            changes,
            allow_partial=allow_partial,
            metrics=metrics,
            workers=workers,
            tune_allocator=True,
        )
    )
