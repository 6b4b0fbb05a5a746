"""`leaderboard show` and `build`: the boards as text, as Markdown, and as a static site."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rsbench.common.ownership import Sealed
from rsbench.errors import InputError
from rsbench.leaderboard.boards.board_tables import board_table
from rsbench.leaderboard.boards.entries import measured_entries
from rsbench.leaderboard.boards.paper_tables import paper_table
from rsbench.leaderboard.boards.quoted import published_entries
from rsbench.leaderboard.boards.ranking import Board, make_boards, within_budget
from rsbench.leaderboard.boards.result_files import asides, load_results
from rsbench.leaderboard.pages import PAGE_NAME, write_page
from rsbench.leaderboard.plots import dot_plot
from rsbench.leaderboard.submissions.checks import LIMITS
from rsbench.leaderboard.submissions.folder import DEFAULT_FOLDER, read_pins, submitted_entries
from rsbench.leaderboard.tables import Table, render
from rsbench.loaders import DATASETS, get_dataset

_BUILT = Sealed("leaderboard build")
_LEGEND = {
    "PSNR": "in decibels (dB); higher is better. It ranks the rows that had the same training data.",
    "SSIM and LPIPS": "without a unit. Higher SSIM is better, up to 1, and lower LPIPS, down to 0.",
    "Bold": "the best of its column, among the ranked rows with the same training data.",
    "Reported": "quoted from the source that it links to. rsbench has not measured it.",
    "Submitted": "scored with rsbench by whoever sent it in, and checked for consistency.",
    "Protocol": "the exact way of scoring, such as whether images are aligned first.",
    "Params and MACs": "millions of parameters, and billions of multiply-accumulate operations.",
}


def show(
    words: Sequence[str],
    format_name: str = "text",
    table: str | None = None,
    folder: Path = DEFAULT_FOLDER,
    efficient: bool = False,
) -> str:
    """`words` are dataset names and result files. Without a name: the results' datasets, or else all."""
    if table:
        if words:
            raise InputError("`table` lays out a paper's table as it is. Leave out the dataset and results.")
        return render([paper_table(table)], format_name)
    files = [word for word in words if word.lower().endswith(".json") or Path(word).is_file()]
    names = [get_dataset(word).name for word in words if word not in files]
    own = measured_entries(loaded := load_results(files))
    labels = (
        ((entry.label, entry.dataset, entry.split, entry.training), one.file)
        for entry, one in zip(own, loaded, strict=True)
    )
    own = [replace(entry, aside=aside) for entry, aside in zip(own, asides(labels), strict=True)]
    if strays := [entry for entry in own if names and entry.dataset not in names]:
        raise InputError(
            f"{strays[0].method.name} was scored on {strays[0].dataset or 'a folder'}, not on "
            f"{' or '.join(sorted(names))}. Leave the dataset's name out to see it."
        )
    names = names or ([] if own else _with_test_split())
    wanted, pins = {*names, *(entry.dataset for entry in own)}, read_pins(folder)
    entries = [e for e in (*published_entries(), *submitted_entries(folder), *own) if e.dataset in wanted]
    boards = make_boards(entries, pins, names)
    if efficient and not (boards := [view for board in boards if (view := within_budget(board, pins))]):
        raise InputError("Only RSBlur has limits for `efficient`. Name rsblur, or leave the option out.")
    return render(list(map(board_table, boards)), format_name)


def _with_test_split() -> list[str]:
    return [name for name, record in DATASETS.items() if "test" in record.splits and not record.part_of]


def all_boards(folder: Path) -> list[Board]:
    pins = read_pins(folder)
    boards = make_boards([*published_entries(), *submitted_entries(folder)], pins, _with_test_split())
    return [view for board in boards for view in (board, within_budget(board, pins)) if view]


def build(folder: Path) -> tuple[Path, Path]:
    """Check every submission, then write `README.md` and `site/index.html`."""
    readme, page = folder / "README.md", folder / "site" / PAGE_NAME
    _BUILT.check(readme)
    _BUILT.check(page)
    boards = all_boards(folder)
    tables = list(map(board_table, boards))
    _BUILT.write(readme, readme_text(tables))
    sections = list(zip(map(_anchor, boards), boards, tables, map(dot_plot, boards), strict=True))
    write_page(_BUILT, page, "site.html", sections=sections, legend=_LEGEND, limits=LIMITS)
    return readme, page


def _anchor(board: Board) -> str:
    anchor = str(board.dataset) if board.split == "test" else f"{board.dataset}-{board.split}"
    return f"{anchor}-efficient" if board.view else anchor


def readme_text(tables: Sequence[Table]) -> str:
    legend = "\n".join(f"- **{term}:** {meaning}" for term, meaning in _LEGEND.items())
    introduction = f"To add a method, see [the manual](../docs/leaderboard.md#submitting).\n\n{legend}"
    return f"# Leaderboards\n\n{introduction}\n\n{render(tables, 'markdown')}\n"
