"""The line that places a new result among the published scores."""

from rsbench.leaderboard.boards import make_boards
from rsbench.leaderboard.entries import entry_of, published_entries
from rsbench.scoring.result import Result


def placing(result: Result) -> str | None:
    """Where a whole official split's result would stand among the published scores."""
    rivals = [e for e in published_entries() if (e.dataset, e.split) == (result.dataset, result.split)]
    if not result.complete or not rivals:
        return None
    ours = entry_of(result, "this result")
    (board,) = make_boards([*rivals, ours], {})
    ranked = [row for row in board.rows if row.rank]
    index = next((index for index, row in enumerate(ranked) if row.entry is ours), None)
    if index is None or len(ranked) == 1:
        return "Not ranked: the published scores do not share this protocol and its PSNR."

    def neighbour(word: str, other: int) -> list[str]:
        if not 0 <= other < len(ranked):
            return []
        entry = ranked[other].entry
        return [
            f"{word} {entry.method.name} on {entry.method.training_data} ({entry.texts['all', 'psnr']} dB)"
        ]

    neighbours = " and ".join(neighbour("behind", index - 1) + neighbour("ahead of", index + 1))
    return f"It would rank {ranked[index].rank} of {len(ranked)} among the reported scores, {neighbours}."
