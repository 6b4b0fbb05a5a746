from pathlib import Path
from typing import Annotated

import typer

from rsbench.cli.options import DatasetName, Root, SplitName

commands = typer.Typer()

LensName = Annotated[
    str | None, typer.Option(metavar="NAME", help="Such as Sony50mmf1.8BS. Default: meta.txt.")
]


@commands.command()
def predict(
    weights: Annotated[
        Path, typer.Option(metavar="FILE|RUN_DIR", help="Ours, the authors', or any that spandrel knows.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write; a second run resumes.")],
    inputs: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Any images, instead of a dataset.")
    ] = None,
    dataset: DatasetName = None,
    split: SplitName = None,
    root: Root = None,
    tile: Annotated[
        int | None,
        typer.Option(metavar="N", help="Run blended tiles of this side. Default: if memory is short."),
    ] = None,
    self_ensemble: Annotated[
        bool, typer.Option("--self-ensemble", help="Average eight flips and turns.")
    ] = False,
    bfloat16: Annotated[
        bool, typer.Option("--bfloat16", help="Faster where supported; slightly less exact.")
    ] = False,
    local_pooling: Annotated[
        bool, typer.Option(help="EBokehNet pools windows like its training crops.")
    ] = True,
    source_lens: LensName = None,
    target_lens: LensName = None,
    disparity: Annotated[
        float | None, typer.Option(metavar="N", min=0, help="BETD's are about 30 to 55.")
    ] = None,
) -> None:
    """Run a network over images, under names that `evaluate` accepts."""
    from rsbench.baselines import predictor

    count = predictor.predict(
        weights,
        out,
        inputs=inputs,
        dataset=dataset,
        split=split,
        root=root,
        tile=tile,
        self_ensemble=self_ensemble,
        bfloat16=bfloat16,
        local_pooling=local_pooling,
        source_lens=source_lens,
        target_lens=target_lens,
        disparity=disparity,
        tune_allocator=True,
    )
    print(f"{count:,} predictions are in {out}")
