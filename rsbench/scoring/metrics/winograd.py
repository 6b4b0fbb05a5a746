"""A 3x3 convolution and its ReLU in a quarter of the multiplications: F(4x4, 3x3) of Lavin and Gray (2016).

cuDNN has this, but PyTorch's CPU convolution does not. Each 6x6 tile of the input is transformed, and
convolving is then one product over the channels at each of its 36 places.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from rsbench.scoring.jit import Array, f32, kernel, part, u64

_Six = tuple[float, float, float, float, float, float]

# Interpolation at 0, 1, -1, 2, -2 and infinity.
_SPREAD = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
# Under the first, the larger weights cost more than is saved. The second keeps a band of tiles in the cache.
_LEAST_TILES, _TILES_AT_ONCE = 48, 1200


class ConvolutionWithRelu(nn.Conv2d):
    """3x3, of one size with its input. Its weights must not change once it has run."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        count, _, height, width = features.shape
        is_plain = features.is_cpu and count == 1 and torch.is_inference_mode_enabled()
        # With fewer channels, the transforms cost as much as is saved.
        is_large = self.out_channels >= 128 and height * width >= 16 * _LEAST_TILES
        if is_plain and is_large and torch.backends.mkldnn.is_available():
            pixels = self._by_tiles(features[0].permute(1, 2, 0).contiguous().numpy())
            return torch.from_numpy(pixels)[None].permute(0, 3, 1, 2)
        return super().forward(features).relu_()

    @cached_property
    def _place_weights(self) -> Tensor:
        spread = torch.from_numpy(np.kron(_SPREAD, _SPREAD)).float()
        return (spread @ self.weight.reshape(-1, 9).T).view(36, *self.weight.shape[:2], 1, 1)

    def _by_tiles(self, pixels: Array) -> Array:
        height, width, inputs = pixels.shape
        outputs, bias = self.out_channels, self.get_parameter("bias").numpy()
        total = -(-height // 4) * -(-width // 4)
        # An odd count keeps the 36 places from falling on the same lines of the cache.
        band = -(-total // -(-total // _TILES_AT_ONCE)) | 1
        tiles, products = np.zeros((36, band, inputs), f32), np.empty((36, band, outputs), f32)
        sources, results = (torch.from_numpy(one)[:, None, None].movedim(-1, 2) for one in (tiles, products))
        convolved = np.empty((height, width, outputs), f32)
        for first in range(0, total, band):
            last = min(first + band, total)
            _transform(pixels, first, last, np.empty((6, 6, inputs), f32), tiles)
            for source, weights, result in zip(sources, self._place_weights, results, strict=True):
                # A dilation changes nothing at 1x1, but PyTorch then picks oneDNN: on AMD, twice MKL's speed.
                result.copy_(nn.functional.conv2d(source, weights, dilation=2))
            _transform_back(products, first, last, bias, np.empty((4, 6, outputs), f32), convolved)
        return convolved


@kernel
def _transform(pixels: Array, first: int, last: int, half: Array, tiles: Array) -> int:
    height, width, channels = pixels.shape
    for tile in range(first, last):
        top, left = _corner(tile, width)
        for column in range(half.shape[1]):
            i, x = u64(column), left + column - 1
            for row in range(len(half)):
                y = top + row - 1
                if (y >= 0) & (y < height) & (x >= 0) & (x < width):
                    for c in range(channels):
                        half[u64(row), i, u64(c)] = pixels[u64(y), u64(x), u64(c)]
                else:
                    for c in range(channels):
                        half[u64(row), i, u64(c)] = 0
            for channel in range(channels):
                c = u64(channel)
                half[0, i, c], half[1, i, c], half[2, i, c], half[3, i, c], half[4, i, c], half[5, i, c] = (
                    _spread(
                        half[0, i, c],
                        half[1, i, c],
                        half[2, i, c],
                        half[3, i, c],
                        half[4, i, c],
                        half[5, i, c],
                    )
                )
        for row in range(len(half)):
            j, t = u64(row), u64(tile - first)
            for channel in range(channels):
                c = u64(channel)
                values = _spread(
                    half[j, 0, c], half[j, 1, c], half[j, 2, c], half[j, 3, c], half[j, 4, c], half[j, 5, c]
                )
                at = u64(6) * j
                tiles[at, t, c], tiles[at + u64(1), t, c], tiles[at + u64(2), t, c] = values[:3]
                tiles[at + u64(3), t, c], tiles[at + u64(4), t, c], tiles[at + u64(5), t, c] = values[3:]
    return 0


@kernel
def _transform_back(products: Array, first: int, last: int, bias: Array, half: Array, pixels: Array) -> int:
    height, width, channels = pixels.shape
    for tile in range(first, last):
        (top, left), t = _corner(tile, width), u64(tile - first)
        for column in range(half.shape[1]):
            i = u64(column)
            for channel in range(channels):
                c = u64(channel)
                half[0, i, c], half[1, i, c], half[2, i, c], half[3, i, c] = _gather(
                    products[i, t, c],
                    products[i + u64(6), t, c],
                    products[i + u64(12), t, c],
                    products[i + u64(18), t, c],
                    products[i + u64(24), t, c],
                    products[i + u64(30), t, c],
                )
        for row in range(min(4, height - top)):
            j = u64(row)
            for channel in range(channels):
                c = u64(channel)
                half[j, 0, c], half[j, 1, c], half[j, 2, c], half[j, 3, c] = _gather(
                    half[j, 0, c], half[j, 1, c], half[j, 2, c], half[j, 3, c], half[j, 4, c], half[j, 5, c]
                )
            for column in range(min(4, width - left)):
                for channel in range(channels):
                    value = half[j, u64(column), u64(channel)] + bias[u64(channel)]
                    pixels[u64(top + row), u64(left + column), u64(channel)] = f32(0) if value < 0 else value
    return 0


@part
def _corner(tile: int, width: int) -> tuple[int, int]:
    across = (width + 3) >> 2
    return tile // across * 4, tile % across * 4


@part
def _spread(a: float, b: float, c: float, d: float, e: float, f: float) -> _Six:
    near_even, near_odd, far_even, far_odd = e - f32(4) * c, d - f32(4) * b, e - c, f32(2) * (d - b)
    ends = f32(4) * a - f32(5) * c + e, f32(4) * b - f32(5) * d + f
    return (
        ends[0],
        near_even + near_odd,
        near_even - near_odd,
        far_even + far_odd,
        far_even - far_odd,
        ends[1],
    )


@part
def _gather(a: float, b: float, c: float, d: float, e: float, f: float) -> tuple[float, float, float, float]:
    near_even, near_odd, far_even, far_odd = b + c, b - c, d + e, d - e
    return (
        a + near_even + far_even,
        near_odd + f32(2) * far_odd,
        near_even + f32(4) * far_even,
        near_odd + f32(8) * far_odd + f,
    )
