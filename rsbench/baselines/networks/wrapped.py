"""Any `nn.Module` from image to image, as a network that the trainer and the predictor can run."""

from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from rsbench.baselines.hardware import own_randomness
from rsbench.baselines.networks.base import Context, Network, evaluating
from rsbench.common.progress import notify
from rsbench.common.user_code import blaming
from rsbench.errors import InputError

# Powers of two are the usual needs, so they are tried first.
_MULTIPLES = [odd << shift for odd in (1, 3, 5, 7) for shift in range(9) if odd << shift <= 256]
_TRIAL_SIDE = 64


class Wrapped(Network):
    """The module may say how to run it, by the attributes `size_multiple` and `output_index`."""

    bytes_per_pixel = 3000
    layout = torch.contiguous_format

    def __init__(self, module: nn.Module, name: str | None = None) -> None:
        super().__init__()
        self.module, self.name, self.training = module, name or type(module).__name__, module.training
        self._is_ready = self._has_explained = False
        self._stated_multiple = getattr(module, "size_multiple", None)
        if self._stated_multiple is not None and not (
            isinstance(self._stated_multiple, int) and self._stated_multiple > 0
        ):
            raise InputError(
                f"{self.name}.size_multiple is {self._stated_multiple!r}. Make it a positive whole number."
            )

    @property
    def core(self) -> nn.Module:
        return self.module

    def place(self, device: torch.device) -> Network:
        """Its weights keep their layout, which its code may count on."""
        return self.to(device).float()

    def call(self, image: Tensor) -> Any:
        return self.module(image)

    def forward(self, image: Tensor, context: Context) -> list[Tensor]:
        """Whatever it returns that is an RGB image, with the prediction last."""
        with blaming(f"{self.name}, given a tensor of shape {tuple(image.shape)},"):
            returned = self.call(image)
        parts = list(_tensors_in(returned))
        images = [
            p for p in parts if p.ndim == 4 and p.shape[:2] == image.shape[:2] and p.is_floating_point()
        ]
        whole = [part for part in images if part.shape == image.shape]
        if not whole:
            found = ", ".join(str(tuple(part.shape)) for part in parts[:4]) or f"a {type(returned).__name__}"
            raise InputError(
                f"{self.name} returned {found} for an input of shape {tuple(image.shape)}. It must return a "
                "float tensor of that same shape, or a list that holds one."
            )
        index = getattr(self.module, "output_index", None)
        if index is not None and not (
            -len(parts) <= index < len(parts) and parts[index].shape == image.shape
        ):
            raise InputError(
                f"{self.name}.output_index is {index}, and that output is not the image's size. Correct it."
            )
        if index is None and len(whole) > 1 and not self._has_explained:
            self._has_explained = True
            notify(
                f"{self.name} returns {len(whole)} whole images. The last is taken, unless it has "
                "`output_index`."
            )
        prediction = whole[-1] if index is None else parts[index]
        return [*(part for part in images if part is not prediction), prediction]

    def get_ready(self, device: torch.device, to_train: bool = False) -> None:
        if self._is_ready:
            return
        generator = torch.Generator().manual_seed(0)

        def trial(height: int, width: int) -> tuple[Tensor, Tensor]:
            image = torch.rand(1, 3, height, width, generator=generator).to(device)
            return image, self(image, Context())[-1]

        with own_randomness(device), evaluating(self), torch.inference_mode(False), torch.no_grad():
            image, output = self._find_sizes(trial)
            if self._runs_with_channels_last(image, output, to_train):
                self.layout = torch.channels_last
        self._is_ready = True

    def _find_sizes(self, trial: Callable[[int, int], tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
        """Two neighbouring multiples share no larger factor, so sides of both show that none is needed."""
        shapes = [True] if self.pads_to_centred_square else [False, True]
        faults: dict[int, InputError] = {}
        for is_square, multiple in product(
            shapes, [self._stated_multiple] if self._stated_multiple else _MULTIPLES
        ):
            short = multiple * (_TRIAL_SIDE // multiple | 1)
            try:
                found = trial(short, short if is_square else short + multiple)
                if is_square and not self.pads_to_centred_square:
                    trial(short + multiple, short + multiple)
            except InputError as error:
                faults[multiple] = faults.get(multiple) or error
            else:
                self.size_multiple, self.pads_to_centred_square = multiple, is_square
                return found
        # Nearly every network takes multiples of 64, so that failure is about something else.
        raise faults[self._stated_multiple or 64]

    def _runs_with_channels_last(self, image: Tensor, expected: Tensor, to_train: bool) -> bool:
        """That is much faster, but `view` refuses it, and oneDNN cannot train some layers in it."""
        try:
            with torch.set_grad_enabled(to_train), _NarrowConvolutions() as watch:
                image = image.contiguous(memory_format=torch.channels_last)
                output = self(image, Context())[-1]
            if to_train and not watch.were_seen:
                with torch.enable_grad():
                    torch.autograd.grad(
                        output.sum(), [p for p in self.parameters() if p.requires_grad], allow_unused=True
                    )
        except (InputError, RuntimeError):
            return False
        return not (to_train and watch.were_seen) and torch.allclose(output, expected, atol=1e-2, rtol=1e-2)


class _NarrowConvolutions(TorchFunctionMode):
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


def _tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | Mapping):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors_in(part)
