"""True convolution by FFT, in tiles that fit a CPU's cache, with the image mirrored at its edges."""

from collections.abc import Iterator
from itertools import product

import cv2
import torch
from torch import Tensor

from rsbench.synth.operations import mirrored_window

Place = tuple[slice, slice]


class Tiling:
    """Square tiles of side `step` over an image, for square kernels that reach `radius` from their centre."""

    def __init__(self, height: int, width: int, step: int, radius: int) -> None:
        self._height, self._width, self._step, self._radius = height, width, step, radius
        self._size = [_fast_size(min(step, side) + 2 * radius) for side in (height, width)]

    def __iter__(self) -> Iterator[Place]:
        for top, left in product(range(0, self._height, self._step), range(0, self._width, self._step)):
            yield (
                slice(top, min(top + self._step, self._height)),
                slice(left, min(left + self._step, self._width)),
            )

    def cut(self, images: Tensor, place: Place) -> Tensor:
        """A tile, with all that the kernel reaches from it."""
        rows, columns = (range(side.start - self._radius, side.stop + self._radius) for side in place)
        return mirrored_window(images, rows, columns).contiguous()

    def spectrum(self, values: Tensor) -> Tensor:
        """Of a kernel, or of a tile from `cut`."""
        return torch.fft.rfft2(values, self._size)

    def convolved(self, tile_spectrum: Tensor, kernel_spectrum: Tensor, place: Place) -> Tensor:
        whole = torch.fft.irfft2(tile_spectrum * kernel_spectrum, self._size)
        height, width = (side.stop - side.start for side in place)
        return whole.narrow(-2, 2 * self._radius, height).narrow(-1, 2 * self._radius, width)


def _fast_size(length: int) -> int:
    return 16 * cv2.getOptimalDFTSize(-(-length // 16))
