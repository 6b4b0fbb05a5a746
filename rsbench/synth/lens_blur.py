"""A model of out-of-focus blur. BETD's measured PSFs are not public; these only resemble them."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from rsbench.errors import choose
from rsbench.loaders.lenses import Lens
from rsbench.synth.exposure import convolve, mirror_pad


@dataclass(frozen=True)
class _Character:
    rim: float
    """How much brighter a highlight's edge is than its centre."""
    vignetting: float
    """How far the barrel cuts into an f/1.4 aperture in the corners, in aperture radii."""


# Our own choices, made only so that the two brands can be told apart.
_BRANDS = {"Canon": _Character(rim=0.6, vignetting=1.0), "Sony": _Character(rim=0.1, vignetting=0.7)}
# A disc of this radius fits the one pair that BETD's organisers show. Its lens is not given, so tying it to
# 50 mm, f/1.8 and disparity 50 is our choice.
_RADIUS_PER_WIDTH = 31 / 1920
_WIDE_OPEN = 1.4
_CELLS_ACROSS = 6


def blur_radius(lens: Lens, disparity: float, long_side: int) -> float:
    """In pixels: in proportion to the disparity, and to the thin lens's f^2 / N."""
    return (
        _RADIUS_PER_WIDTH
        * long_side
        * (disparity / 50)
        * (1.8 / lens.f_number)
        * (lens.focal_length_mm / 50) ** 2
    )


def lens_kernels(lens: Lens, radius: float, field: Tensor) -> Tensor:
    """A kernel for each (y, x) in `field`, which runs from 0 at the centre to length 1 in a corner.

    The kernel is the aperture's disc where the barrel's disc overlaps it. The barrel moves outwards with the
    field, which gives cat's eyes in the corners; stopped down, the aperture clears it.
    """
    character = _BRANDS[choose("lens brand", lens.brand, _BRANDS)]
    cells = torch.arange(-math.ceil(radius), math.ceil(radius) + 1, device=field.device)
    barrel = radius * max(1, lens.f_number / _WIDE_OPEN)
    offset = field[..., None, None] * (character.vignetting * barrel)
    cut = (offset.norm(dim=-3, keepdim=True) - (barrel - radius)).clamp(min=0)
    # Shifting both discs by half of the cut keeps the overlap centred, so the picture does not move.
    centre = -torch.nn.functional.normalize(offset, dim=-3) * cut / 2

    def distance(point: Tensor) -> Tensor:
        return torch.hypot(cells[:, None] - point[..., 0, :, :], cells - point[..., 1, :, :])

    depth = torch.minimum(radius - distance(centre), barrel - distance(centre + offset))
    kernels = (depth + 0.5).clamp(0, 1) * (
        1 + character.rim * (1 - depth.clamp(min=0) / max(radius, 1e-6)) ** 4
    )
    return kernels / kernels.sum((-2, -1), keepdim=True)


def defocus(linear: Tensor, lens: Lens, disparity: float) -> Tensor:
    """Blur a (3, height, width) image in linear light, blending between the kernels of a coarse grid."""
    _, height, width = linear.shape
    radius = blur_radius(lens, disparity, max(height, width))
    cell, reach = math.ceil(max(height, width) / _CELLS_ACROSS), math.ceil(radius)
    ys, xs = (
        torch.arange(math.ceil(side / cell) + 1, device=linear.device) * cell for side in (height, width)
    )
    field = torch.cartesian_prod(ys - height / 2, xs - width / 2) / math.hypot(height / 2, width / 2)
    kernels = lens_kernels(lens, radius, field / field.norm(dim=1, keepdim=True).clamp(min=1))
    padded = mirror_pad(linear, reach)
    if torch.equal(kernels.amin(0), kernels.amax(0)):
        return convolve(padded, kernels[0]).clamp_(0, 1)
    tent = 1 - torch.arange(-cell, cell, device=linear.device).abs() / cell
    blurred = torch.zeros(linear.shape, device=linear.device)
    for (y, x), kernel in zip(torch.cartesian_prod(ys, xs).tolist(), kernels, strict=True):
        top, bottom, left, right = (
            max(0, y - cell),
            min(height, y + cell),
            max(0, x - cell),
            min(width, x + cell),
        )
        weights = tent[top - y + cell : bottom - y + cell, None] * tent[left - x + cell : right - x + cell]
        tile = convolve(padded[:, top : bottom + 2 * reach, left : right + 2 * reach], kernel)
        blurred[:, top:bottom, left:right].addcmul_(tile, weights)
    return blurred.clamp_(0, 1)
