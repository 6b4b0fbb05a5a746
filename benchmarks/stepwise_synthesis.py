"""RSBlur's camera pipeline step by step in plain PyTorch: the tests' oracle and the benchmark's baseline."""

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
    """From (3, height, width) uint8 tensors to the final float image."""
    encoded = blur / 255
    linear = torch.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
    linear = (linear + drawn.alpha * mask / 255).clamp(0, 1)
    matrix = torch.tensor(drawn.srgb_to_camera)
    camera = torch.einsum("ij,jhw->ihw", matrix, linear).clamp(0, 1)

    colours = ["RGB".index(letter) for letter in drawn.bayer_pattern]
    sites = [(slice(y, None, 2), slice(x, None, 2)) for y in range(2) for x in range(2)]
    raw, gains = torch.empty(camera.shape[1:]), torch.empty(camera.shape[1:])
    for site, colour in zip(sites, colours, strict=True):
        raw[site], gains[site] = camera[colour][site], (drawn.red_gain, 1, drawn.blue_gain)[colour]
    raw = raw / gains
    if drawn.shot_gain:
        raw = drawn.shot_gain * torch.poisson(raw / drawn.shot_gain) + drawn.read_std * torch.randn_like(raw)
    raw = raw * gains

    green, row, column, cross = F.conv2d(F.pad(raw[None], (2, 2, 2, 2), "reflect"), _FILTERS[:, None])
    for index, (site, own) in enumerate(zip(sites, colours, strict=True)):
        beside = colours[index ^ 1]
        planes = (
            {own: raw, beside: row, 2 - beside: column} if own == 1 else {own: raw, 1: green, 2 - own: cross}
        )
        for colour, plane in planes.items():
            camera[colour][site] = plane[site]
    result = torch.einsum("ij,jhw->ihw", torch.linalg.inv(matrix), camera.clamp(0, 1)).clamp(0, 1)
    result = torch.where(linear >= 1, 1, result)
    return torch.where(result <= 0.0031308, result * 12.92, 1.055 * result ** (1 / 2.4) - 0.055)
