"""`datasets` objects whose images are synthesised as each row is read."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import datasets
from PIL import Image

from rsbench.errors import InputError
from rsbench.files import StrPath
from rsbench.loaders import LocalDataset, open_dataset
from rsbench.loaders.generated import PARAMETERS
from rsbench.pixels import to_pixels
from rsbench.synth.dataset_sources import dataset_sources
from rsbench.synth.interpolation import get_interpolator
from rsbench.synth.sources import Source
from rsbench.synth.synthesizer import Synthesizer
from rsbench.synth.variants import Variant

_IMAGES = ("blur", "sharp", "mask")
_STREAM_SHARDS = 16


@dataclass(frozen=True)
class _Renderer:
    """Until it is read, each image cell holds its sample's id."""

    sources: Mapping[str, Source]
    synthesizer: Synthesizer
    epoch: int

    def __call__(self, batch: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
        wanted = [column for column in _IMAGES if column in batch]
        rows = [self._render(sample_id) for sample_id in batch[wanted[0]]] if wanted else []
        return {**batch, **{column: [row[column] for row in rows] for column in wanted}}

    def _render(self, sample_id: str) -> dict[str, Image.Image]:
        pair, _ = self.sources[sample_id].render(self.synthesizer, self.epoch)
        images = (pair.blur, pair.target, pair.mask)
        return {
            column: Image.fromarray(to_pixels(image)) for column, image in zip(_IMAGES, images, strict=True)
        }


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
            renderer = _Renderer({source.id: source for source in sources}, synthesizer, epoch)
            splits[one] = _rows(local, one, renderer, streaming)
    if not splits:
        raise refusals[0]
    if split:
        return splits.popitem()[1]
    return (datasets.IterableDatasetDict if streaming else datasets.DatasetDict)(splits)


def _rows(local: LocalDataset, split: str, renderer: _Renderer, streaming: bool) -> Any:
    ids, known = list(renderer.sources), {sample.id: sample for sample in local.samples[split]}
    samples = [known.get(sample_id) or local.dataset.describe(sample_id) for sample_id in ids]
    columns = [column for column in local.dataset.columns if column is not PARAMETERS]
    parameters = [
        json.dumps(source.record(source.draw(renderer.synthesizer, renderer.epoch)))
        for source in renderer.sources.values()
    ]
    table = {"id": ids, **dict.fromkeys(_IMAGES, ids), "parameters": parameters}
    types = dict.fromkeys(table, "string") | {column.name: column.dtype for column in columns}
    table |= {column.name: list(map(column.value, samples)) for column in columns}
    features = datasets.Features({name: datasets.Value(dtype) for name, dtype in types.items()})
    rows = datasets.Dataset.from_dict(table, features, split=datasets.NamedSplit(split))
    if not streaming:
        return rows.with_transform(renderer)
    features.update(dict.fromkeys(_IMAGES, datasets.Image()))
    stream = rows.to_iterable_dataset(min(_STREAM_SHARDS, len(ids)))
    return stream.map(renderer, batched=True, batch_size=1, features=features)
