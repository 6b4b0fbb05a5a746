from pathlib import Path
from typing import Annotated, Any

import typer

from rsbench.cli.options import (
    DatasetName,
    Root,
    Scheduler,
    SplitName,
    labelling_options,
    scoring_options,
    taking,
)
from rsbench.cli.output import say

commands = typer.Typer()


@commands.command()
def demo(out: Annotated[Path, typer.Option(metavar="DIR")] = Path("rsbench-demo")) -> None:
    """Make, restore and score a small example dataset, offline."""
    from rsbench.workflows.demo import run_demo

    say(run_demo(out))


@commands.command()
@taking(labels=labelling_options, scoring=scoring_options)
def evaluate(
    *,
    preds: Annotated[
        Path, typer.Option(metavar="DIR|ZIP", help="Predictions, each with its id in its name.")
    ],
    dataset: DatasetName = None,
    split: SplitName = None,
    root: Root = None,
    targets: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Score against this folder instead of a dataset.")
    ] = None,
    masks: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Foreground masks for --targets, named like them.")
    ] = None,
    no_targets: Annotated[
        bool, typer.Option("--no-targets", help="Score real photographs, with metrics that need no target.")
    ] = False,
    match: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="Score only these files, as in '*_out.png'; '!GLOB' excludes."),
    ] = None,
    labels: dict[str, Any],
    scoring: dict[str, Any],
    explain: Annotated[
        bool,
        typer.Option("--explain", help="Also try every protocol on a sample, and look for usual mistakes."),
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.json|csv", help="The result file, or a table of its images."),
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Score predictions, by default on RSBlur's test split."""
    from rsbench.leaderboard.boards.ranking import placing
    from rsbench.scoring import evaluation
    from rsbench.scoring.result import default_result_path
    from rsbench.scoring.summaries import summary_text

    options = {"targets": targets, "masks": masks, "no_targets": no_targets, **labels, **scoring}
    result = evaluation.evaluate(
        preds, dataset, split, root, match=match, out=out, scheduler=scheduler, **options
    )
    say(summary_text(result))
    if out is None:
        result.save(out := default_result_path(result))
    say(f"Result file: {out}")
    if place := placing(result):
        say(place)
    if explain:
        from rsbench.scoring.explain import explain as explain_result

        say(f"\n{explain_result(result)}")
