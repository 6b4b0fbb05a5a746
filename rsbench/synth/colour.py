"""The sRGB curve, on tensors of stored levels or of floats in 0..1."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from rsbench.pixels import PEAKS, to_unit

_RESPONSE_STEPS = 2**16


def to_linear(encoded: Tensor) -> Tensor:
    """Linear light as a new float32 tensor, laid out in memory like its source."""
    if encoded.dtype in PEAKS:
        levels = encoded.to(torch.int32)
        return look_up(_decoding_table(encoded.dtype, encoded.device), levels)
    encoded = encoded.float().clamp(0, 1)
    # Written so that white stays exactly 1, which marks it as saturated.
    return torch.where(encoded <= 0.04045, encoded / 12.92, (1 + (encoded - 1) / 1.055) ** 2.4)


def look_up(table: Tensor, indices: Tensor) -> Tensor:
    """`table[indices]` for a dense tensor in any memory layout; several times faster than indexing."""
    flat = indices.as_strided((indices.numel(),), (1,))
    return table.index_select(0, flat).as_strided(indices.shape, indices.stride())


def encode_(linear: Tensor) -> Tensor:
    """Apply the sRGB curve. The argument, in 0..1, is overwritten."""
    # A power by exp2 and log2 takes half the time of `pow`; the curve lies under its straight part.
    curve = linear.clamp(min=0.0031308).log2_().mul_(1 / 2.4).exp2_().sub_(1).mul_(1.055).add_(1)
    return torch.minimum(curve, linear.mul_(12.92), out=curve)


def respond_(linear: Tensor, polynomial: tuple[float, ...] | None) -> Tensor:
    """A camera's response, or else the sRGB curve, by table: within 1e-4. The argument is overwritten."""
    levels = linear.mul_(_RESPONSE_STEPS).round_().to(torch.int32)
    return look_up(_response_table(polynomial, linear.device), levels)


@cache
def _response_table(polynomial: tuple[float, ...] | None, device: torch.device) -> Tensor:
    linear = np.linspace(0, 1, _RESPONSE_STEPS + 1)
    encoded = (
        torch.tensor(np.polyval(polynomial[::-1], linear)) if polynomial else encode_(torch.tensor(linear))
    )
    return encoded.clamp_(0, 1).to(device, torch.float32)


@cache
def _decoding_table(dtype: torch.dtype, device: torch.device) -> Tensor:
    return to_linear(to_unit(torch.arange(PEAKS[dtype] + 1).to(dtype))).to(device)
