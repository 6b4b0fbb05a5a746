"""A sharp cut-out over a background that a lens has blurred."""

from typing import Any

import torch
from torch import Tensor

from rsbench.errors import InputError
from rsbench.loaders.lenses import Lens
from rsbench.pixels import to_unit
from rsbench.synth.colour import encode_, to_linear
from rsbench.synth.inputs import as_rgb_tensor, repeatable
from rsbench.synth.lens_blur import blur_radius, defocus


def render_bokeh(background: Any, foreground: Any, alpha: Any, lens: str, disparity: float) -> Tensor:
    """One (3, height, width) image in 0..1, through a lens named like `Sony50mmf1.8BS`.

    The three images have one size. Wherever `alpha` is 1, the result is exactly the foreground.
    """
    background, foreground, alpha = (
        as_rgb_tensor(image, "a bokeh layer") for image in (background, foreground, alpha)
    )
    if not background.shape == foreground.shape == alpha.shape or background.ndim != 3:
        raise InputError("The background, foreground and alpha must be single images of one size.")
    optics = Lens.parse(lens)
    if not 0 <= blur_radius(optics, disparity, 1000) <= 100:
        raise InputError(
            f"{lens} at disparity {disparity} would blur over a tenth of the picture. Lower the disparity."
        )
    with repeatable(background):
        alpha = to_unit(alpha[:1])
        blended = defocus(to_linear(background), optics, disparity).lerp_(to_linear(foreground), alpha)
        return torch.lerp(encode_(blended), to_unit(foreground), alpha.floor_())
