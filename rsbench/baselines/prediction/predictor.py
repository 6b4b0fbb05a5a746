"""`rsbench predict`: run weights over a folder or a dataset's split, and record how."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import torch
import xxhash
from torch import Tensor, nn

from rsbench.baselines.hardware import best_device, keep_freed_memory, timed
from rsbench.baselines.networks.base import Network
from rsbench.baselines.networks.conditioning import Lenses, lenses_for
from rsbench.baselines.networks.foreign import ForeignNetwork
from rsbench.baselines.networks.wrapped import Wrapped
from rsbench.baselines.prediction.inference import Restorer
from rsbench.baselines.prediction.inputs import Inputs, find_inputs
from rsbench.baselines.ranks import Ranks
from rsbench.baselines.training.recipe import hide_paths
from rsbench.baselines.weights.loading import Model, load_model
from rsbench.common.files import StrPath, absolute, digest_of, fingerprint
from rsbench.common.images.files import look_alike, read_image, write_image
from rsbench.common.images.levels import FULL_PEAK, Pixels
from rsbench.common.images.tensors import to_pixels, to_tensor, to_unit, upload
from rsbench.common.journal import Journal
from rsbench.common.outputs import exclusive, write_atomic
from rsbench.common.ownership import (
    Made,
    check_folder,
    check_same_inputs,
    check_same_settings,
    check_unclaimed,
)
from rsbench.common.parallel import parallel_map
from rsbench.common.progress import progress_bar
from rsbench.common.resources import check_memory, default_workers
from rsbench.common.user_code import source_digest
from rsbench.common.userfiles import read_json
from rsbench.errors import InputError, attempt, bullets
from rsbench.loaders.prediction_settings import SETTINGS_NAME, PredictionSettings

_JOURNAL_NAME = ".journal.jsonl"
_FORCED_TILES = "forced_tiles"
_BYTES_PER_PIXEL = 60


class _Predicted(Made):
    tile: int | None = None


@dataclass(frozen=True)
class _Input:
    id: str
    path: Path
    lenses: Lenses
    key: str

    @property
    def name(self) -> str:
        return f"{self.id}.png"


def predict(
    weights: StrPath | nn.Module,
    out: StrPath,
    *,
    model: str | None = None,
    network: Mapping[str, Any] | None = None,
    inputs: StrPath | None = None,
    dataset: StrPath | None = None,
    split: str | None = None,
    root: StrPath | None = None,
    tile: int | None = None,
    self_ensemble: bool = False,
    bfloat16: bool = False,
    local_pooling: bool = True,
    source_lens: str | None = None,
    target_lens: str | None = None,
    disparity: float | None = None,
    bits: int | None = None,
    tune_allocator: bool = False,
    ranks: Ranks | None = None,
) -> int:
    """Write `<id>.png` for each input into `out`, skipping those already there; return their number.

    `weights` may be a module that is ready to run, where it is. `model` and `network` are as for
    `load_model`.
    """
    found, ranks = find_inputs(inputs, dataset, split, root, bits), ranks or Ranks(best_device())
    check_folder(folder := absolute(out), (folder / SETTINGS_NAME).exists(), found.folders)
    if isinstance(weights, nn.Module):
        wrapped = weights if isinstance(weights, Network) else Wrapped(weights)
        loaded = Model(type(weights).__name__, wrapped)
        ranks = replace(ranks, device=next(chain(weights.parameters(), [torch.empty(0)])).device)
    else:
        loaded = load_model(weights, model, network, local_pooling=local_pooling, lenses=found.has_lenses)
        loaded.network.place(ranks.device)
    if tune_allocator:
        keep_freed_memory(found.pixels * loaded.network.bytes_per_pixel)
    flags = {"source_lens": source_lens, "target_lens": target_lens, "disparity": disparity}
    restorer = Restorer(loaded.network, tile, self_ensemble, bfloat16)
    Predictor(loaded, restorer, found, folder, ranks, {k: v for k, v in flags.items() if v is not None}).run()
    return len(found.samples)


class Predictor:
    """Files are read, saved and handed on by other threads while the network runs."""

    def __init__(
        self,
        model: Model,
        restorer: Restorer,
        inputs: Inputs,
        folder: Path,
        ranks: Ranks,
        lens_flags: Mapping[str, Any],
    ) -> None:
        if lens_flags and not model.network.needs_lenses:
            raise InputError(
                f"{model.name} takes no lenses. Leave out --source-lens, --target-lens and --disparity."
            )
        check_memory(inputs.pixels * _BYTES_PER_PIXEL, "The largest image", "Shrink or crop it.")
        self._restorer, self._inputs, self._folder, self._ranks = restorer, inputs, folder, ranks
        self._items = {}
        self.passes: list[tuple[float, tuple[int, int]]] = []
        """The seconds and the size of each image that this rank restored."""
        for sample in inputs.samples:
            path, lenses = sample.files["input"], lenses_for(model.network, sample, lens_flags)
            self._items[sample.id] = _Input(sample.id, path, lenses, digest_of(fingerprint(path), lenses))
        model.network.get_ready(ranks.device)
        self._settings = _describe(model) | {
            "tile": restorer.tile,
            "self_ensemble": restorer.self_ensemble,
            "precision": "bfloat16" if restorer.bfloat16 else "float32",
            **lens_flags,
            **({"bits": inputs.bits} if inputs.bits else {}),
        }

    def run(self, then: Callable[[str], Any] = lambda sample_id: None) -> list[Any]:
        """Returns what `then` gave on every rank.

        It is called with each id whose prediction has been saved.
        """
        ranks = self._ranks
        with ExitStack() as stack:
            if ranks.is_first:
                stack.enter_context(exclusive(self._folder))
            missing = ranks.gather(self._claim() if ranks.is_first else None)[0]
            own = [self._items[key] for key in missing[ranks.own :: ranks.count]]
            # Each rank keeps a journal of its own, since appending from two machines can garble a file.
            journal = Journal(self._folder / f".journal-{ranks.own}.jsonl", _Predicted)
            done = len(self._items) - len(missing)
            with progress_bar("Predicting", done + len(own), done=done, show=ranks.is_first) as advance:
                outcomes = self._predict(own, journal, then, advance)
            outcomes = [outcome for part in ranks.gather(outcomes) for outcome in part]
            if ranks.is_first:
                self._write_settings(self._merged_journal())
        if faults := [str(outcome) for outcome in outcomes if isinstance(outcome, InputError)]:
            raise InputError(bullets("Fix these, then run the command again; the rest is kept", faults))
        return outcomes

    def _claim(self) -> list[str]:
        """The ids still to do, once it is sure that the folder is this job's."""
        journal, origin = self._merged_journal(), self._inputs.origin
        if any(entry.key for entry in journal.entries.values()):
            earlier = read_json(self._folder / SETTINGS_NAME, PredictionSettings).settings
            chosen = {key: value for key, value in earlier.items() if key != _FORCED_TILES}
            check_same_settings(self._folder, "predictions made", chosen, self._settings)
        check_same_inputs(
            journal, origin, lambda: {k: item.key for k, item in self._items.items()}, self._comes_out_alike
        )
        for item in self._items.values():
            check_unclaimed(journal, item.id, [self._folder / item.name])
        self._write_settings(journal)
        missing = []
        with journal.recording() as record:
            for item in self._items.values():
                entry = journal.entries.get(item.id)
                if entry and entry.key == item.key and (self._folder / item.name).exists():
                    record(entry.model_copy(update={"origin": origin}))
                else:
                    record(_Predicted(id=item.id, key=""))
                    missing.append(item.id)
        return missing

    def _merged_journal(self) -> Journal[_Predicted]:
        journal = Journal(self._folder / _JOURNAL_NAME, _Predicted)
        for path in self._folder.glob(".journal-*.jsonl"):
            journal.entries |= Journal(path, _Predicted).entries
            with journal.recording():
                path.unlink()
        return journal

    def _predict(
        self,
        items: Sequence[_Input],
        journal: Journal[_Predicted],
        then: Callable[[str], Any],
        advance: Callable[[int], None],
    ) -> list[Any]:
        def save(job: tuple[_Input, Callable[[], Pixels], int | None] | InputError) -> Any:
            if isinstance(job, InputError):
                return job
            item, pixels, tile = job
            write_image(self._folder / item.name, pixels())
            record(_Predicted(id=item.id, key=item.key, origin=self._inputs.origin, tile=tile))
            return then(item.id)

        def outputs() -> Iterator[Any]:
            for item, read in zip(items, images, strict=True):
                if isinstance(read, InputError):
                    yield read
                else:
                    yield item, self._restore(item, *read), self._restorer.tile
                advance(1)

        workers = min(default_workers(10 * _BYTES_PER_PIXEL * self._inputs.pixels), 8)
        with (
            journal.recording() as record,
            closing(
                parallel_map(partial(attempt, self._read), items, workers=max(1, workers // 2))
            ) as images,
        ):
            return list(parallel_map(save, outputs(), workers=workers))

    def _read(self, item: _Input) -> tuple[Tensor, bool]:
        levels = to_tensor(pixels := read_image(item.path, self._inputs.bits))
        # A GPU converts faster than the floats could be sent to it.
        return to_unit(levels) if self._ranks.device.type == "cpu" else levels, pixels.itemsize == 2

    def _restore(self, item: _Input, image: Tensor, is_deep: bool) -> Callable[[], Pixels]:
        """Rounding is left for another thread, unless a GPU can do it, and so has less to send back."""
        image = image if image.is_floating_point() else to_unit(upload(image, self._ranks.device))
        output, seconds = timed(image.device, lambda: self._restorer.restore(image, item.lenses))
        self.passes.append((seconds, (image.shape[1], image.shape[2])))
        if output.is_cpu:
            return partial(self._as_stored, item, output, is_deep)
        pixels = self._as_stored(item, output, is_deep)
        return lambda: pixels

    def _as_stored(self, item: _Input, output: Tensor, is_deep: bool) -> Pixels:
        """With the input's own levels."""
        if not output.sum().isfinite():
            raise InputError(f"The network's output for {item.path} is not finite. Check the weights.")
        if is_deep and self._inputs.bits:
            output = output.clamp(0, 1) * ((2**self._inputs.bits - 1) / FULL_PEAK)
        return to_pixels(output, is_deep)

    def _comes_out_alike(self, sample_id: str) -> bool:
        item = self._items[sample_id]
        earlier = self._folder / item.name
        return not earlier.exists() or look_alike(
            self._restore(item, *self._read(item))(), read_image(earlier)
        )

    def _write_settings(self, journal: Journal[_Predicted]) -> None:
        """Tiles that a shortage of memory forced move the score as chosen ones do, so they are kept."""
        record = dict(self._settings)
        if forced := {entry.tile for entry in journal.entries.values() if entry.tile} - {record["tile"]}:
            record[_FORCED_TILES] = sorted(forced)
        write_atomic(
            self._folder / SETTINGS_NAME, PredictionSettings(settings=record).model_dump_json(indent=2) + "\n"
        )


def _describe(model: Model) -> dict[str, Any]:
    network, digest = model.network, xxhash.xxh3_64()
    for _, tensor in sorted(network.state_dict().items()):
        if isinstance(tensor, Tensor):
            digest.update(
                (torch.view_as_real(tensor) if tensor.is_complex() else tensor)
                .float()
                .cpu()
                .numpy()
                .tobytes()
            )
    centred = ", as a centred square" * network.pads_to_centred_square
    settings: dict[str, Any] = {
        "model": model.name,
        "parameters": network.parameter_count,
        "weights_digest": digest.hexdigest(),
        "padding": "spandrel's"
        if isinstance(network, ForeignNetwork) and not centred
        else f"{network.padding} to {network.size_multiple}{centred}",
    }
    if network.local_pooling is not None:
        settings["local_pooling"] = network.local_pooling
    if type(network) is Wrapped:
        classes = sorted(
            {
                source_digest(kind)
                for kind in {type(m) for m in network.module.modules()}
                if not kind.__module__.startswith("torch.")
            }
        )
        settings["code_digest"] = digest_of(model.code_digest, classes)[:12]
        settings["network"] = hide_paths(model.shape.__pydantic_extra__) if model.shape else None
    if model.run:
        settings |= {"trained_on": model.run.trained_on, "training_steps": model.run.step}
    return settings
