"""What a consumer camera does to a developed picture: denoising, sharpening and JPEG."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from rsbench.common.images.files import encode_image
from rsbench.common.images.tensors import to_pixels, to_tensor, to_unit, upload
from rsbench.synth.operations import joined, smoothed
from rsbench.synth.parameters import Parameters
from rsbench.synth.variants import Variant

# Gaussian deviations in pixels: of what counts as detail, and of the area over which its strength is judged.
_DETAIL, _NEIGHBOURHOOD = 1.0, 1.5


def finish(variant: Variant, parameters: Sequence[Parameters], images: Tensor) -> Tensor:
    """Of encoded (samples, 3, height, width) images."""
    if variant.colour_denoising or variant.denoising or variant.sharpening:
        # BT.601's brightness, as in JPEG.
        brightness = (
            (0.299 * images[:, :1]).add_(images[:, 1:2], alpha=0.587).add_(images[:, 2:], alpha=0.114)
        )
        colour = smoothed(images - brightness, variant.colour_denoising)
        images = colour.add_(_retouched(variant, brightness)).clamp_(0, 1)
    if not variant.jpeg_quality_range:
        return images
    compressed = [_through_jpeg(image, drawn) for image, drawn in zip(images.cpu(), parameters, strict=True)]
    return to_unit(upload(joined(compressed), images.device))


def _retouched(variant: Variant, brightness: Tensor) -> Tensor:
    """Faint detail is taken for noise and fades, as in Lee's filter; what is left is strengthened."""
    if not (variant.denoising or variant.sharpening):
        return brightness
    base = smoothed(brightness, _DETAIL)
    detail = brightness - base
    if variant.denoising:
        strength = smoothed(detail.square(), _NEIGHBOURHOOD)
        detail.mul_(strength / (strength + (variant.denoising / 255) ** 2))
    return torch.add(base, detail, alpha=1 + variant.sharpening)


def _through_jpeg(image: Tensor, drawn: Parameters) -> Tensor:
    assert drawn.jpeg_quality
    data = np.frombuffer(encode_image(to_pixels(image), ".jpg", drawn.jpeg_quality), np.uint8)
    return to_tensor(cv2.cvtColor(cv2.imdecode(data, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB))[None]  # type: ignore[arg-type]
