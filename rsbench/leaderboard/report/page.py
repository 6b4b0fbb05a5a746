"""`rsbench report`: one page that shows where a method wins and fails."""

from collections.abc import Sequence
from pathlib import Path

from rsbench.common.files import StrPath, absolute
from rsbench.common.ownership import Sealed
from rsbench.common.progress import notify
from rsbench.errors import InputError
from rsbench.leaderboard.boards.result_files import load_named
from rsbench.leaderboard.pages import PAGE_NAME, write_page
from rsbench.leaderboard.plots import histogram
from rsbench.leaderboard.report.comparison import (
    check_comparable,
    comparison_tables,
    named_caveats,
    shared_metrics,
)
from rsbench.leaderboard.report.gallery import ERROR_SCALE_LEVELS, Gallery
from rsbench.leaderboard.report.runs import Pictures
from rsbench.leaderboard.report.slices import capped_scores, slice_tables, summary_table
from rsbench.scoring.predictions.stored import closing_archives
from rsbench.scoring.summaries import describe_data

_PAGE = Sealed("report")


def write_report(
    paths: Sequence[StrPath], out: StrPath, preds: Sequence[StrPath] = (), root: StrPath | None = None
) -> Path:
    """`preds` and `root` say where the images are, if no longer where the results remember them."""
    results, page = load_named(paths), absolute(out) / PAGE_NAME
    _PAGE.check(page)
    check_comparable(results)
    first = next(iter(results.values()))
    metrics = shared_metrics(*results.values())
    labels = {name: f"{m.label} ({m.unit})" if m.unit else m.label for name, m in metrics.items()}
    sections, absence = {}, None
    try:
        with closing_archives():
            sections = Gallery(Pictures(results, preds, root)).sections()
    except InputError as error:
        if preds or root:
            raise
        absence = (
            "There are no pictures: the scored images were not found as they were. Pass --preds and --root."
        )
        notify(f"{error}\n{absence}")
    write_page(
        _PAGE,
        page,
        "report.html",
        title=f"{describe_data(first)}: {' and '.join(results)}",
        protocol=first.protocol,
        signatures=list(dict.fromkeys(result.signature for result in results.values())),
        warnings=named_caveats(results),
        summary=summary_table(results),
        comparisons=comparison_tables(results) if len(results) > 1 else [],
        distributions={
            labels[metric]: histogram(
                labels[metric], {name: capped_scores(r, metric) for name, r in results.items()}
            )
            for metric in metrics
        },
        slices=slice_tables(results, metrics),
        sections=sections,
        absence=absence,
        error_scale=ERROR_SCALE_LEVELS,
    )
    return page
