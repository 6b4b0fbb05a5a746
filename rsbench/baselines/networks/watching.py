"""What a user's network does inside, as seen during a trial pass."""

import weakref
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


class PeakMemory(TorchFunctionMode):
    """The most bytes that the tensors made within the block held at once."""

    def __init__(self) -> None:
        super().__init__()
        self.peak = 0
        self._held: dict[int, int] = {}

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        result = function(*arguments, **(options or {}))
        # Sparse tensors, for one, have no storage.
        with suppress(RuntimeError):
            given = {tensor.untyped_storage().data_ptr() for tensor in tensors_in(arguments)}
            for storage in (tensor.untyped_storage() for tensor in tensors_in(result)):
                if (address := storage.data_ptr()) not in given and address not in self._held:
                    self._held[address] = storage.nbytes()
                    weakref.finalize(storage, self._held.pop, address, None)
        self.peak = max(self.peak, sum(self._held.copy().values()))
        return result


class NarrowConvolutions(TorchFunctionMode):
    """Without AVX-512, the backward pass of a strided 1x1 convolution of few channels corrupts memory."""

    were_seen = False

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        result = function(*arguments, **(options or {}))
        if function in (torch.conv2d, torch.conv_transpose2d):
            given = dict(zip(("input", "weight"), arguments, strict=False)) | (options or {})
            is_strided = given["input"].shape[2:] != result.shape[2:]
            weight = given["weight"]
            self.were_seen |= (
                result.is_cpu and is_strided and weight.shape[2:] == (1, 1) and min(weight.shape[:2]) < 16
            )
        return result


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | Mapping):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(part)
