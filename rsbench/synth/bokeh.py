"""A sharp cut-out over a background that a lens has blurred."""

from typing import Any

from torch import Tensor

from rsbench.errors import InputError
from rsbench.loaders.lenses import Lens
from rsbench.pixels import new_image, to_unit
from rsbench.synth.colour import encode_, to_linear
from rsbench.synth.inputs import as_rgb_tensor, repeatable
from rsbench.synth.lens_blur import blur_radius, defocused_cells
from rsbench.synth.operations import is_blank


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
    image = new_image(background)
    with repeatable(background):
        for place, light in defocused_cells(background, optics, disparity):
            if is_blank(alpha[0][place]):
                image[:, *place] = encode_(light)
                continue
            subject, cover = foreground[:, *place].contiguous(), to_unit(alpha[0][place])
            blended = encode_(light.lerp_(to_linear(subject), cover))
            image[:, *place] = blended.lerp_(to_unit(subject), cover.floor_())
    return image
