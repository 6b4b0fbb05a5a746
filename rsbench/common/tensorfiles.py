"""Reading weights without running anything that the file contains."""

import argparse
import os
import re
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from rsbench.errors import InputError

_SAFE_UNPICKLING = "2.10"
_TRUST = "RSBENCH_TRUST_WEIGHTS"


def read_tensors(path: Path, trusted: bool = False) -> Mapping[str, Any]:
    """A safetensors or `torch.save` file as a mapping of tensors and plain data, on the CPU.

    A file is `trusted` if its checksum is pinned, or if it came with an installed package.
    """
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path to the weights.")
    remedy = "Save its tensors alone, with torch.save(model.state_dict(), ...) or as safetensors."
    if _is_program(path):
        raise InputError(f"{path} is a TorchScript or exported program, which rsbench never runs. {remedy}")
    is_pickle = not is_safetensors(path)
    if is_pickle and torch.__version__ < _SAFE_UNPICKLING and not (trusted or os.environ.get(_TRUST) == "1"):
        raise InputError(
            f"{path} is a pickle, and PyTorch {torch.__version__} has known holes through which one can run "
            f"code (CVE-2025-32434, CVE-2026-24747). Use PyTorch {_SAFE_UNPICKLING} or later, or a "
            f"safetensors file; or, if you trust this file, set {_TRUST}=1."
        )
    try:
        content = _unpickle(path) if is_pickle else safetensors.torch.load_file(path)
    # A damaged file surfaces as almost any exception from inside the two parsers.
    except Exception as error:
        if found := re.search(r"GLOBAL (\S+)", str(error)):
            raise InputError(
                f"{path} holds pickled Python objects ({found[1]}), which rsbench never loads. {remedy}"
            ) from None
        raise InputError(
            f"{path} is damaged, or not a PyTorch or safetensors file. Fetch it again."
        ) from None
    if not isinstance(content, Mapping) or not all(isinstance(key, str) for key in content):
        raise InputError(f"{path} holds no named tensors. Save the model's state_dict().")
    return content


def is_safetensors(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(9)[4:] == b"\0\0\0\0{"


def _is_program(path: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return any(name.endswith(("/constants.pkl", "archive_format")) for name in archive.namelist())
    return False


def _unpickle(path: Path) -> Any:
    if torch.__version__ < "2.6":
        return torch.load(path, map_location="cpu", weights_only=True)
    # Checkpoints keep their settings and best scores in these, none of which runs anything.
    scalar = np.float64(0).__reduce__()[0]
    harmless: list[Any] = [
        (OrderedDict, "pytorch_lightning.utilities.parsing.AttributeDict"),
        (OrderedDict, "lightning.fabric.utilities.data.AttributeDict"),
        *((scalar, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
        *(type(np.dtype(name)) for name in ("float32", "float64", "int32", "int64")),
        np.dtype,
        argparse.Namespace,
    ]
    # Leaving the block takes them off the list, even those that the caller had put there.
    allowed = torch.serialization.get_safe_globals()
    with torch.serialization.safe_globals([entry for entry in harmless if entry not in allowed]):
        return torch.load(path, map_location="cpu", weights_only=True)
