"""The base blur and its saturation mask: an average of frames, or a convolution."""

from collections.abc import Iterable
from itertools import product

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rsbench.pixels import PEAKS, new_image, to_unit
from rsbench.synth.colour import encode_, to_linear

# Below this, a value is the FFT's rounding and not light.
_FFT_ERROR = 2e-6
_TILE = 256


def average_frames(frames: Iterable[Tensor], linear_light: bool) -> tuple[Tensor, Tensor]:
    """The encoded mean of (..., 3, height, width) frames, and the share that were saturated, by channel."""
    decode = to_linear if linear_light else to_unit
    count = 0
    for count, frame in enumerate(frames, 1):
        if count == 1:
            light, saturated = decode(frame), _saturated(frame).to(torch.int16)
        else:
            light += decode(frame)
            saturated += _saturated(frame)
    return encode_(light.div_(count)) if linear_light else light.div_(count), saturated / count


def blur_with_kernels(sharp: Tensor, kernels: Tensor, linear_light: bool) -> tuple[Tensor, Tensor]:
    """Blur (samples, 3, height, width) images, and their saturated pixels, each with its own kernel."""
    radius = kernels.shape[-1] // 2
    height, width = sharp.shape[2:]
    blur, mask = new_image(sharp), new_image(sharp)
    # The CPU transforms tiles that fit its cache, and skips the many that have no saturated pixel.
    step = max(_TILE - 2 * radius, 2 * radius) if sharp.is_cpu else max(height, width)
    padded = mirror_pad(sharp, radius)
    size = _fast_size(min(step, height) + 2 * radius), _fast_size(min(step, width) + 2 * radius)
    spectrum = torch.fft.rfft2(kernels[:, None], size)

    def blurred(values: Tensor) -> Tensor:
        result = _convolve_spectrum(values, spectrum, size, radius).contiguous()
        # Rounding must neither leave 0..1 nor keep a fully white area from reaching 1.
        return F.threshold(result, _FFT_ERROR, 0, inplace=True).mul_(1 + _FFT_ERROR).clamp_(max=1)

    for top, left in product(range(0, height, step), range(0, width, step)):
        tile = padded[..., top : top + step + 2 * radius, left : left + step + 2 * radius]
        place, saturated = np.s_[..., top : top + step, left : left + step], _saturated(tile)
        blur[place] = encode_(blurred(to_linear(tile))) if linear_light else blurred(to_unit(tile))
        mask[place] = blurred(saturated.float()) if saturated.max() else 0
    return blur, mask


def convolve(padded: Tensor, kernel: Tensor) -> Tensor:
    """True convolution with a square, odd-sided kernel, keeping the part that it covers fully."""
    size = _fast_size(padded.shape[-2]), _fast_size(padded.shape[-1])
    return _convolve_spectrum(padded, torch.fft.rfft2(kernel, size), size, kernel.shape[-1] // 2)


def _convolve_spectrum(padded: Tensor, spectrum: Tensor, size: tuple[int, int], radius: int) -> Tensor:
    whole = torch.fft.irfft2(torch.fft.rfft2(padded, size).mul_(spectrum), size)
    return whole[..., 2 * radius : padded.shape[-2], 2 * radius : padded.shape[-1]]


def _fast_size(length: int) -> int:
    return 16 * cv2.getOptimalDFTSize(-(-length // 16))


def mirror_pad(images: Tensor, radius: int) -> Tensor:
    """Mirror the last two axes outwards, repeatedly if they are shorter than the radius."""
    rows, columns = (
        torch.tensor(np.pad(range(side), radius, "reflect"), device=images.device)
        for side in images.shape[-2:]
    )
    # PyTorch cannot select from uint16, but can from the same bits as int16.
    padded = (
        (images.view(torch.int16) if images.dtype == torch.uint16 else images)
        .contiguous()
        .index_select(-2, rows)
    )
    before, after = padded[..., columns[:radius]], padded[..., columns[len(columns) - radius :]]
    return torch.cat([before, padded, after], -1).view(images.dtype)


def _saturated(image: Tensor) -> Tensor:
    """1 where a value is at its format's maximum, else 0."""
    if image.dtype == torch.uint8:
        # Three times as fast as a comparison, which the CPU does not vectorise.
        return image.clamp(min=254).sub_(254)
    return (image.float() >= PEAKS.get(image.dtype, 1)).to(torch.uint8)
