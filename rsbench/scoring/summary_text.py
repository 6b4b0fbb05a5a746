"""A result as text for the terminal."""

from tabulate import tabulate

from rsbench.errors import bullets
from rsbench.scoring.protocols import PROTOCOLS
from rsbench.scoring.result import LOW_COVERAGE, PSNR_CAP_DB, Result

DECIMALS = {"psnr": 2, "ssim": 4, "lpips": 4}


def format_score(metric: str, value: float | None) -> str:
    return "" if value is None else f"{value:.{DECIMALS[metric]}f}"


def describe_data(result: Result) -> str:
    return f"{result.dataset} {result.split}" if result.dataset else "target folder"


def summary_text(result: Result) -> str:
    metrics = result.metrics
    rows = [
        [name, f"{means.n:,}", *(format_score(metric, getattr(means, metric)) for metric in metrics)]
        for name, means in result.summary.items()
    ]
    table = tabulate(
        rows,
        ["subset", "images", *map(str.upper, metrics)],
        disable_numparse=True,
        colalign=["left", *["right"] * (len(metrics) + 1)],
    )
    heading = (
        f"{describe_data(result)}, protocol {result.protocol} ({PROTOCOLS[result.protocol].description})"
    )
    return "\n".join([heading, "", table, "", *caveats(result), f"Signature: {result.signature}"])


def caveats(result: Result) -> list[str]:
    """What a reader must know before quoting the numbers."""
    notes = []
    if result.stand_in:
        notes.append("Stand-in data: these scores say nothing about any real dataset.")
    if not result.complete:
        notes.append(
            f"INCOMPLETE: {len(result.images):,} images scored, and the whole set has {result.expected:,}. "
            "Do not compare these means with published ones."
        )
    if capped := result.summary["all"].capped:
        notes.append(f"{capped:,} images score over {PSNR_CAP_DB:.0f} dB, and count as that in the mean.")
    narrow = [i for i in result.images if i.coverage is not None and i.coverage < LOW_COVERAGE]
    lists = {
        "Alignment failed, so the fallback (no warp) scored": [i.id for i in result.images if i.fallback],
        f"Scored on under {LOW_COVERAGE:.0%} of the picture": [f"{i.id} ({i.coverage:.0%})" for i in narrow],
        "Left out, as they fit no target": result.unmatched,
    }
    return notes + [bullets(heading, items) for heading, items in lists.items() if items]
