"""Our checkpoints: safetensors files that carry their recipe."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import safetensors
import safetensors.torch
import torch
from pydantic import JsonValue
from torch import Tensor, nn

from rsbench.baselines.networks.shapes import Shape
from rsbench.common.images.identity import PictureSet
from rsbench.common.outputs import write_atomic
from rsbench.common.probes import Probe
from rsbench.common.tensorfiles import is_safetensors, read_tensors
from rsbench.common.userfiles import StrictModel, parse_json, validate
from rsbench.errors import InputError

WEIGHTS_NAME = "model.safetensors"
BEST_NAME = "best.safetensors"
STATE_NAME = "checkpoint.safetensors"
LOCAL_PATH = "(a local path)"
UNKNOWN_PRETRAINING = "unknown pretraining"
_METADATA_KEY = "rsbench"
# A network may have a part of its own that is called `optimizer`.
_MOMENT = re.compile(r"optimizer\.[0-9]+\.(step|exp_avg|exp_avg_sq)")
_OPTIMIZER, _AVERAGE = "optimizer.", "rsbench-average."


class Validated(StrictModel):
    scores: dict[str, float]
    images_digest: str


class RunInfo(StrictModel):
    format: Literal[1, 2, 3] = 3
    model: str
    shape: Shape
    step: int
    steps: int
    trained_on: str
    data_digest: str
    recipe: dict[str, JsonValue]
    """Files are given by their names, without folders."""
    file_digests: dict[str, str] = {}
    """Of the weights and code that the recipe names, by key."""
    validated: Validated | None = None
    """Only with the best weights."""
    pictures: PictureSet = frozenset()
    """The inputs and targets that it has trained on so far, and those of the run that it started from."""
    probes: dict[str, Probe] = {}
    """Of a user's network and loss, at this step."""

    @property
    def training_data(self) -> str:
        """Earlier formats left out what a run started from."""
        is_fine_tuned = self.format < 3 and self.recipe.get("init")
        return f"{UNKNOWN_PRETRAINING} + {self.trained_on}" if is_fine_tuned else self.trained_on


def save_tensors(path: Path, tensors: Mapping[str, Tensor], info: RunInfo) -> None:
    # Copies, since safetensors refuses weights that two layers share.
    plain = {
        key: value.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for key, value in tensors.items()
    }
    write_atomic(path, safetensors.torch.save(plain, {_METADATA_KEY: info.model_dump_json()}), durable=True)


def save_checkpoint(
    folder: Path,
    info: RunInfo,
    module: nn.Module,
    average: nn.Module | None,
    optimizer: torch.optim.Optimizer,
) -> None:
    """Write the weights alone, for predicting, and then everything that an exact resume needs."""
    state = dict(module.state_dict())
    for index, moments in optimizer.state_dict()["state"].items():
        state |= {f"{_OPTIMIZER}{index}.{name}": value for name, value in moments.items()}
    averaged = None if average is None else average.state_dict()
    save_tensors(folder / WEIGHTS_NAME, averaged or module.state_dict(), info)
    save_tensors(
        folder / STATE_NAME, state | {_AVERAGE + key: value for key, value in (averaged or {}).items()}, info
    )


def restore_checkpoint(
    path: Path, module: nn.Module, average: nn.Module | None, optimizer: torch.optim.Optimizer
) -> None:
    tensors = read_tensors(path)
    try:
        module.load_state_dict(_last_weights(tensors))
    except RuntimeError as error:
        raise InputError(
            f"{path} is of another network ({' '.join(str(error).split())[:300]}). Give `out` a new folder."
        ) from None
    if average is not None:
        average.load_state_dict({key: tensors[_AVERAGE + key] for key in average.state_dict()})
    state: dict[int, dict[str, Tensor]] = {}
    parameters = optimizer.param_groups[0]["params"]
    for key in filter(_MOMENT.fullmatch, tensors):
        _, index, name = key.split(".")
        # Fused Adam needs each moment laid out in memory like its parameter.
        moment = (
            tensors[key].clone()
            if name == "step"
            else torch.empty_like(parameters[int(index)]).copy_(tensors[key])
        )
        state.setdefault(int(index), {})[name] = moment
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def read_run_info(path: Path) -> RunInfo | None:
    """None for any file that our trainer did not write."""
    if not path.is_file() or not (path.suffix.lower() == ".safetensors" or is_safetensors(path)):
        return None
    try:
        with safetensors.safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get(_METADATA_KEY)
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged or cut short ({error}). Copy it again.") from None
    return validate(RunInfo, parse_json(text, path, 3), path) if text else None


def weights_of(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Those to predict with, from any file of a run: the average, if it kept one."""
    averaged = {
        key.removeprefix(_AVERAGE): value for key, value in tensors.items() if key.startswith(_AVERAGE)
    }
    return averaged or _last_weights(tensors)


def _last_weights(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {k: value for k, value in tensors.items() if not (k.startswith(_AVERAGE) or _MOMENT.fullmatch(k))}
