"""What the trainer and the predictor ask of a network."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn


class Context(NamedTuple):
    """What goes with a batch besides its pixels. Each network reads what it needs."""

    strength: Tensor | None = None
    brand: Tensor | None = None
    """Both (samples, 1, 1, 1)."""
    position: Tensor | None = None
    """(samples, 2, height, width): where each pixel lies in the whole picture."""
    seeds: Sequence[int] = ()
    """One for each training sample, so that dropout does not depend on how a batch is shared out."""


class Network(nn.Module):
    """Maps RGB in 0..1 to a list of outputs, coarsest first. The last is the prediction."""

    size_multiple = 1
    padding = "reflect"
    needs_lenses = False
    needs_position = False
    bytes_per_pixel = 2000
    """About the peak memory of a float32 prediction."""

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def forward(self, image: Tensor, context: Context) -> list[Tensor]:
        raise NotImplementedError

    def training_pair(self, image: Tensor, target: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The input to train on, and the target of each output."""
        return image, [target]


class ResidualBlock(nn.Module):
    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, kernel, padding=kernel // 2)
        self.second = nn.Conv2d(width, width, kernel, padding=kernel // 2)

    def forward(self, features: Tensor) -> Tensor:
        return self.second(self.first(features).relu_()).add_(features)


def residual_blocks(count: int, width: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(*(ResidualBlock(width, kernel) for _ in range(count)))
