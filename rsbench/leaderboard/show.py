"""`leaderboard show`."""

from collections.abc import Sequence
from pathlib import Path

from rsbench.errors import InputError
from rsbench.leaderboard.board_tables import board_table
from rsbench.leaderboard.boards import Board, make_boards
from rsbench.leaderboard.entries import entry_of, load_named, published_entries
from rsbench.leaderboard.paper_tables import paper_table
from rsbench.leaderboard.submissions import DEFAULT_FOLDER, read_pins, submitted_entries
from rsbench.leaderboard.tables import render
from rsbench.loaders import DATASETS, get_dataset


def show(
    words: Sequence[str], format_name: str = "text", table: str | None = None, folder: Path = DEFAULT_FOLDER
) -> str:
    """`words` are dataset names and result files. Without a name: the results' datasets, or else all."""
    if table:
        if words:
            raise InputError("--table lays out a paper's table as it is. Leave out the dataset and results.")
        return render([paper_table(table)], format_name)
    files = [word for word in words if word.lower().endswith(".json") or Path(word).is_file()]
    names = {get_dataset(word).name for word in words if word not in files}
    own = [entry_of(result, name) for name, result in load_named(files).items()]
    if strays := [entry for entry in own if names and entry.dataset not in names]:
        raise InputError(
            f"{strays[0].method.name} was scored on {strays[0].dataset or 'a folder'}, not on "
            f"{' or '.join(sorted(names))}. Leave the dataset's name out to see it."
        )
    wanted = {*names, *(entry.dataset for entry in own)} or DATASETS.keys()
    entries = [
        entry for entry in (*published_entries(), *submitted_entries(folder), *own) if entry.dataset in wanted
    ]
    if not entries:
        return f"No scores are known for {', '.join(sorted(names))}. Give result files after the name."
    return render([board_table(board) for board in make_boards(entries, read_pins(folder))], format_name)


def all_boards(folder: Path) -> list[Board]:
    return make_boards([*published_entries(), *submitted_entries(folder)], read_pins(folder))
