"""The record, beside a folder's predictions, of how they were made."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import xxhash

from rsbench.baselines.architectures import BokehShape
from rsbench.baselines.checkpoints import Model
from rsbench.outputs import check_same_settings, write_atomic
from rsbench.settings import SETTINGS_NAME, PredictionSettings
from rsbench.userfiles import read_json

_FORCED_TILES = "forced_tiles"


def describe_model(model: Model) -> dict[str, Any]:
    network, digest = model.network, xxhash.xxh3_64()
    for _, tensor in sorted(network.state_dict().items()):
        digest.update(tensor.float().contiguous().numpy())
    settings: dict[str, Any] = {
        "model": model.name,
        "parameters": network.parameter_count,
        "weights_digest": digest.hexdigest(),
        "padding": f"{network.padding} to {network.size_multiple}" if model.shape else "spandrel's",
    }
    if isinstance(model.shape, BokehShape):
        settings["local_pooling"] = model.shape.pooling_crop is not None
    if model.run:
        settings |= {"trained_on": model.run.trained_on, "training_steps": model.run.step}
    return settings


def check_resumable(folder: Path, settings: Mapping[str, Any]) -> None:
    earlier = read_json(folder / SETTINGS_NAME, PredictionSettings).settings
    chosen = {key: value for key, value in earlier.items() if key != _FORCED_TILES}
    check_same_settings(folder, "predictions made", chosen, settings)


def write_settings(folder: Path, settings: Mapping[str, Any], used_tiles: Iterable[int | None] = ()) -> None:
    """Tiles that a shortage of memory forced can move the score as much as chosen ones, so they are kept."""
    record = dict(settings)
    if forced := {tile for tile in used_tiles if tile and tile != settings["tile"]}:
        record[_FORCED_TILES] = sorted(forced)
    write_atomic(folder / SETTINGS_NAME, PredictionSettings(settings=record).model_dump_json(indent=2) + "\n")
