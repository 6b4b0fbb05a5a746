"""Writing rendered samples as a self-describing dataset, resumably."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from rsbench.errors import InputError, bullets, choose
from rsbench.files import digest_of
from rsbench.journal import Journal, JournalEntry
from rsbench.loaders.dataset import SPLIT_SPELLINGS
from rsbench.loaders.generated import (
    MANIFEST_NAME,
    SPLITS,
    Entry,
    Manifest,
    SplitRecord,
    is_generated,
    read_manifest,
    write_entries,
    write_manifest,
)
from rsbench.outputs import check_output_folder, exclusive
from rsbench.parallel import default_workers, parallel_map
from rsbench.progress import progress_bar
from rsbench.synth.contact_sheet import SHEET_NAME, write_contact_sheet


class Job(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def key(self) -> str:
        """Changes when the job's source files do."""

    def write(self, folder: Path) -> Entry: ...


class _Written(JournalEntry):
    entry: Entry


@dataclass(frozen=True)
class Output:
    """Where a `synth` command writes, and how it runs."""

    folder: Path
    split: str = "train"
    workers: int | None = None
    scheduler: str | None = None
    stand_in: bool = False


def write_dataset(
    output: Output,
    blank: Manifest,
    provenance: Mapping[str, Any],
    jobs: Iterable[Job],
    *,
    source: Path,
    total: int | None,
    bytes_per_worker: int,
    finish: Callable[[Path, Sequence[Entry]], None] | None = None,
) -> int:
    """Render the jobs that are not done yet, and return the number of samples."""
    split = choose("split", SPLIT_SPELLINGS.get(output.split.lower(), output.split), SPLITS)
    root, folder = output.folder, output.folder / split
    check_output_folder(root, MANIFEST_NAME, source)
    with exclusive(root):
        blank = (
            blank.model_copy(update={"stand_in": True, "name": "stand-in", "protocol": "rsblur"})
            if output.stand_in
            else blank
        )
        manifest = read_manifest(root) if is_generated(root) else blank
        journal = Journal(root / f".{split}-journal.jsonl", _Written)
        record = SplitRecord(provenance=dict(provenance))
        if not any(one.count for one in manifest.splits.values()) and not journal.entries:
            manifest = blank
        _check_same_run(root, split, manifest, blank, record)
        write_manifest(root, _with_split(manifest, split, manifest.splits.get(split, record)))

        written, faults = [], []
        workers = output.workers or default_workers(bytes_per_worker)
        tasks = _tasks(jobs, journal, folder)
        with (
            progress_bar("Synthesising", total) as advance,
            journal.recording() as keep,
            closing(parallel_map(_run, tasks, workers=workers, scheduler=output.scheduler)) as outcomes,
        ):
            for outcome in outcomes:
                if isinstance(outcome, InputError):
                    faults.append(str(outcome))
                else:
                    keep(outcome)
                    written.append(outcome)
                advance(1)
        if faults:
            heading = "Fix or remove these, then run the command again; the rest is kept"
            raise InputError(bullets(heading, list(dict.fromkeys(faults))))

        entries = [one.entry for one in written]
        write_entries(folder, manifest.task, entries)
        if finish:
            finish(folder, entries)
        write_contact_sheet(root / SHEET_NAME, folder, entries)
        done = {"count": len(entries), "digest": digest_of([one.key for one in written])}
        write_manifest(root, _with_split(manifest, split, record.model_copy(update=done)))
    return len(entries)


def _tasks(
    jobs: Iterable[Job], journal: Journal[_Written], folder: Path
) -> Iterator[tuple[Job, Path] | _Written]:
    for job in jobs:
        earlier = journal.entries.get(job.id)
        if (
            earlier
            and earlier.key == job.key
            and all((folder / name).is_file() for name in earlier.entry.files.values())
        ):
            yield earlier
        else:
            yield job, folder


def _run(task: tuple[Job, Path] | _Written) -> _Written | InputError:
    if isinstance(task, _Written):
        return task
    job, folder = task
    try:
        return _Written(id=job.id, key=job.key, entry=job.write(folder))
    except InputError as error:
        return InputError(str(error))


def _check_same_run(root: Path, split: str, manifest: Manifest, blank: Manifest, record: SplitRecord) -> None:
    earlier = manifest.splits.get(split, record).provenance
    changed = [
        key for key in {**earlier, **record.provenance} if earlier.get(key) != record.provenance.get(key)
    ]
    if changed or (manifest.task, manifest.stand_in) != (blank.task, blank.stand_in):
        raise InputError(
            f"{root} holds samples made with another {', '.join(changed) or 'command'}. "
            "Give --out a new folder, or delete that one."
        )


def _with_split(manifest: Manifest, split: str, record: SplitRecord) -> Manifest:
    return manifest.model_copy(update={"splits": {**manifest.splits, split: record}})
