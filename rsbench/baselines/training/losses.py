"""The usual losses and a user's own, each summed over a network's scales."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from rsbench.common.user_code import blaming, load_code
from rsbench.errors import InputError
from rsbench.scoring.metrics.backbone_weights import find_weights
from rsbench.scoring.metrics.perceptual import Backbone

Loss = Callable[[Sequence[Tensor], Sequence[Tensor]], Tensor]


def l1_fft(output: Tensor, target: Tensor) -> Tensor:
    """MIMO-UNet's: L1, plus a tenth of the L1 over the real and imaginary parts of the full, unscaled FFT."""
    error = output - target
    return error.abs().mean() + 0.1 * torch.view_as_real(torch.fft.fft2(error)).abs().mean()


def similarity(output: Tensor, target: Tensor) -> Tensor:
    """A differentiable SSIM. torchmetrics takes seconds to import, so only runs that use it do."""
    from torchmetrics.functional.image import structural_similarity_index_measure

    return cast(Tensor, structural_similarity_index_measure(output, target, data_range=1.0))


def charbonnier(output: Tensor, target: Tensor) -> Tensor:
    """MPRNet's and Uformer's, with an epsilon of 0.001."""
    return ((output - target).square() + 1e-6).sqrt().mean()


def negative_psnr(output: Tensor, target: Tensor) -> Tensor:
    """HINet's and NAFNet's, image by image."""
    return 10 * ((output - target).square().mean((1, 2, 3)) + 1e-8).log10().mean()


_PLAIN: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mse": F.mse_loss,
    "l1": F.l1_loss,
    "l1-fft": l1_fft,
    "charbonnier": charbonnier,
    "psnr": negative_psnr,
}
WITH_VGG = "l1-ssim-vgg"
LOSSES = (*_PLAIN, WITH_VGG)


def make_loss(name: str, device: torch.device, vgg_weights: str | None = None) -> Loss:
    at_one_scale = (
        _l1_ssim_vgg(vgg_weights, device) if name == WITH_VGG else _PLAIN.get(name) or _own(name, device)
    )
    return lambda outputs, targets: torch.stack(list(map(at_one_scale, outputs, targets))).sum()


def _own(address: str, device: torch.device) -> Callable[[Tensor, Tensor], Tensor]:
    code = load_code(address, "loss")
    with blaming(f"Making the loss {code.label}"):
        function: Any = code.target() if inspect.isclass(code.target) else code.target
        function = function.to(device) if isinstance(function, torch.nn.Module) else function

    def loss(output: Tensor, target: Tensor) -> Tensor:
        with blaming(f"The loss {code.label}"):
            value = function(output, target)
        if not (
            isinstance(value, Tensor) and value.numel() == 1 and value.requires_grad >= output.requires_grad
        ):
            raise InputError(
                f"The loss {code.label} must return a tensor of one number, made from the output."
            )
        return value.reshape(())

    return loss


def _l1_ssim_vgg(weights: str | None, device: torch.device) -> Callable[[Tensor, Tensor], Tensor]:
    """EBokehNet's on EBB!. The paper does not define its VGG term; ours is L1 at VGG-16's five stages."""
    try:
        vgg = Backbone(find_weights("vgg", weights)).to(device)
    except InputError as error:
        raise InputError(
            str(error).replace("lpips_weights", "vgg_weights").replace("metrics='psnr,ssim'", "loss='l1'")
        ) from None

    def loss(output: Tensor, target: Tensor) -> Tensor:
        stages = (vgg.stages(vgg.first_stage(images)) for images in (output, target))
        features = torch.stack(list(map(F.l1_loss, *stages))).mean()
        return 0.5 * F.l1_loss(output, target) + 0.05 * (1 - similarity(output, target)) + 0.1 * features

    return loss
