"""Writing rendered samples as a self-describing dataset, resumably."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from rsbench.common.files import digest_of
from rsbench.common.images.files import look_alike, read_image
from rsbench.common.images.identity import picture_digests
from rsbench.common.outputs import exclusive
from rsbench.common.ownership import check_folder, check_same_settings, origin_of
from rsbench.common.parallel import parallel_map
from rsbench.common.progress import progress_bar
from rsbench.common.resources import check_memory, workers_that_fit
from rsbench.common.resuming import Made, Outputs, raise_faults
from rsbench.errors import InputError, attempt, choose
from rsbench.loaders.dataset import SPLIT_SPELLINGS, Role
from rsbench.loaders.finding.generated import (
    CARD,
    CARD_NAME,
    SPLITS,
    ListedSample,
    Manifest,
    SplitRecord,
    is_generated,
    open_generated,
    read_manifest,
    write_entries,
    write_manifest,
)
from rsbench.loaders.finding.shares import share_out
from rsbench.synth.writing.contact_sheet import SHEET_NAME, write_contact_sheet
from rsbench.synth.writing.splits import refuse_shared_pictures

MAX_SAMPLES = 1_000_000
_BYTES_PER_LISTED_SAMPLE = 6000


class Task(Protocol):
    """One sample to write."""

    @property
    def id(self) -> str: ...

    @property
    def key(self) -> str:
        """Changes when the content of its sources does."""

    @property
    def scene(self) -> str: ...

    @property
    def files(self) -> dict[Role, str]: ...

    def pictures(self) -> list[str]:
        """The `picture_digests` of what it is made from."""

    def write(self, folder: Path) -> tuple[ListedSample, list[str]]:
        """Returns its line of the listing, and its `pictures`."""


@dataclass(frozen=True)
class Plan:
    """All that one `synth` command is to write."""

    provenance: dict[str, Any]
    tasks: Callable[[], Iterable[Task]]
    reads: Sequence[Path]
    total: int | None
    bytes_per_worker: int
    finish: Callable[[Path, Sequence[ListedSample]], None] | None = None
    runs_users_code: bool = False


@dataclass(frozen=True)
class Output:
    """Where a `synth` command writes, and how it runs."""

    folder: Path
    split: str = "train"
    workers: int | None = None
    scheduler: str | None = None
    shares: Mapping[str, float] = field(default_factory=dict)
    """Of the scenes, for the splits that are held out."""
    blank: Manifest = field(default_factory=Manifest)
    """What a new folder says of itself: its name, task and protocol."""


class _Written(Made):
    entry: ListedSample | None = None
    pictures: list[str] | None = None


def write_dataset(output: Output, plan: Plan) -> dict[str, int]:
    """Render the samples that are not done yet, and return how many each split has."""
    if (plan.total or 0) > MAX_SAMPLES:
        raise InputError(
            f"That would be {plan.total:,} samples, and the limit is {MAX_SAMPLES:,}. Make fewer, or render "
            "them while training, with rsbench.CropDataset."
        )
    check_memory((plan.total or 0) * _BYTES_PER_LISTED_SAMPLE, f"Listing {plan.total} samples", "Make fewer.")
    workers = output.workers
    if not output.scheduler:
        workers = workers_that_fit(workers, plan.bytes_per_worker, "The largest image", "Shrink or crop it.")
    check_folder(output.folder, is_generated(output.folder), plan.reads)
    CARD.check(output.folder / CARD_NAME)
    with exclusive(output.folder):
        run = _Run(replace(output, workers=workers), plan)
        run.check()
        return {split: run.write(split) for split in run.splits}


class _Run:
    def __init__(self, output: Output, plan: Plan) -> None:
        self._output, self._plan, self._root, origin = output, plan, output.folder, origin_of(plan.reads)
        self._main = choose("split", SPLIT_SPELLINGS.get(output.split.lower(), output.split), SPLITS)
        self.splits = [*output.shares, self._main]
        self._journals = {
            split: Outputs(self._root / f".{split}-journal.jsonl", _Written, origin) for split in SPLITS
        }
        self._manifest = self._manifest_to_continue()
        self._record = SplitRecord(
            provenance=plan.provenance | ({"held_out": dict(output.shares)} if output.shares else {})
        )
        self._places: dict[str, str] = {}
        self._totals: Mapping[str, int | None] = {self._main: plan.total}
        if output.shares:
            sizes = Counter(task.scene for task in plan.tasks())
            earlier = {e.scene or e.id: split for split in self.splits for e in self._listed(split)}
            self._places = share_out(sizes, self._main, output.shares, plan.provenance["seed"], earlier)
            self._totals = {
                s: sum(n for scene, n in sizes.items() if self._places[scene] == s) for s in self.splits
            }

    def check(self) -> None:
        for split in self.splits:
            if self._is_started(split):
                earlier = self._manifest.splits.get(split, self._record).provenance
                check_same_settings(self._root, "samples made", earlier, self._record.provenance)
            self._check_kept(split)
        others = [split for split in SPLITS if split not in self.splits and self._is_started(split)]
        if others or self._output.shares:
            stored = {split: self._stored_pictures(split) for split in others}
            refuse_shared_pictures(stored, {split: self._new_pictures(split) for split in self.splits})

    def write(self, split: str) -> int:
        folder, journal, outcomes = self._root / split, self._journals[split], []
        self._note(
            split,
            self._manifest.splits[split]
            if self._is_started(split) and split in self._manifest.splits
            else self._record,
        )
        jobs = (journal.claim(task.id, task.key, _paths(folder, task)) or task for task in self._tasks(split))
        render, options = partial(attempt, partial(_render, folder)), self._output
        with (
            progress_bar(f"Synthesising {split}", self._totals[split]) as advance,
            journal.recording(),
            closing(parallel_map(render, jobs, workers=options.workers, scheduler=options.scheduler)) as made,
        ):
            for outcome in made:
                if isinstance(outcome, _Written):
                    journal.finish(outcome)
                outcomes.append(outcome)
                advance(1)
        raise_faults(outcomes)
        written = [one for one in outcomes if isinstance(one, _Written)]
        if not (entries := [one.entry for one in written if one.entry]):
            raise InputError(f"No scene is left for the {split} split. Give `out` a new folder.")
        write_entries(folder, self._manifest.task, entries)
        if self._plan.finish:
            self._plan.finish(folder, entries)
        write_contact_sheet(self._root / SHEET_NAME, folder, entries)
        done = {"count": len(entries), "digest": digest_of([one.key for one in written])}
        self._note(split, self._record.model_copy(update=done))
        return len(entries)

    def _tasks(self, split: str) -> Iterator[Task]:
        return (task for task in self._plan.tasks() if self._places.get(task.scene, self._main) == split)

    def _listed(self, split: str) -> list[ListedSample]:
        return [made.entry for made in self._journals[split].entries.values() if made.entry]

    def _is_started(self, split: str) -> bool:
        record = self._manifest.splits.get(split)
        return bool(self._listed(split) or (record and record.count))

    def _note(self, split: str, record: SplitRecord) -> None:
        self._manifest = self._manifest.model_copy(
            update={"splits": {**self._manifest.splits, split: record}}
        )
        write_manifest(self._root, self._manifest)

    def _manifest_to_continue(self) -> Manifest:
        """The folder's own, unless no sample was ever made there."""
        blank = self._output.blank
        self._manifest = read_manifest(self._root) if is_generated(self._root) else blank
        if not any(map(self._is_started, SPLITS)):
            return blank
        earlier, current = ({"command": (one.task, one.stand_in)} for one in (self._manifest, blank))
        check_same_settings(self._root, "samples made", earlier, current)
        return self._manifest

    def _check_kept(self, split: str) -> None:
        journal, folder = self._journals[split], self._root / split
        journal.check_same_inputs(lambda: {task.id: task.key for task in self._tasks(split)})
        tasks = self._tasks(split) if self._plan.runs_users_code and journal.entries else ()
        if task := next((one for one in tasks if journal.kept(one.id, one.key, _paths(folder, one))), None):
            with TemporaryDirectory() as scratch:
                task.write(again := Path(scratch, split))
                images = (read_image(place / task.files["input"]) for place in (again, folder))
                journal.check_still_made(task.id, look_alike(*images))

    def _stored_pictures(self, split: str) -> dict[str, list[str]]:
        """Where the journal does not say what a sample was made from, its target shows it."""
        known = {
            key: made.pictures
            for key, made in self._journals[split].entries.items()
            if made.pictures is not None
        }
        record = self._manifest.splits.get(split)
        listed = open_generated(self._root)[1][split] if record and record.count else []
        others = {s.id: s.files["target"] for s in listed if s.id not in known and "target" in s.files}
        digests = parallel_map(lambda path: picture_digests([read_image(path)]), others.values())
        return known | dict(zip(others, digests, strict=True))

    def _new_pictures(self, split: str) -> dict[str, list[str]]:
        def pictures(task: Task) -> tuple[str, list[str]]:
            earlier = self._journals[split].entries.get(task.id)
            if earlier and earlier.pictures is not None and earlier.key == task.key:
                return task.id, earlier.pictures
            # Writing names the files that do not decode.
            found = attempt(lambda task: task.pictures(), task)
            return task.id, [] if isinstance(found, InputError) else found

        return dict(parallel_map(pictures, self._tasks(split), workers=self._output.workers))


def _paths(folder: Path, task: Task) -> list[Path]:
    return [folder / name for name in task.files.values()]


def _render(folder: Path, task: Task | _Written) -> _Written:
    if isinstance(task, _Written):
        return task
    # Taken first, so that an edit during the work shows next time.
    key = task.key
    entry, pictures = task.write(folder)
    return _Written(id=task.id, key=key, entry=entry, pictures=pictures)
