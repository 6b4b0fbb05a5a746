"""`rsbench predict`: run weights over a folder or a dataset's split."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from rsbench.baselines.architectures import BokehShape
from rsbench.baselines.checkpoints import Model, load_model
from rsbench.baselines.conditioning import lens_inputs
from rsbench.baselines.hardware import best_device, keep_freed_memory, place
from rsbench.baselines.inference import MIN_TILE, Lenses, Restorer
from rsbench.baselines.prediction_inputs import find_inputs
from rsbench.errors import InputError, bullets
from rsbench.files import StrPath, absolute, digest_of, file_version
from rsbench.images import Pixels, largest_image, read_image, write_image
from rsbench.journal import Journal, JournalEntry
from rsbench.outputs import check_output_folder, exclusive, write_atomic
from rsbench.parallel import parallel_map
from rsbench.pixels import to_pixels, to_tensor, to_unit
from rsbench.progress import progress_bar
from rsbench.settings import SETTINGS_NAME, PredictionSettings
from rsbench.userfiles import read_json


class _Predicted(JournalEntry):
    tile: int | None


@dataclass(frozen=True)
class _Job:
    id: str
    path: Path
    lenses: Lenses

    @property
    def key(self) -> str:
        return digest_of(file_version(self.path), self.lenses)


def predict(
    weights: StrPath,
    out: StrPath,
    *,
    inputs: StrPath | None = None,
    dataset: str | None = None,
    split: str | None = None,
    root: StrPath | None = None,
    tile: int | None = None,
    self_ensemble: bool = False,
    bfloat16: bool = False,
    local_pooling: bool = True,
    source_lens: str | None = None,
    target_lens: str | None = None,
    disparity: float | None = None,
    tune_allocator: bool = False,
) -> int:
    """Write `<id>.png` for each input into `out`, skipping those already there; return their number."""
    precision = "bfloat16" if bfloat16 else "float32"
    if tile is not None and tile < MIN_TILE:
        raise InputError(f"--tile {tile} is too small. Give {MIN_TILE} or more.")
    folder = absolute(out)
    samples, source_folders = find_inputs(inputs, dataset, split, root)
    for source in source_folders:
        check_output_folder(folder, SETTINGS_NAME, source)
    pixels = largest_image(sample.files["input"] for sample in samples)
    changes: dict[str, Any] = {} if local_pooling else {"pooling_crop": None}
    model = load_model(
        weights, **changes, **({"conditioned": False} if (dataset or "").lower() == "ebb" else {})
    )
    flags = {"source_lens": source_lens, "target_lens": target_lens, "disparity": disparity}
    flags = {name: value for name, value in flags.items() if value is not None}
    if flags and not model.network.needs_lenses:
        raise InputError(
            f"{weights} takes no lenses. Leave out --source-lens, --target-lens and --disparity."
        )
    jobs = [
        _Job(
            s.id,
            s.files["input"],
            lens_inputs({**s.meta, **flags}, s.id) if model.network.needs_lenses else None,
        )
        for s in samples
    ]
    settings = _describe(model) | {
        "tile": tile,
        "self_ensemble": self_ensemble,
        "precision": precision,
        **flags,
    }
    if tune_allocator:
        keep_freed_memory(pixels * model.network.bytes_per_pixel)
    restorer = Restorer(place(model.network, best_device()), tile, self_ensemble, bfloat16)
    with exclusive(folder):
        journal = Journal(folder / ".journal.jsonl", _Predicted)
        if journal.entries:
            _check_same_settings(folder, settings)
        else:
            _write_settings(folder, settings)
        faults = _predict_missing(jobs, restorer, folder, journal)
        # Tiles that a shortage of memory forced can move the score as much as chosen ones.
        forced = {entry.tile for entry in Journal(journal.path, _Predicted).entries.values()} - {tile}
        _write_settings(folder, settings | ({"forced_tiles": sorted(filter(None, forced))} if forced else {}))
    if faults:
        raise InputError(bullets("Fix these, then run the command again; the rest is kept", faults))
    return len(jobs)


def _predict_missing(
    jobs: Sequence[_Job], restorer: Restorer, folder: Path, journal: Journal[_Predicted]
) -> list[str]:
    """Files are read and written on other threads while the network runs."""
    done = {(entry.id, entry.key) for entry in journal.entries.values()}
    missing = [
        job for job in jobs if (job.id, job.key) not in done or not (folder / f"{job.id}.png").exists()
    ]
    device, faults = next(restorer.network.parameters()).device, []

    def read(job: _Job) -> Pixels | None:
        try:
            return read_image(job.path)
        except InputError as error:
            faults.append(str(error))
            return None

    def write(entry: _Predicted, pixels: Pixels) -> None:
        write_image(folder / f"{entry.id}.png", pixels)
        record(entry)

    with (
        progress_bar("Predicting", len(jobs), done=len(jobs) - len(missing)) as advance,
        journal.recording() as record,
        closing(parallel_map(read, missing, workers=2)) as images,
        ThreadPoolExecutor(1) as writer,
    ):
        writing = writer.submit(lambda: None)
        for job, pixels in zip(missing, images, strict=True):
            if pixels is not None:
                output = restorer(to_unit(to_tensor(pixels).to(device)), job.lenses)
                if not output.isfinite().all():
                    raise InputError(f"The network's output for {job.path} is not finite. Check the weights.")
                entry = _Predicted(id=job.id, key=job.key, tile=restorer.tile)
                writing.result()
                writing = writer.submit(write, entry, to_pixels(output, deep=pixels.itemsize == 2))
            advance(1)
        writing.result()
    return faults


def _describe(model: Model) -> dict[str, Any]:
    digest = xxhash.xxh3_64()
    for _, tensor in sorted(model.network.state_dict().items()):
        digest.update(tensor.float().contiguous().numpy())
    settings: dict[str, Any] = {
        "model": model.name,
        "parameters": sum(parameter.numel() for parameter in model.network.parameters()),
        "weights_digest": digest.hexdigest(),
        "padding": f"{model.network.padding} to {model.network.size_multiple}"
        if model.shape
        else "spandrel's",
    }
    if isinstance(model.shape, BokehShape):
        settings["local_pooling"] = model.shape.pooling_crop is not None
    if model.run:
        settings |= {"trained_on": model.run.trained_on, "training_steps": model.run.step}
    return settings


def _check_same_settings(folder: Path, settings: Mapping[str, Any]) -> None:
    earlier = read_json(folder / SETTINGS_NAME, PredictionSettings).settings
    if changed := sorted(
        key for key in {*earlier, *settings} - {"forced_tiles"} if earlier.get(key) != settings.get(key)
    ):
        raise InputError(
            f"{folder} holds predictions made with another {', '.join(changed)}. "
            "Give --out a new folder, or delete that one."
        )


def _write_settings(folder: Path, settings: dict[str, Any]) -> None:
    write_atomic(
        folder / SETTINGS_NAME, PredictionSettings(settings=settings).model_dump_json(indent=2) + "\n"
    )
