"""The base blur and its saturation mask: an average of frames, or a convolution."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

from rsbench.common.images.tensors import new_image, to_unit
from rsbench.synth.blur.clipping import Clipping, add_saturated_, saturated
from rsbench.synth.blur.convolution import Place, Tiling
from rsbench.synth.colour import encode_, to_linear

# Below this, a value is the FFT's rounding and not light.
_FFT_ERROR = 2e-6
_TILE = 256


def average_frames(
    frames: Iterable[Tensor], linear_light: bool, clipping: Clipping | None
) -> tuple[Tensor, Tensor]:
    """The encoded mean of (3, height, width) frames, and the share that were saturated, by channel."""
    decode = to_linear if linear_light else to_unit
    count = 0
    for count, frame in enumerate(frames, 1):
        if count == 1:
            light = decode(frame)
            mask = torch.zeros_like(light, dtype=torch.float32 if clipping else torch.int16)
        else:
            light += decode(frame)
        add_saturated_(mask, frame, clipping)
    return encode_(light.div_(count)) if linear_light else light.div_(count), mask / count


def blur_with_kernels(
    sharp: Tensor, kernels: Tensor, linear_light: bool, clipping: Clipping | None
) -> tuple[Tensor, Tensor]:
    """Blur (samples, 3, height, width) images, and their saturated pixels, each with its own kernel."""
    radius = kernels.shape[-1] // 2
    size = sharp.shape[2:]
    tiling = Tiling(size, [_tile_side(side, radius) for side in size] if sharp.is_cpu else size, radius)
    spectrum = tiling.kernel_spectrum(kernels[:, None])

    def blurred(values: Tensor, place: Place) -> Tensor:
        result = tiling.convolved(tiling.spectrum(values) * spectrum, place).contiguous()
        # Rounding must neither leave 0..1 nor keep a fully white area from reaching 1.
        return F.threshold(result, _FFT_ERROR, 0, inplace=True).mul_(1 + _FFT_ERROR).clamp_(max=1)

    blur, mask = new_image(sharp), new_image(sharp)
    for place in tiling:
        tile = tiling.cut(sharp, place)
        clipped = saturated(tile, clipping)
        blur[..., place[0], place[1]] = (
            encode_(blurred(to_linear(tile), place)) if linear_light else blurred(to_unit(tile), place)
        )
        mask[..., place[0], place[1]] = 0 if clipped is None else blurred(clipped.float(), place)
    return blur, mask


def _tile_side(side: int, radius: int) -> int:
    """`_TILE` with its border. A side that is only a little longer, as a training crop's is, stays whole."""
    step = max(_TILE - 2 * radius, 2 * radius)
    return side if side < 1.5 * step else step
