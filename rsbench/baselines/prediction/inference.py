"""One wrapper owns inference: it pads, tiles, ensembles and crops back, for any network and any size."""

import math
from functools import cached_property
from itertools import chain, product
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rsbench.baselines.hardware import run_network
from rsbench.baselines.networks.base import Network, evaluating
from rsbench.baselines.networks.conditioning import Lenses, make_context
from rsbench.baselines.networks.wrapped import Wrapped
from rsbench.common.images.tensors import Window, take_tensor, to_unit
from rsbench.common.library_settings import full_float32
from rsbench.common.progress import notify
from rsbench.common.resources import available_memory, is_out_of_memory
from rsbench.errors import InputError

MIN_TILE = 32


class Restorer:
    """Runs one of our networks, or any `nn.Module` from image to image, which it leaves as it found it.

    `tile` is the longest side to run at once. Without one, tiles are used once memory runs short.
    `output_index` says which of a module's outputs is the prediction.
    """

    def __init__(
        self,
        network: nn.Module,
        tile: int | None = None,
        self_ensemble: bool = False,
        bfloat16: bool = False,
        output_index: int | None = None,
    ) -> None:
        if tile is not None and tile < MIN_TILE:
            raise InputError(f"`tile={tile}` is too small. Give {MIN_TILE} or more.")
        self.network = network if isinstance(network, Network) else Wrapped(network)
        self.network.choose_output(output_index)
        self.tile, self.self_ensemble, self.bfloat16 = tile, self_ensemble, bfloat16
        self._is_tile_chosen = tile is not None

    def __call__(self, image: Any, lenses: Lenses = None) -> Tensor:
        """From an RGB tensor, array or Pillow image to a float32 (3, height, width) tensor on the network's
        device.
        """
        given = take_tensor(image, "The image")
        weights = next(chain(self.network.parameters(), self.network.buffers()), given)
        self.network.get_ready(weights.device)
        self.network.check_output_is_known()
        return self.restore(to_unit(given.to(weights.device)), lenses)

    def restore(self, image: Tensor, lenses: Lenses = None) -> Tensor:
        """For a float32 (3, height, width) image that is already checked, and on the device."""
        with evaluating(self.network), full_float32, torch.no_grad():
            self.network.get_ready(image.device)
            return self._within_memory(image, lenses)

    def _within_memory(self, image: Tensor, lenses: Lenses) -> Tensor:
        # Linux kills a process that overdraws its memory, so on the CPU there is no error to wait for.
        # The estimate errs on the safe side, so a tile that the user chose gets the benefit of the doubt.
        allowed = self._memory * (2 if self._is_tile_chosen else 1) if image.is_cpu else math.inf
        while self._pixels_at_once(image) * self.network.bytes_per_pixel > allowed:
            self._shrink_tiles(image)
        while True:
            try:
                return self._ensemble(image, lenses) if self.self_ensemble else self._tiled(image, lenses)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            self._shrink_tiles(image)

    @cached_property
    def _memory(self) -> float:
        """Read once: later, what the allocator keeps from earlier images would look taken."""
        return 0.8 * available_memory()

    def _pixels_at_once(self, image: Tensor) -> int:
        return math.prod(min(side, self.tile or side) for side in image.shape[1:])

    def _shrink_tiles(self, image: Tensor) -> None:
        longest = min(max(image.shape[1:]), self.tile or math.inf)
        if longest <= MIN_TILE:
            raise InputError(
                f"Even tiles of {MIN_TILE} pixels do not fit in memory. Free some, and run this again."
            )
        if self._is_tile_chosen:
            raise InputError(
                f"Tiles of {self.tile} pixels do not fit in memory. Lower `tile`, or leave it out to get the "
                "largest that do."
            )
        self.tile = max(MIN_TILE, 2 ** math.ceil(math.log2(longest) - 1))
        notify(f"Memory is short: using blended tiles of {self.tile} pixels.")

    def _ensemble(self, image: Tensor, lenses: Lenses) -> Tensor:
        """The mean over all eight flips and quarter turns."""
        total = torch.zeros_like(image)
        for turns, axes in product(range(4), ([], [2])):
            total += (
                self._tiled(image.flip(axes).rot90(turns, (1, 2)), lenses).rot90(-turns, (1, 2)).flip(axes)
            )
        return total / 8

    def _tiled(self, image: Tensor, lenses: Lenses) -> Tensor:
        height, width = image.shape[1:]
        if not self.tile or self.tile >= max(height, width):
            return self._padded(image, Window(0, 0, height, width), lenses)
        total, weights = torch.zeros_like(image), image.new_zeros(height, width)
        for (top, down), (left, across) in product(self._spans(height, image), self._spans(width, image)):
            rows, columns = slice(top, top + len(down)), slice(left, left + len(across))
            weight = down[:, None] * across
            total[:, rows, columns] += weight * self._padded(
                image[:, rows, columns], Window(top, left, height, width), lenses
            )
            weights[rows, columns] += weight
        return total / weights

    def _spans(self, length: int, like: Tensor) -> list[tuple[int, Tensor]]:
        """Each tile's start, and weights that fade towards its ends, where it sees the least context."""
        size, multiple = min(self.tile or length, length), self.network.size_multiple
        overlap = min(max(1, size // 4), 128)
        # Starts keep the phase of the network's strides, so that neighbouring tiles agree.
        stride = max(1, (size - overlap) // multiple * multiple or size - overlap)
        spans = []
        for start in range(0, length - size + stride, stride):
            steps = torch.arange(1, min(size, length - start) + 1, device=like.device)
            spans.append((start, (torch.minimum(steps, steps.flip(0)) / overlap).clamp(max=1) ** 2))
        return spans

    def _padded(self, image: Tensor, window: Window, lenses: Lenses) -> Tensor:
        network, (height, width) = self.network, image.shape[1:]
        is_centred = network.pads_to_centred_square
        padded_height, padded_width = network.padded_size(height, width)
        down, across = padded_height - height, padded_width - width
        top, left = (down // 2, across // 2) if is_centred else (0, 0)
        batch = image[None]
        if down or across:
            mode = network.padding if down - top < height and across - left < width else "replicate"
            batch = F.pad(batch, (left, across - left, top, down - top), mode)
        # A module may write to its input, which tiles and turns share.
        batch = batch.to(memory_format=network.layout, copy=not (down or across)).contiguous(
            memory_format=network.layout
        )
        context = make_context(network, batch, [window], [lenses] if lenses else [])
        return run_network(network, batch, context, self.bfloat16)[-1][
            0, :, top : top + height, left : left + width
        ]
