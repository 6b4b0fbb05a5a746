"""Any `nn.Module` from image to image, as a network that the trainer and the predictor can run."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from rsbench.baselines.networks.base import Context, Network, evaluating
from rsbench.baselines.networks.watching import NarrowConvolutions, PeakMemory, tensors_in
from rsbench.baselines.randomness import seeded
from rsbench.common.user_code import blaming
from rsbench.errors import InputError

# Powers of two are the usual needs, so they are tried first.
_MULTIPLES = [*(odd << shift for odd in (1, 3, 5, 7) for shift in range(9) if odd << shift <= 256), 512]
_TRIAL_SIDE = 64
# A library's working copies are not seen, and nor are the input and the output as they are blended.
_UNSEEN_FACTOR, _BYTES_AROUND = 2.5, 60

_Trial = Callable[[int, int], tuple[Tensor, list[Tensor]]]


class Wrapped(Network):
    """The module may say how to run it, by the attributes `size_multiple` and `output_index`."""

    bytes_per_pixel = 3000
    layout = torch.contiguous_format

    def __init__(self, module: nn.Module, name: str | None = None) -> None:
        super().__init__()
        self.module, self.name, self.training = module, name or type(module).__name__, module.training
        self._is_ready, self._different_outputs = False, 1
        self.output_index: int | None = getattr(module, "output_index", None)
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

    def all_outputs(self, image: Tensor) -> list[Tensor]:
        with blaming(f"{self.name}, given a tensor of shape {tuple(image.shape)},"):
            return list(tensors_in(self.call(image)))

    def forward(self, image: Tensor, context: Context) -> list[Tensor]:
        """Whatever it returns that is an RGB image, with the prediction last."""
        parts = self.all_outputs(image)
        images = [
            p for p in parts if p.ndim == 4 and p.shape[:2] == image.shape[:2] and p.is_floating_point()
        ]
        whole = [part for part in images if part.shape == image.shape]
        if not whole:
            found = ", ".join(str(tuple(part.shape)) for part in parts[:4]) or "no tensor"
            raise InputError(
                f"{self.name} returned {found} for an input of shape {tuple(image.shape)}. It must return a "
                "float tensor of that same shape, or a list that holds one."
            )
        index = self.output_index
        if index is not None and not (
            -len(parts) <= index < len(parts) and parts[index].shape == image.shape
        ):
            raise InputError(
                f"{self.name} has no output {index} of the image's size. Correct `output_index`."
            )
        prediction = whole[-1] if index is None else parts[index]
        return [*(part for part in images if part is not prediction), prediction]

    def choose_output(self, index: int | None) -> None:
        self.output_index = self.output_index if index is None else index

    def check_output_is_known(self) -> None:
        if self.output_index is None and self._different_outputs > 1:
            raise InputError(
                f"{self.name} returns {self._different_outputs} different whole images. Say which is its "
                "prediction: `output_index=0` for the first, as in MPRNet, or `output_index=-1` for the last."
            )

    def get_ready(self, device: torch.device, to_train: bool = False) -> None:
        if self._is_ready:
            return

        def trial(height: int, width: int) -> tuple[Tensor, list[Tensor]]:
            image = torch.rand(1, 3, height, width).to(device)
            return image, self(image.clone(), Context())

        with seeded(0, device), evaluating(self), torch.inference_mode(False), torch.no_grad():
            size = self._find_sizes(trial)
            with PeakMemory() as memory:
                image, outputs = trial(*size)
            # The inside of a scripted module cannot be watched.
            if not any(isinstance(layer, torch.jit.ScriptModule) for layer in self.modules()):
                self.bytes_per_pixel = (
                    round(_UNSEEN_FACTOR * memory.peak / image[0, 0].numel()) + _BYTES_AROUND
                )
            others = [output for output in outputs[:-1] if output.shape == image.shape]
            self._different_outputs = 1 + sum(not torch.equal(output, outputs[-1]) for output in others)
            if self._runs_with_channels_last(image, outputs[-1], to_train):
                self.layout = torch.channels_last
        self._is_ready = True

    def _find_sizes(self, trial: _Trial) -> tuple[int, int]:
        """Learn the multiple and the least side, and return a size that works."""
        faults: list[InputError] = []

        def works(side: int, step: int) -> bool:
            """Two neighbouring multiples share no larger factor, so they show that none is needed."""
            try:
                trial(side, side if self.pads_to_centred_square else side + step)
                if self.pads_to_centred_square and not was_square:
                    trial(side + step, side + step)
            except InputError as error:
                faults.append(error)
                return False
            return True

        stated, was_square = self._stated_multiple, self.pads_to_centred_square
        starts = [
            (multiple * (_TRIAL_SIDE // multiple | 1), multiple)
            for multiple in ([stated] if stated else _MULTIPLES)
        ]
        starts += [(-(-side // stated) * stated, stated) for side in (256, 512) if stated]
        for self.pads_to_centred_square, (side, multiple) in product(
            dict.fromkeys([was_square, True]), starts
        ):
            if works(side, multiple):
                break
        else:
            self.pads_to_centred_square = was_square
            # Nearly every network takes multiples of 64, so that failure is about something else.
            raise faults[0 if stated else _MULTIPLES.index(64)]
        # The smaller multiples may have failed only because their trials were too small.
        smaller = [one for one in sorted(_MULTIPLES) if one < multiple and not multiple % one and not stated]
        self.size_multiple = step = next((one for one in smaller if works(side, one)), multiple)
        if step < multiple or (stated and side > starts[0][0]):
            sides = range(step, side + 1, step)
            side = self.least_side = sides[
                bisect_left(sides, True, hi=len(sides) - 1, key=lambda one: works(one, step))
            ]
        return side, side if self.pads_to_centred_square else side + step

    def _runs_with_channels_last(self, image: Tensor, expected: Tensor, to_train: bool) -> bool:
        """That is much faster, but `view` refuses it, and oneDNN cannot train some layers in it."""
        try:
            with torch.set_grad_enabled(to_train), NarrowConvolutions() as watch:
                image = image.clone(memory_format=torch.channels_last)
                output = self(image, Context())[-1]
            if to_train and not watch.were_seen:
                with torch.enable_grad():
                    torch.autograd.grad(
                        output.sum(), [p for p in self.parameters() if p.requires_grad], allow_unused=True
                    )
        except (InputError, RuntimeError):
            return False
        return not (to_train and watch.were_seen) and torch.allclose(output, expected, atol=1e-2, rtol=1e-2)
