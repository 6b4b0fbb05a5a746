"""EBokehNet's inputs besides the image, as its authors' code computes them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from rsbench.baselines.networks.base import Context, Network
from rsbench.baselines.networks.shapes import BokehShape, Shape
from rsbench.common.images.tensors import Window, upload
from rsbench.errors import InputError
from rsbench.loaders import Sample
from rsbench.loaders.lenses import Lens

Lenses = tuple[float, float] | None
"""The strength and the brand's factor, for a network that takes them."""

_BRAND_FACTORS = {"Canon": 1.0, "Sony": -1.0}
_NO_BRAND = 1.0


def lenses_for(network: Network, sample: Sample, overrides: Mapping[str, Any] | None = None) -> Lenses:
    if not network.needs_lenses:
        return None
    if network.by_aperture and "disparity" in (overrides or {}):
        raise InputError("This model uses only the f-numbers here. Leave out `disparity`.")
    meta = {**sample.meta, **(overrides or {})}
    return lens_inputs(meta, sample.id, network.by_aperture, network.needs_brand)


def lens_inputs(
    meta: Mapping[str, Any], sample_id: str, by_aperture: bool | None = None, needs_brand: bool = False
) -> tuple[float, float]:
    """The strength of the change, where 0.5 is none, and the target brand's factor.

    Unless it is told, it goes by the apertures alone where there is no disparity.
    """
    by_aperture = "disparity" not in meta if by_aperture is None else by_aperture
    needed = ["source_lens", "target_lens", *([] if by_aperture else ["disparity"])]
    if missing := [key for key in needed if key not in meta]:
        what = "lenses" if missing == needed else " and ".join(missing).replace("_", " ")
        listing = "" if meta.keys() & needed else " in a meta.txt beside the images"
        raise InputError(
            f"This model needs the {what} of {sample_id!r}. Add that to the data{listing}; or, to predict, "
            f"pass {', '.join(f'`{key}`' for key in missing)}."
        )
    source, target = Lens.parse(meta["source_lens"]), Lens.parse(meta["target_lens"])
    if by_aperture:
        # A blur's radius goes with 1/F. With 2^-F, all of f/8 to f/22 would look the same to the network.
        change, factor = 1 / target.f_number - 1 / source.f_number, _NO_BRAND
    else:
        # The paper has F^-2 and no clip; the code, and so its weights, have 2^-F.
        change = (2**-target.f_number - 2**-source.f_number) * float(meta["disparity"]) / 50
        factor = _BRAND_FACTORS.get(target.brand or "", _NO_BRAND)
    if needs_brand and target.brand not in _BRAND_FACTORS:
        raise InputError(
            f"This model renders the look of a {' or a '.join(_BRAND_FACTORS)} lens, and the target lens of "
            f"{sample_id!r} is {meta['target_lens']}. Name one like Sony50mmf{target.f_number}BS, or train "
            "without brands: `network.lens_stages=[]`."
        )
    return (min(max(change, -1), 1) + 1) / 2, factor


def check_lenses(shape: Shape, samples: Iterable[Sample]) -> None:
    """A network must be trained on the same inputs that it will predict from."""
    if not isinstance(shape, BokehShape) or not shape.conditioned:
        return
    for sample in samples:
        lens_inputs(sample.meta, sample.id, shape.by_aperture, shape.needs_brand)
        if shape.by_aperture and "disparity" in sample.meta:
            raise InputError(
                f"{sample.id!r} has a disparity, which this network would not take. "
                "Pass `network.conditioned=True`."
            )


def position_map(window: Window, height: int, width: int, like: Tensor) -> Tensor:
    """(2, height, width): x rightwards and y upwards. The long side spans 0..1, and the short is centred."""
    long_side = max(window.picture_height, window.picture_width)

    def axis(start: int, count: int, side: int) -> Tensor:
        steps = torch.arange(start, start + count, dtype=like.dtype, device=like.device)
        return 0.5 + (steps / max(1, side - 1) - 0.5) * (side / long_side)

    across = axis(window.left, width, window.picture_width)
    down = axis(window.top, height, window.picture_height)
    return torch.stack(torch.broadcast_tensors(across, 1 - down[:, None]), -1).permute(2, 0, 1)


def make_context(
    network: Network, images: Tensor, windows: Sequence[Window], lenses: Sequence[tuple[float, float]]
) -> Context:
    context = Context()
    if network.needs_position:
        height, width = images.shape[2:]
        maps = [position_map(window, height, width, images).permute(1, 2, 0) for window in windows]
        context = context._replace(position=torch.stack(maps).permute(0, 3, 1, 2))
    if network.needs_lenses:
        strength, brand = upload(torch.tensor(lenses, dtype=images.dtype), images.device).T[
            ..., None, None, None
        ]
        context = context._replace(strength=strength, brand=brand)
    return context
