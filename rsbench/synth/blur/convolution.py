"""True convolution by FFT, in tiles that fit a CPU's cache, with the image mirrored at its edges."""

from collections.abc import Iterator, Sequence
from itertools import product

import cv2
import torch
from torch import Tensor

from rsbench.synth.operations import mirrored_window

Place = tuple[slice, slice]


class Tiling:
    """Tiles over an image, for square kernels that reach `radius` from their centre."""

    def __init__(self, size: Sequence[int], tile_size: Sequence[int], radius: int) -> None:
        self._axes, self._radius = list(zip(size, tile_size, strict=True)), radius
        self._size = [_fast_size(min(side, step) + 2 * radius) for side, step in self._axes]

    def __iter__(self) -> Iterator[Place]:
        rows, columns = (
            [slice(start, min(start + step, side)) for start in range(0, side, step)]
            for side, step in self._axes
        )
        return product(rows, columns)

    def cut(self, images: Tensor, place: Place) -> Tensor:
        """A tile, with all that the kernel reaches from it."""
        rows, columns = (range(side.start - self._radius, side.stop + self._radius) for side in place)
        return mirrored_window(images, rows, columns).contiguous()

    def spectrum(self, values: Tensor) -> Tensor:
        """Of a kernel, or of a tile from `cut`. It is transposed: FFTs along rows take half the time."""
        return torch.fft.fft(torch.fft.rfft(values, self._size[1]).mT.contiguous(), self._size[0])

    def kernel_spectrum(self, kernels: Tensor) -> Tensor:
        """It carries the scale of the way back."""
        return self.spectrum(kernels / (self._size[0] * self._size[1]))

    def back_down(self, product: Tensor, height: int) -> Tensor:
        """The first half of the way back from two spectra's product: the last axis becomes a tile's rows."""
        return torch.fft.ifft(product, norm="forward").narrow(-1, 2 * self._radius, height)

    def back_across(self, rows: Tensor, width: int) -> Tensor:
        whole = torch.fft.irfft(rows.mT.contiguous(), self._size[1], norm="forward")
        return whole.narrow(-1, 2 * self._radius, width)

    def convolved(self, product: Tensor, place: Place) -> Tensor:
        height, width = (side.stop - side.start for side in place)
        return self.back_across(self.back_down(product, height), width)


def _fast_size(length: int) -> int:
    return 16 * cv2.getOptimalDFTSize(-(-length // 16))
