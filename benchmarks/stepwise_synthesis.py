"""RSBlur's camera pipeline in plain PyTorch, twice: the tests' oracles and the benchmark's baselines.

`stepwise` follows the paper's steps one by one on whole images with colour masks, as research code does.
`compact` does the same with planar images and strided slices, as someone minding its speed would.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from rsbench.synth.parameters import Parameters

_GREEN = [[0, 0, -1, 0, 0], [0, 0, 2, 0, 0], [-1, 2, 4, 2, -1], [0, 0, 2, 0, 0], [0, 0, -1, 0, 0]]
_ROW = [[0, 0, 0.5, 0, 0], [0, -1, 0, -1, 0], [-1, 4, 5, 4, -1], [0, -1, 0, -1, 0], [0, 0, 0.5, 0, 0]]
_CROSS = [[0, 0, -1.5, 0, 0], [0, 2, 0, 2, 0], [-1.5, 0, 6, 0, -1.5], [0, 2, 0, 2, 0], [0, 0, -1.5, 0, 0]]
_FILTERS = (
    torch.stack([torch.tensor(_GREEN), torch.tensor(_ROW), torch.tensor(_ROW).T, torch.tensor(_CROSS)]) / 8
)


def stepwise(blur: Tensor, mask: Tensor, drawn: Parameters) -> Tensor:
    """From (height, width, 3) uint8 tensors to the final float image."""
    linear = (_decode(blur / 255) + drawn.alpha * mask / 255).clamp(0, 1)
    matrix = torch.tensor(drawn.srgb_to_camera)
    camera = torch.tensordot(linear, matrix, dims=([-1], [-1])).clamp(0, 1)

    sites = torch.zeros(camera.shape)
    for index, letter in enumerate(drawn.bayer_pattern):
        sites[index // 2 :: 2, index % 2 :: 2, "RGB".index(letter)] = 1
    gains = (sites * torch.tensor([drawn.red_gain, 1, drawn.blue_gain])).sum(-1)
    raw = _add_noise((camera * sites).sum(-1) / gains, drawn) * gains

    padded = F.pad(raw[None], (2, 2, 2, 2), "reflect")
    green, row, column, cross = (F.conv2d(padded, weights[None, None])[0] for weights in _FILTERS)
    is_red, is_green, is_blue = (sites == 1).unbind(-1)

    def fill(own: Tensor, other: Tensor) -> Tensor:
        at_green = torch.where(own.any(1, keepdim=True), row, column)
        return torch.where(own, raw, torch.where(other, cross, at_green))

    camera = torch.stack(
        [fill(is_red, is_blue), torch.where(is_green, raw, green), fill(is_blue, is_red)], -1
    )
    result = torch.tensordot(camera.clamp(0, 1), torch.linalg.inv(matrix), dims=([-1], [-1])).clamp(0, 1)
    return _encode(torch.where(linear >= 1, 1, result))


def compact(blur: Tensor, mask: Tensor, drawn: Parameters) -> Tensor:
    """From (3, height, width) uint8 tensors to the final float image."""
    linear = (_decode(blur / 255) + drawn.alpha * mask / 255).clamp(0, 1)
    matrix = torch.tensor(drawn.srgb_to_camera)
    camera = torch.einsum("ij,jhw->ihw", matrix, linear).clamp(0, 1)

    colours = ["RGB".index(letter) for letter in drawn.bayer_pattern]
    sites = [(slice(y, None, 2), slice(x, None, 2)) for y in range(2) for x in range(2)]
    raw, gains = torch.empty(camera.shape[1:]), torch.empty(camera.shape[1:])
    for site, colour in zip(sites, colours, strict=True):
        raw[site], gains[site] = camera[colour][site], (drawn.red_gain, 1, drawn.blue_gain)[colour]
    raw = _add_noise(raw / gains, drawn) * gains

    green, row, column, cross = F.conv2d(F.pad(raw[None], (2, 2, 2, 2), "reflect"), _FILTERS[:, None])
    for index, (site, own) in enumerate(zip(sites, colours, strict=True)):
        beside = colours[index ^ 1]
        planes = (
            {own: raw, beside: row, 2 - beside: column} if own == 1 else {own: raw, 1: green, 2 - own: cross}
        )
        for colour, plane in planes.items():
            camera[colour][site] = plane[site]
    result = torch.einsum("ij,jhw->ihw", torch.linalg.inv(matrix), camera.clamp(0, 1)).clamp(0, 1)
    return _encode(torch.where(linear >= 1, 1, result))


def _decode(encoded: Tensor) -> Tensor:
    return torch.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)


def _encode(linear: Tensor) -> Tensor:
    return torch.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)


def _add_noise(raw: Tensor, drawn: Parameters) -> Tensor:
    if not drawn.shot_gain:
        return raw
    return drawn.shot_gain * torch.poisson(raw / drawn.shot_gain) + drawn.read_std * torch.randn_like(raw)
