"""`datasets` objects whose images are synthesised as each row is read."""

import json
from typing import Any

import datasets

from rsbench.errors import InputError
from rsbench.files import StrPath
from rsbench.loaders import LocalDataset, open_dataset
from rsbench.loaders.generated import PARAMETERS
from rsbench.synth.dataset_sources import dataset_sources
from rsbench.synth.interpolation import get_interpolator
from rsbench.synth.synthesizer import Synthesizer
from rsbench.synth.variants import Variant
from rsbench.workflows.rendered_images import COLUMNS, RenderedImage, Renderer, unrendered_cell

_STREAM_SHARDS = 16


def load_rendered(
    name: str | None,
    split: str | None,
    streaming: bool,
    root: StrPath | None,
    variant: StrPath | Variant,
    seed: int,
    epoch: int,
    interpolator: str | None,
) -> Any:
    local = open_dataset(name, root, split, "all")
    synthesizer = Synthesizer(variant, seed, get_interpolator(interpolator))
    splits, refusals = {}, []
    for one in [local.dataset.split_name(split)] if split else local.dataset.splits:
        try:
            sources = dataset_sources(local, one, synthesizer.variant, interpolator is not None)
        except InputError as error:
            refusals.append(error)
        else:
            renderer = Renderer({source.id: source for source in sources}, synthesizer, epoch)
            splits[one] = _rows(local, one, renderer, streaming)
    if not splits:
        raise refusals[0]
    if split:
        return splits.popitem()[1]
    return (datasets.IterableDatasetDict if streaming else datasets.DatasetDict)(splits)


def _rows(local: LocalDataset, split: str, renderer: Renderer, streaming: bool) -> Any:
    ids, known = list(renderer.sources), {sample.id: sample for sample in local.samples[split]}
    samples = [known.get(sample_id) or local.dataset.describe(sample_id) for sample_id in ids]
    columns = [column for column in local.dataset.columns if column is not PARAMETERS]
    parameters = [
        json.dumps(source.record(source.draw(renderer.synthesizer, renderer.epoch)))
        for source in renderer.sources.values()
    ]
    table: dict[str, list[Any]] = {"id": ids}
    features = datasets.Features(id=datasets.Value("string"))
    for name in COLUMNS:
        table[name] = list(map(unrendered_cell, ids))
        features[name] = datasets.Image(decode=False) if streaming else RenderedImage(renderer, name)
    table["parameters"], features["parameters"] = parameters, datasets.Value("string")
    for column in columns:
        table[column.name], features[column.name] = (
            list(map(column.value, samples)),
            datasets.Value(column.dtype),
        )
    rows = datasets.Dataset.from_dict(table, features, split=datasets.NamedSplit(split))
    if not streaming:
        return rows
    # A stream is read row by row, and its stock columns let it be joined with any other.
    features.update({name: datasets.Image() for name in COLUMNS})
    stream = rows.to_iterable_dataset(min(_STREAM_SHARDS, len(ids)))
    return stream.map(renderer.row, input_columns="id", features=features)
