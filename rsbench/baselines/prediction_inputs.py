"""The images that `predict` runs on."""

from dataclasses import replace
from pathlib import Path

from rsbench.errors import InputError
from rsbench.files import StrPath, absolute
from rsbench.loaders import Sample, open_dataset
from rsbench.loaders.discovery import LISTING_NAME, top_folders
from rsbench.loaders.lenses import normalise_id, read_meta
from rsbench.loaders.locations import how_to_get
from rsbench.progress import notify
from rsbench.synth.folder_sources import find_photographs


def find_inputs(
    inputs: StrPath | None, dataset: str | None, split_name: str | None, root: StrPath | None
) -> tuple[list[Sample], list[Path]]:
    """The samples, and the folders that they come from."""
    if (inputs is None) == (dataset is None and root is None) or (inputs and split_name):
        raise InputError("Give either --inputs DIR, or --dataset NAME or --root DIR with any --split.")
    if inputs is not None:
        return _from_folder(absolute(inputs)), [absolute(inputs)]
    split = open_dataset(dataset, root, split_name or "test").split(split_name)
    if not (samples := split.having("input")):
        remedy = how_to_get(split.dataset, split.name)
        raise InputError(
            f"{split.root} holds no inputs of {split.dataset.name}'s {split.name} split. {remedy}"
        )
    if len(samples) != split.expected:
        notify(f"Partial copy: {len(samples):,} of {split.expected:,} {split.name} inputs are there.")
    return samples, top_folders(split.dataset, split.root)


def _from_folder(source: Path) -> list[Sample]:
    images = find_photographs(source)
    # In BETD's layout the targets and mattes lie beside the sources.
    sources = {name[:-4]: path for name, path in images.items() if name.lower().endswith(".src")}
    images = {name: path for name, path in images.items() if name.rpartition(".")[0] not in sources} | sources
    listed = {
        (path.parent, sample.id): sample
        for folder in {path.parent for path in images.values()}
        for path in folder.iterdir()
        if path.name.lower() == LISTING_NAME
        for sample in read_meta(path)
    }
    samples = []
    for name, path in images.items():
        known = listed.get((path.parent, normalise_id(name.rpartition("/")[2])), Sample(name))
        samples.append(replace(known, id=name, files={"input": path}))
    return samples
