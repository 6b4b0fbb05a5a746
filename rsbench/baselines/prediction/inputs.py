"""The images that `predict` runs on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rsbench.common.files import StrPath, absolute
from rsbench.common.images.files import bits_of_files, image_headers, read_image
from rsbench.common.images.folders import find_photographs
from rsbench.common.ownership import origin_of
from rsbench.errors import InputError
from rsbench.loaders import Sample, open_dataset
from rsbench.loaders.dataset import LensDetail
from rsbench.loaders.finding.discovery import LISTING_NAME
from rsbench.loaders.lenses import normalise_id, read_meta
from rsbench.loaders.locations import usable_samples


@dataclass(frozen=True)
class Inputs:
    samples: Sequence[Sample]
    folders: Sequence[Path]
    origin: str
    pixels: int
    """Of the largest."""
    usual_size: tuple[int, int]
    bits: int | None
    lenses: LensDetail | None
    """What a bokeh dataset says of them; None for any other data."""


def find_inputs(
    inputs: StrPath | None,
    dataset: StrPath | None,
    split_name: str | None,
    root: StrPath | None,
    bits: int | None = None,
) -> Inputs:
    if (inputs is None) == (dataset is None and root is None) or (inputs and split_name):
        raise InputError("Give either `inputs=DIR`, or `dataset=NAME` or `root=DIR` with any `split`.")
    lenses = None
    if inputs is not None:
        folders = [absolute(inputs)]
        samples, origin = _from_folder(folders[0]), origin_of(folders)
    else:
        local = open_dataset(dataset, root, split_name or "test")
        split, folders, record = local.split_to_score(split_name), local.top_folders, local.dataset
        samples, origin = usable_samples(split, "inputs", "input"), origin_of(folders, split.name)
        lenses, bits = record.names_lenses if record.task == "bokeh" else None, bits or record.bits
    headers = image_headers(sample.files["input"] for sample in samples)
    bits = bits_of_files(headers, read_image, bits, "The inputs")
    sizes = sorted((header.size for header in headers.values()), key=math.prod)
    return Inputs(samples, folders, origin, math.prod(sizes[-1]), sizes[len(sizes) // 2], bits, lenses)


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
