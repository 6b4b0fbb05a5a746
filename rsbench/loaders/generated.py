"""Folders written by `rsbench synth`, which describe themselves.

rsbench-dataset.json       the manifest
<split>/samples.jsonl      one `Entry` a line, with paths relative to the split's folder
"""

import json
from pathlib import Path
from typing import Literal

from pydantic import Field, JsonValue

from rsbench.errors import InputError
from rsbench.files import natural_key
from rsbench.loaders.dataset import Dataset, Role, Sample
from rsbench.userfiles import MEGABYTE, StrictModel, read_json, read_text, validate

MANIFEST_NAME = "rsbench-dataset.json"
ENTRIES_NAME = "samples.jsonl"


class Manifest(StrictModel):
    format: Literal[1] = 1
    name: str = "synthetic"
    task: Literal["deblurring", "bokeh"] = "deblurring"
    protocol: str = "plain"
    stand_in: bool = False
    splits: dict[Literal["train", "validation", "test"], int] = Field(min_length=1)
    """The number of samples in each split, once the run has finished."""
    provenance: dict[str, JsonValue] = {}
    """The variant, seed and whatever else decides the images."""


class Entry(StrictModel):
    id: str
    files: dict[Role, str]
    scene: str | None = None
    subset: str | None = None
    meta: dict[str, JsonValue] = {}


def is_generated(folder: Path) -> bool:
    return (folder / MANIFEST_NAME).is_file()


def open_generated(folder: Path) -> tuple[Dataset, dict[str, list[Sample]]]:
    manifest = read_json(folder / MANIFEST_NAME, Manifest)
    samples: dict[str, list[Sample]] = {split: _read_entries(folder / split) for split in manifest.splits}
    dataset = Dataset(
        name=manifest.name,
        title=manifest.name,
        task=manifest.task,
        splits={str(split): count for split, count in manifest.splits.items()},
        protocol=manifest.protocol,
        subsets=tuple(sorted({s.subset for split in samples.values() for s in split if s.subset})),
        stand_in=manifest.stand_in,
    )
    return dataset, samples


def _read_entries(folder: Path) -> list[Sample]:
    path = folder / ENTRIES_NAME
    samples = {}
    for number, line in enumerate(read_text(path, 2000 * MEGABYTE).split("\n") if path.exists() else [], 1):
        if line.strip():
            try:
                entry = validate(Entry, json.loads(line), f"{path}, line {number}")
            except ValueError:
                raise InputError(f"{path}, line {number}: not JSON. Run `rsbench synth` again.") from None
            files = {role: folder / name for role, name in entry.files.items() if (folder / name).is_file()}
            samples[entry.id] = Sample(entry.id, entry.scene, entry.subset, entry.meta, files)
    return [samples[sample_id] for sample_id in sorted(samples, key=natural_key)]
