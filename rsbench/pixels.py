"""Between stored pixels (height x width x RGB arrays) and tensors (RGB x height x width)."""

import numpy as np
import torch
from torch import Tensor

from rsbench.images import Pixels

PEAKS = {torch.uint8: 255, torch.uint16: 65535}
_LARGE = 1_000_000
_BAND_ROWS = 32


def to_tensor(pixels: Pixels) -> Tensor:
    """A view of the same levels, channels first in shape and last in memory."""
    return torch.from_numpy(np.require(pixels, requirements=["C", "W"])).movedim(-1, -3)


def to_unit(image: Tensor) -> Tensor:
    """A new float32 tensor in 0..1, from stored levels or floats."""
    if image.dtype not in PEAKS:
        return image.float().clamp(0, 1)
    if image.numel() <= _LARGE or not image.is_cpu:
        return image.float().div_(PEAKS[image.dtype])
    # In bands, so that the division finds each one still in the cache.
    unit = new_image(image)
    for band, levels in zip(unit.split(_BAND_ROWS, -2), image.split(_BAND_ROWS, -2), strict=True):
        band.copy_(levels).div_(PEAKS[image.dtype])
    return unit


def new_image(like: Tensor) -> Tensor:
    """An uninitialised float32 image of the same shape and memory layout."""
    layout = torch.empty_like(like, dtype=torch.float32, device="meta" if like.is_cpu else None)
    if not like.is_cpu:
        return layout
    # NumPy asks for huge pages, which fill several times faster than the small ones that PyTorch gets.
    return torch.from_numpy(np.empty(like.numel(), np.float32)).as_strided(layout.shape, layout.stride())


def to_pixels(image: Tensor, deep: bool = False) -> Pixels:
    """Floats in 0..1 as 8-bit levels, or 16-bit if `deep`, clipped and rounded to nearest."""
    dtype = torch.uint16 if deep else torch.uint8
    levels = image.detach().float().clamp(0, 1).mul_(PEAKS[dtype]).round_().to(dtype)
    return levels.movedim(-3, -1).contiguous().cpu().numpy()
