"""`rsbench table`: methods as rows, and a group of columns for each test set."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rsbench.common.files import StrPath, absolute
from rsbench.errors import InputError, choose
from rsbench.leaderboard.boards.entries import PRESUMED_TRAINING, Entry, measured_entries, training_name
from rsbench.leaderboard.boards.quoted import PRESUMED_PROTOCOL, published_entries, users_entries
from rsbench.leaderboard.boards.ranking import make_boards
from rsbench.leaderboard.boards.result_files import load_results
from rsbench.leaderboard.layout import COUNTED, ScoreRow, lay_out, macs_cell, size_cell, training_heading
from rsbench.leaderboard.paper.lines import Line, Score, lines_of
from rsbench.leaderboard.tables import BOLD_NOTE, Cell, Column, Table
from rsbench.loaders import DATASETS
from rsbench.loaders.dataset import UNSPLIT, is_inner_folder
from rsbench.scoring.result import Result
from rsbench.scoring.summaries import STAND_IN_NOTE

EACH = "each"
"""For `--trained-on`: every score is of a model trained on that test set's own training split."""
_EACH_TITLE = "each dataset's own training set"
_MARKS = {
    "†": "Quoted from published work",
    "‡": "Not comparable with the others",
    "§": "Training data presumed, as none is stated",
    **COUNTED,
}
_COSTS = [Column(label, numeric=True, optional=True) for label in ("Params (M)", "MACs (G)", "Time (s)")]


def results_table(
    paths: Sequence[StrPath],
    datasets: Sequence[str] = (),
    methods: Sequence[str] | None = None,
    rows: StrPath | None = None,
    trained_on: str | None = None,
    matrix: bool = False,
) -> Table:
    """`methods` are the quoted ones to show: all by default."""
    loaded = load_results(paths)
    measured = list(map(_with_data_name, measured_entries(loaded), (one.result for one in loaded)))
    known = list(dict.fromkeys([*(str(entry.dataset) for entry in measured), *DATASETS]))
    given = users_entries(absolute(rows), known) if rows else []
    names = [choose("dataset", name, known) for name in datasets]
    names = list(dict.fromkeys(names or (str(entry.dataset) for entry in measured or given)))
    if not names:
        raise InputError("Give result files, or name test sets, as in `datasets='gopro,hide'`.")
    published = [entry for entry in published_entries() if entry.dataset in names]
    own = [entry for entry in (*measured, *given) if entry.dataset in names]

    wanted = training_name(trained_on) if trained_on else _usual_training(own, published, names)
    own = [entry if entry.training or matrix else _trained(entry, wanted, not trained_on) for entry in own]
    remarks = []
    if unstated := [entry.label for entry in own if PRESUMED_TRAINING in entry.presumptions]:
        remarks.append(
            f"Taken to be trained on {_title(wanted)}: {_listed(unstated)}. Say which with --trained-on."
        )
    scores = _scores(own, published, names)
    if methods is not None:
        everyone = {entry.method.name: None for entry in (*own, *published_entries())}
        methods = [choose("method", name, everyone) for name in methods]
        named = {*methods, *(entry.method.name for entry in own)}
        scores = [s for s in scores if s.entry.method.name in (methods if s.entry.source_url else named)]
    if matrix:
        sections = _by_method(scores, methods is not None)
    else:
        sections = _by_training(scores, [wanted, *(e.training for e in own if not _has_training(e, wanted))])
    if absent := {*(methods or ())} - {s.entry.method.name for s in _all(sections)}:
        raise InputError(
            f"No score of {_listed(sorted(absent))} trained on {_title(wanted)} is known for these "
            "datasets. Leave it out of `methods`, or give its figures with `rows`."
        )
    if not sections:
        others = _listed(entry.training for entry in published if entry.training)
        raise InputError(
            f"No such scores are known for {_listed(names)}. Give result files"
            + (f", or `trained_on` one of: {others}." if others else " or `rows`.")
        )
    return _layout(sections, list(dict.fromkeys(s.data for s in scores)), methods or (), matrix, remarks)


def _with_data_name(entry: Entry, result: Result) -> Entry:
    """A folder of targets goes by its name, and never passes for a published dataset."""
    folder = Path(result.sources.targets or "")
    while is_inner_folder(folder.name):
        folder = folder.parent
    # A home folder's name is a person's, and not a dataset's.
    label = "Images" if folder.parent.name in ("home", "Users") or not folder.name else folder.name
    return replace(entry, dataset=entry.dataset or (f"own-{label}" if label in DATASETS else label))


def _has_training(entry: Entry, training: str) -> bool:
    return entry.training == (training_name(str(entry.dataset)) if training == EACH else training)


def _trained(entry: Entry, training: str, is_presumed: bool) -> Entry:
    entry = entry.trained_on(entry.dataset if training == EACH else training)
    return replace(entry, presumptions=[PRESUMED_TRAINING]) if training and is_presumed else entry


def _title(training: str) -> str:
    return _EACH_TITLE if training == EACH else training


def _usual_training(own: Sequence[Entry], published: Sequence[Entry], names: Sequence[str]) -> str:
    """What the user's rows say; else what fills the most test sets, and then the most cells."""
    if stated := [entry for entry in own if entry.training]:
        is_each = len({e.training for e in stated}) > 1 and all(_has_training(e, EACH) for e in stated)
        return EACH if is_each else stated[0].training

    def reach(training: str) -> tuple[int, bool, int]:
        found = Counter(entry.dataset for entry in published if entry.training == training)
        return len(found), len(names) == 1 and training == training_name(names[0]), found.total()

    return max(dict.fromkeys(entry.training for entry in published), key=reach, default="")


def _scores(own: Sequence[Entry], published: Sequence[Entry], names: Sequence[str]) -> list[Score]:
    """In the order of the test sets. A user's quoted row replaces ours, and joins the results on its data."""
    measured = {entry.dataset: entry for entry in own[::-1] if entry.status != "reported"}
    replaced = {(e.method.name, e.dataset, e.training) for e in own if e.status == "reported"}
    entries = [e for e in published if (e.method.name, e.dataset, e.training) not in replaced]
    for entry in own:
        if entry.status == "reported" and entry.dataset in DATASETS:
            entry = replace(entry, protocol=DATASETS[entry.dataset].protocol)
        elif entry.status == "reported":
            like = measured[entry.dataset]
            entry = replace(
                entry, protocol=like.protocol, split=like.split, targets_digest=like.targets_digest
            )
        entries.append(entry)
    boards = sorted(make_boards(entries, {}), key=lambda board: names.index(str(board.dataset)))
    scores, seen = [], Counter[str]()
    for board in boards:
        title = (
            board.data_title
            if board.split in ("test", UNSPLIT, None)
            else f"{board.data_title} {board.split}"
        )
        seen[title] += 1
        scores += [Score(f"{title} ({seen[title]})" if seen[title] > 1 else title, row) for row in board.rows]
    return scores


def _by_training(scores: Sequence[Score], trainings: Iterable[str]) -> dict[str, list[Line]]:
    sections = {}
    for training in dict.fromkeys(trainings):
        chosen = [score for score in scores if _has_training(score.entry, training)]
        scores = [score for score in scores if not _has_training(score.entry, training)]
        if lines := lines_of(chosen, any_weights=training == EACH):
            sections[training_heading(_title(training)) if training else ""] = lines
    return sections


def _by_method(scores: Sequence[Score], were_named: bool) -> dict[str, list[Line]]:
    """Those that were measured or named; failing that, all that were trained in several ways."""
    methods: dict[str, list[Score]] = {}
    for score in scores:
        methods.setdefault(score.entry.method.name, []).append(score)
    own = {score.entry.method.name for score in scores if not score.entry.source_url}
    sections = {name: lines_of(found, by_training=True) for name, found in methods.items()}
    return {
        name: lines
        for name, lines in sections.items()
        if were_named or (name in own if own else len(lines) > 1)
    }


def _all(sections: Mapping[str, Sequence[Line]]) -> list[Score]:
    return [score for lines in sections.values() for line in lines for score in line.values()]


def _layout(
    sections: Mapping[str, Sequence[Line]],
    order: Sequence[str],
    methods: Sequence[str],
    matrix: bool,
    remarks: list[str],
) -> Table:
    scores = _all(sections)

    def place(line: Line) -> tuple[object, ...]:
        """As papers have it: the best last, by the first test set that a method has."""
        name, first = next(iter(line.values())).entry.method.name, next(iter(line))
        if matrix:
            return ()
        return (
            methods.index(name) if name in methods else len(methods),
            -order.index(first),
            line[first].entry.psnr or 0,
        )

    def laid(line: Line) -> ScoreRow:
        first = next(iter(line.values()))
        entry, marks = first.entry, {"†": first.is_quoted, "§": any(map(_is_presumed, line.values()))}
        mark = "".join(sign for sign, applies in marks.items() if applies)
        name = Cell(_label(line), link=entry.method.paper or entry.method.code, mark=mark, cite=entry.cite)
        entries = {d: s.entry for d, s in line.items()}
        outside = [d for d, s in line.items() if not _counts(s)]
        return ScoreRow(
            [name, Cell(entry.training or "unstated")] if matrix else [name],
            entries,
            _cost_cells(entry),
            outside,
        )

    table = lay_out(
        [
            (
                None if len(sections) == 1 else "" if matrix else heading,
                list(map(laid, sorted(lines, key=place))),
            )
            for heading, lines in sections.items()
        ],
        [Column("Method"), Column("Trained on")] if matrix else [Column("Method")],
        order,
        lambda data, present: {key: data for key in present if key[0] == "all"},
        () if matrix else _COSTS,
        places=2,
        outside_mark="‡",
    )
    test_sets = _listed(column.group for column in table.columns if column.group)
    title = "Training sets against test sets" if matrix else f"Results on {test_sets}"
    notes = _stand_in_notes(scores)
    if not matrix and len(sections) == 1 and (only := next(iter(sections))):
        training = only[0].lower() + only[1:]
        if not any(map(_is_presumed, scores)):
            title += f", {training}"
        else:
            notes.append(f"Rows without § were {training}.")
    firsts = [next(iter(line.values())).entry for lines in sections.values() for line in lines]
    if any(cell.best for row in table.rows for cell in row):
        notes.append(BOLD_NOTE)
    notes += [] if matrix else _cost_notes(firsts)
    return replace(table, title=title, notes=notes, remarks=[*remarks, *_remarks(scores)], marks=_MARKS)


def _label(line: Line) -> str:
    """Memory may have forced tiles on only some of the test sets."""
    return max((score.entry.label for score in line.values()), key=len)


def _is_presumed(score: Score) -> bool:
    return PRESUMED_TRAINING in score.entry.presumptions


def _counts(score: Score) -> bool:
    """Whether it may be called best. Unlike a rank, that needs no PSNR."""
    return all(obstacle == "no PSNR" for obstacle in score.row.obstacles)


def _cost_cells(entry: Entry) -> list[Cell]:
    seconds = entry.cost.seconds if entry.cost else None
    return [size_cell(entry), macs_cell(entry.gmacs_256), Cell("" if seconds is None else f"{seconds:.3f}")]


def _stand_in_notes(scores: Sequence[Score]) -> list[str]:
    """Beside real test sets, it names those that are not."""
    made_up = dict.fromkeys(score.data for score in scores if score.entry.stand_in)
    if made_up.keys() == {score.data for score in scores}:
        return [STAND_IN_NOTE]
    return [f"{data}: {STAND_IN_NOTE}" for data in made_up]


def _cost_notes(firsts: Sequence[Entry]) -> list[str]:
    notes = ["MACs are for a 256x256 image."] if any(entry.gmacs_256 for entry in firsts) else []
    timed: dict[str, list[str]] = {}
    for entry in firsts:
        if entry.cost and entry.cost.seconds is not None:
            timed.setdefault(f"a {entry.cost.timed_size} image on {entry.cost.device}", []).append(
                entry.label
            )
    return notes + [
        f"Time of {_listed(names)} is for {how}." if len(timed) > 1 else f"Time is for {how}."
        for how, names in timed.items()
    ]


def _remarks(scores: Sequence[Score]) -> list[str]:
    remarks = [
        f"{score.entry.label} on {score.data}: {'; '.join(score.row.obstacles)}."
        for score in scores
        if not _counts(score)
    ]
    presumed: dict[str, list[str]] = {}
    for score in scores:
        for presumption in score.entry.presumptions:
            presumed.setdefault(presumption, []).append(score.entry.label)
    presumed.pop(PRESUMED_TRAINING, None)
    if presumed.pop(PRESUMED_PROTOCOL, None):
        remarks.append("Where a source does not name its scorer, the dataset's protocol is presumed.")
    remarks += [f"{_listed(names)}: {presumption}." for presumption, names in presumed.items()]
    remarks += dict.fromkeys(
        f"{s.entry.label}: {note}" for s in scores if s.entry.cost for note in s.entry.cost.notes
    )
    sources = _listed(score.entry.source.partition(", ")[0] for score in scores if score.entry.source)
    return [*remarks, f"Sources: {sources}."] if sources else remarks


def _listed(names: Iterable[str]) -> str:
    *most, last = list(dict.fromkeys(names)) or [""]
    return f"{', '.join(most)} and {last}" if most else last
