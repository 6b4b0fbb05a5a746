"""MIMO-UNet and MIMO-UNet+ (Cho et al., ICCV 2021)."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rsbench.baselines.networks.base import Context, Network, residual_blocks
from rsbench.baselines.networks.shapes import MimoShape
from rsbench.common.images.tensors import upload


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2)


class _ImageFeatures(nn.Module):
    """The paper's shallow convolutional module, for a shrunken copy of the input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        half = width // 2
        self.layers = nn.ModuleList(
            [
                _conv(3, width // 4, 3),
                _conv(width // 4, half, 1),
                _conv(half, half, 3),
                _conv(half, width - 3, 1),
            ]
        )
        self.mix = _conv(width, width, 1)

    def forward(self, image: Tensor) -> Tensor:
        features = image
        for layer in self.layers:
            features = layer(features).relu_()
        return self.mix(torch.cat([image.to(features.dtype), features], 1))


class _Fusion(nn.Module):
    """The paper's asymmetric feature fusion: all three encoder scales, into one skip connection."""

    def __init__(self, widths: list[int], level: int) -> None:
        super().__init__()
        self.level, self.widths = level, widths
        self.squeeze = _conv(sum(widths), widths[level], 1)
        self.refine = _conv(widths[level], widths[level], 3)

    def forward(self, encoded: list[Tensor]) -> Tensor:
        # A 1x1 convolution commutes with nearest resizing, so each scale is mixed at its smaller size.
        # That equals resizing and concatenating first, without the seven-fold tensor.
        mixed = None
        for level, weight in reversed(list(enumerate(self.squeeze.weight.split(self.widths, 1)))):
            step = 2 ** max(0, self.level - level)
            # Sliced, since oneDNN's strided 1x1 convolution corrupts memory on CPUs without AVX-512.
            part = F.conv2d(
                encoded[level][..., ::step, ::step], weight, self.squeeze.bias if level == 0 else None
            )
            if mixed is not None:
                part += F.interpolate(mixed, scale_factor=2) if level >= self.level else mixed
            mixed = part
        return self.refine(part.relu_())


class MimoUnet(Network):
    size_multiple = 4

    def __init__(self, shape: MimoShape) -> None:
        super().__init__()
        widths = [shape.width, 2 * shape.width, 4 * shape.width]
        self.dropout, self.bytes_per_pixel = shape.dropout, 40 * shape.width
        self.entries = nn.ModuleList(
            [_conv(3, widths[0], 3), *(_conv(size, 2 * size, 3, 2) for size in widths[:2])]
        )
        self.image_features = nn.ModuleList(map(_ImageFeatures, widths[1:]))
        self.attentions = nn.ModuleList(_conv(size, size, 3) for size in widths[1:])
        self.encoders = nn.ModuleList(residual_blocks(shape.blocks, size, 3) for size in widths)
        self.fusions = nn.ModuleList(_Fusion(widths, level) for level in range(2))
        self.ups = nn.ModuleList(nn.ConvTranspose2d(2 * size, size, 4, 2, 1) for size in widths[:2])
        self.merges = nn.ModuleList(_conv(2 * size, size, 1) for size in widths[:2])
        self.decoders = nn.ModuleList(residual_blocks(shape.blocks, size, 3) for size in widths)
        self.exits = nn.ModuleList(_conv(size, 3, 3) for size in widths)

    def forward(self, image: Tensor, context: Context) -> list[Tensor]:
        images = [image, *(F.interpolate(image, scale_factor=scale) for scale in (0.5, 0.25))]
        features, encoded = image, []
        for level in range(3):
            features = self.entries[level](features).relu_()
            if level:
                shallow = self.image_features[level - 1](images[level])
                features = self.attentions[level - 1](features * shallow).add_(features)
            features = self.encoders[level](features)
            encoded.append(features)
        outputs = []
        for level in (2, 1, 0):
            if level < 2:
                skip = self._drop_channels(self.fusions[level](encoded), context, level)
                features = self.merges[level](torch.cat([self.ups[level](features).relu_(), skip], 1)).relu_()
            features = self.decoders[level](features)
            outputs.append(images[level] + self.exits[level](features))
        return outputs

    def training_pair(self, image: Tensor, target: Tensor) -> tuple[Tensor, list[Tensor]]:
        return image, [*(F.interpolate(target, scale_factor=s, mode="bilinear") for s in (0.25, 0.5)), target]

    def _drop_channels(self, features: Tensor, context: Context, level: int) -> Tensor:
        if not (self.training and self.dropout):
            return features
        draws = np.array(
            [np.random.default_rng([seed, level]).random(features.shape[1]) for seed in context.seeds]
        )
        kept = torch.from_numpy((draws >= self.dropout) / (1 - self.dropout)).to(features.dtype)
        return features * upload(kept, features.device)[..., None, None]
