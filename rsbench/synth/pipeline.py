"""From a base blur to a realistic one: saturation, noise and the camera, for a batch on any device."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rsbench.pixels import PEAKS, new_image, to_unit
from rsbench.synth.colour import encode_, respond_, to_linear
from rsbench.synth.isp import BORDER, Sensor
from rsbench.synth.noise import RandomLevels, normal
from rsbench.synth.parameters import Parameters
from rsbench.synth.variants import Variant

# The CPU renders a large image in bands of about this many pixels, which stay in its cache.
_BAND_PIXELS = 100_000


def render_blur(
    variant: Variant,
    parameters: Sequence[Parameters],
    base: Tensor,
    mask: Tensor | None,
    real: Tensor | None = None,
    margin: int = 0,
) -> Tensor:
    """Render (samples, 3, height, width) encoded images, and cut `margin` pixels from each side."""
    if variant.noise == "none" and variant.saturation == "none":
        return to_unit(trim(base, margin))
    height, width = (side - 2 * margin for side in base.shape[2:])
    border = BORDER if variant.noise == "camera" else 0
    layers = [base, *([] if variant.saturation == "none" else [mask, real])]
    layers = [layer if layer is None else _with_border(layer, margin, border) for layer in layers]
    random = RandomLevels([drawn.noise_seed for drawn in parameters], base.device)
    sensor = Sensor(parameters, base.device) if border else None
    rows = max(2, _BAND_PIXELS // width // 2 * 2) if base.is_cpu else height + 1

    blur, above = new_image(trim(base, margin)) if height > rows else None, None
    for top in range(0, height, rows):
        window = [layer if layer is None else layer[:, :, top : top + rows + 2 * border] for layer in layers]
        linear = _saturate(variant, parameters, *window)
        clipped = trim(linear, border).floor() if variant.saturation != "none" else None
        if sensor:
            raw = sensor.capture(linear, random)
            # Bands overlap, and must agree on the noise of the cells that they share.
            if above is not None:
                raw[:, :, :border] = above
            above = raw[:, :, -border:]
            linear = sensor.develop(raw)
            band = respond_(_restore_(linear, clipped), variant.camera.response)
        else:
            band = encode_(linear)
            if variant.noise == "gaussian":
                noise = normal(random.like(band))
                band.addcmul_(noise, _per_sample([drawn.gaussian_std for drawn in parameters], band))
                band = _restore_(band.clamp_(0, 1), clipped)
        band = band[:, :, : height - top, :width]
        if blur is None:
            return band
        blur[:, :, top : top + rows] = band
    return blur


def render_target(variant: Variant, sharp: Tensor, margin: int = 0) -> Tensor:
    """A camera with its own response curve changes the target too."""
    if variant.noise == "camera" and variant.camera.response:
        return respond_(to_linear(trim(sharp, margin)), variant.camera.response)
    return to_unit(trim(sharp, margin))


def trim(images: Tensor, margin: int) -> Tensor:
    return images[..., margin : -margin or None, margin : -margin or None]


def _with_border(images: Tensor, margin: int, border: int) -> Tensor:
    """The part to keep, with `border` pixels around it and even sides; mirrored where the image ends."""
    if not border:
        return trim(images, margin)
    extra_y, extra_x = (side % 2 for side in images.shape[2:])
    grow = border - margin
    # Mirroring without repeating the edge keeps the Bayer phase. `F.pad` would reorder the memory.
    pixels = images.permute(0, 2, 3, 1)
    for axis, extra in ((1, extra_y), (2, extra_x)):
        size = pixels.shape[axis]
        kept = pixels.narrow(axis, max(0, -grow), size + min(0, grow) + min(0, grow + extra))
        before = [pixels.narrow(axis, step, 1) for step in range(grow, 0, -1)]
        after = [pixels.narrow(axis, size - 2 - step, 1) for step in range(grow + extra)]
        pixels = torch.cat([*before, kept, *after], axis) if after else kept
    return pixels.permute(0, 3, 1, 2)


def _saturate(
    variant: Variant,
    parameters: Sequence[Parameters],
    base: Tensor,
    mask: Tensor | None = None,
    real: Tensor | None = None,
) -> Tensor:
    linear = to_linear(base)
    if mask is None:
        return linear
    if real is not None and variant.saturation == "oracle":
        return torch.where(mask.float() > 0, to_linear(real), linear)
    alphas = [(drawn.alpha or 0) / PEAKS.get(mask.dtype, 1) for drawn in parameters]
    return linear.addcmul_(mask.float(), _per_sample(alphas, linear)).clamp_(0, 1)


def _restore_(image: Tensor, clipped: Tensor | None) -> Tensor:
    """A clipped sensor site has no noise, so white goes back wherever the blur reached it."""
    return image if clipped is None else torch.maximum(image, clipped, out=image)


def _per_sample(values: Sequence[float | None], like: Tensor) -> Tensor:
    return like.new_tensor(values).view(-1, 1, 1, 1)
