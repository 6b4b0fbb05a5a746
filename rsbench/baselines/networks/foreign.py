"""Other people's restoration networks, through spandrel."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch import Tensor

from rsbench.baselines.networks.base import Context, Network
from rsbench.errors import InputError


class ForeignNetwork(Network):
    bytes_per_pixel = 8000

    def __init__(self, content: Mapping[str, Any], path: Path) -> None:
        super().__init__()
        unknown = f"{path} is not an SRN, MIMO-UNet or EBokehNet checkpoint"
        try:
            import spandrel
        except ImportError:
            raise InputError(
                f"{unknown}. For other networks: pip install spandrel spandrel-extra-arches"
            ) from None
        # Restormer and MPRNet are packaged apart, as their licences are restrictive.
        with suppress(ImportError):
            import spandrel_extra_arches

            spandrel_extra_arches.install(ignore_duplicates=True)
        try:
            found = spandrel.ModelLoader().load_from_state_dict(dict(content))
        except (spandrel.UnsupportedModelError, RuntimeError, KeyError, AttributeError, ValueError):
            raise InputError(
                f"{unknown}, nor one that spandrel knows. Run it with its authors' code."
            ) from None
        if (
            not isinstance(found, spandrel.ImageModelDescriptor)
            or found.scale != 1
            or found.input_channels != 3
        ):
            raise InputError(
                f"{path} does not map an RGB image to one of the same size. Choose a restoration model."
            )
        self.descriptor = found
        self.model, self.name = found.model, str(found.architecture.name)

    def forward(self, image: Tensor, context: Context) -> list[Tensor]:
        # The descriptor pads to the model's own multiple, and crops back.
        return [self.descriptor(image)]
