"""Options that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

DatasetName = Annotated[
    str | None,
    typer.Option(
        "--dataset",
        metavar="NAME|DIR",
        help="A name from `rsbench data list`, or a folder of pairs.",
        show_default=False,
    ),
]
SplitName = Annotated[
    str | None, typer.Option("--split", metavar="NAME", help="The split; test unless the dataset has none.")
]
Root = Annotated[
    Path | None,
    typer.Option(
        "--root",
        metavar="DIR",
        help="The dataset's folder, or one that holds it. Default: as added or downloaded.",
    ),
]
Workers = Annotated[
    int | None,
    typer.Option(
        "--workers",
        metavar="N",
        min=1,
        help="Threads that work on images. Default: as CPUs and memory allow.",
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address."),
]
ProtocolName = Annotated[
    str | None,
    typer.Option(
        "--protocol",
        metavar="NAME",
        help="rsblur, realblur, gopro, bokeh, realbokeh or plain. Default: the dataset's.",
    ),
]
Metrics = Annotated[
    str | None,
    typer.Option(
        "--metrics",
        metavar="LIST",
        help="Any of psnr, ssim, lpips, dists, ms-ssim, mae, psnr-y, ssim-y, pyiqa:NAME and "
        "FILE.py:FUNCTION, with commas. Default: the dataset's.",
    ),
]
BitCount = Annotated[
    int | None,
    typer.Option("--bits", metavar="10|12|14|16", help="How many bits 16-bit files use, if they do not say."),
]
AllowPartial = Annotated[
    bool, typer.Option("--allow-partial", help="Score what matches, and mark the result incomplete.")
]
AllowTrained = Annotated[
    bool, typer.Option("--allow-trained", help="Score pictures that were trained on, and mark the result.")
]
Share = Annotated[
    float, typer.Option(metavar="0..1", min=0, max=1, help="Hold this share of the scenes out.")
]
Steps = Annotated[
    int | None, typer.Option("--steps", metavar="N", help="Scale the schedule to this many steps.")
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change the recipe, as in network.width=16; repeatable."),
]
Results = Annotated[
    list[Path], typer.Argument(metavar="RESULT...", help="Files from `evaluate`, or submissions.")
]
TableFormat = Annotated[str, typer.Option("--format", metavar="text|markdown|latex|csv")]


TrainedOn = Annotated[
    str | None,
    typer.Option(
        "--trained-on",
        "--training-data",
        metavar="TEXT",
        help="All the training data, such as GoPro. It decides whom to compare with.",
    ),
]


def taking(**groups: Callable[..., None]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the options of each of these functions, in one dictionary under that keyword."""

    def expand(command: Callable[..., None]) -> Callable[..., None]:
        members = {name: inspect.signature(group).parameters for name, group in groups.items()}

        @wraps(command)
        def run(**given: Any) -> None:
            grouped = {name: {key: given.pop(key) for key in options} for name, options in members.items()}
            command(**given, **grouped)

        parameters = [
            option.replace(kind=option.KEYWORD_ONLY)
            for name, own in inspect.signature(command).parameters.items()
            for option in (members[name].values() if name in members else [own])
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {option.name: option.annotation for option in parameters}
        return run

    return expand


def labelling_options(
    name: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="The method's name. evaluate can take it from METHOD/DATASET."),
    ] = None,
    trained_on: TrainedOn = None,
    protocol: ProtocolName = None,
    bits: BitCount = None,
) -> None:
    """The `ScoringSettings` that a recipe decides for itself."""


def scoring_options(
    metrics: Metrics = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Add a row for each value of this metadata column."),
    ] = None,
    lpips_net: Annotated[str | None, typer.Option(metavar="alex|vgg", help="Default: alex.")] = None,
    lpips_weights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The backbone's weights, instead of a download.")
    ] = None,
    allow_partial: AllowPartial = False,
    allow_trained: AllowTrained = False,
    workers: Workers = None,
    reuse: Annotated[
        bool, typer.Option(help="Keep each image's scores, and reuse them if nothing changed.")
    ] = True,
) -> None:
    """The other `ScoringSettings`."""


def listed(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]
