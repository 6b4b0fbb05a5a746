"""LPIPS v0.1 (Zhang et al., 2018) and DISTS (Ding et al., 2020), on ImageNet backbones.

Their small learned weights are the ones that torchmetrics ships.
"""

import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property, lru_cache, partial
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rsbench.common.images.tensors import current_device, upload
from rsbench.common.library_settings import full_float32
from rsbench.common.tensorfiles import read_tensors
from rsbench.errors import InputError
from rsbench.scoring.metrics.backbone_weights import BackboneWeights, find_weights
from rsbench.scoring.metrics.record import Compared, Metric, Options

_MEAN = (0.485, 0.456, 0.406)
_DEVIATION = (0.229, 0.224, 0.225)
_CACHED_VALUES, _BAND_ROWS = 65_536, 32
_NEEDS = {"alex": {"min_side": 31, "bytes_per_pixel": 140}, "vgg": {"min_side": 16, "bytes_per_pixel": 1340}}
_lock = threading.RLock()


class Backbone(nn.Module):
    """Five stages of features of RGB images in 0..1."""

    def __init__(self, weights: BackboneWeights) -> None:
        super().__init__()
        with torch.device("meta"):
            self.features, self.taps = _alexnet() if weights.net == "alex" else _vgg16()
        # torchvision and timm say `features.3`; a saved `lpips` model says `net.slice2.3`.
        stored = {
            re.sub(r"^(features|net\.slice\d)\.", "", k): v
            for k, v in read_tensors(weights.path, weights.origin == "imagenet").items()
        }
        try:
            backbone = {key: stored[key].float().clone() for key in self.features.state_dict()}
            self.features.load_state_dict(backbone, assign=True)
        except (KeyError, RuntimeError, AttributeError):
            raise InputError(
                f"{weights.path} does not hold the {weights.net} backbone. Name torchvision's ImageNet "
                "weights for the network that `lpips_net` chooses."
            ) from None
        linear = {**_shipped(f"lpips_models/{weights.net}.pth"), **stored}
        self.lpips_weights = nn.ParameterList(
            linear[f"lin{i}.model.1.weight"].flatten() for i in range(len(self.taps))
        )
        if not all(parameter.isfinite().all() for parameter in self.parameters()):
            raise InputError(f"{weights.path} holds NaN or infinite weights. Fetch it again.")
        mean, deviation = torch.tensor([_MEAN, _DEVIATION], dtype=torch.float32).view(2, 3, 1, 1)
        self.offset, self.scale = nn.Parameter(-mean / deviation), nn.Parameter(1 / deviation)
        self.requires_grad_(False).to(memory_format=torch.channels_last)

    @cached_property
    def dists_weights(self) -> Tensor:
        """Two rows, for texture and structure, that sum to 1 together."""
        stored = _shipped("dists_models/weights.pt")
        weights = torch.stack([stored["alpha"].flatten(), stored["beta"].flatten()])
        return (weights / weights.sum()).to(self.lpips_weights[0].device)

    def first_stage(self, images: Tensor) -> Tensor:
        values = torch.addcmul(self.offset, images, self.scale)
        return self.features[: min(self.taps) + 1](values.contiguous(memory_format=torch.channels_last))

    def stages(self, values: Tensor, smooth_pooling: bool = False) -> Iterator[Tensor]:
        """The first stage's output, which is given, and then the others'."""
        for index in range(min(self.taps) + 1, len(self.features) + 1):
            if index - 1 in self.taps:
                yield values
            for layer in self.features[index : index + 1]:
                values = (_l2_pooling if smooth_pooling and isinstance(layer, nn.MaxPool2d) else layer)(
                    values
                )


def prepare_lpips(metric: Metric, options: Options) -> Metric:
    weights = find_weights(options.lpips_net or "alex", options.lpips_weights)
    signature = f"lpips:{weights.net}.v0.1|lpips-weights:{weights.origin}"
    return _prepared(metric, lpips, weights, signature)


def prepare_dists(metric: Metric, options: Options) -> Metric:
    """Weights that the user names are VGG-16's, unless they are for LPIPS on AlexNet."""
    net = options.lpips_net or ("alex" if "lpips" in options.metrics else "vgg")
    weights = find_weights("vgg", options.lpips_weights if net.lower() == "vgg" else None)
    return _prepared(metric, dists, weights, f"dists:full-size|dists-weights:{weights.origin}")


def _prepared(
    metric: Metric, function: Callable[..., float], weights: BackboneWeights, signature: str
) -> Metric:
    # On the CPU: a program may fork, or choose its GPU, after it has made its metrics.
    with _lock:
        _load(weights, "cpu")
    changes = {"function": partial(function, weights), "signature": signature}
    return metric.model_copy(update=changes | _NEEDS[weights.net])


def lpips(weights: BackboneWeights, pair: Compared) -> float:
    with _running(weights) as backbone:
        stages = _paired_stages(backbone, pair, smooth_pooling=False)
        return float(sum(map(_layer_distance, *stages, backbone.lpips_weights)))


def dists(weights: BackboneWeights, pair: Compared) -> float:
    with _running(weights) as backbone:
        stages = _paired_stages(backbone, pair, smooth_pooling=True)
        terms = [_texture_and_structure(*_images(backbone, pair)), *map(_texture_and_structure, *stages)]
        return 1 - float((torch.cat(terms, 1) * backbone.dists_weights).sum())


@contextmanager
def _running(weights: BackboneWeights) -> Iterator[Backbone]:
    """One copy serves all threads."""
    with _lock:
        backbone = _load(weights, current_device())
    with torch.inference_mode(), full_float32, ExitStack() as stack:
        device = backbone.lpips_weights[0].device
        stack.enter_context(torch.autocast(device.type, enabled=False))
        if device.type == "cuda":
            # One pair at a time bounds the GPU's memory.
            stack.enter_context(_lock)
        yield backbone


@lru_cache(maxsize=4)
def _load(weights: BackboneWeights, device: str) -> Backbone:
    return Backbone(weights).to(device)


def _shipped(name: str) -> Mapping[str, Any]:
    """Found without importing the package, which takes seconds."""
    return read_tensors(
        Path(str(distribution("torchmetrics").locate_file(f"torchmetrics/functional/image/{name}"))),
        trusted=True,
    )


def _images(backbone: Backbone, pair: Compared) -> list[Tensor]:
    device = backbone.lpips_weights[0].device
    return [
        torch.from_numpy(image).to(device)[None].float() / pair.peak
        for image in (pair.prediction, pair.target)
    ]


def _paired_stages(backbone: Backbone, pair: Compared, smooth_pooling: bool) -> list[Iterator[Tensor]]:
    """LPIPS and DISTS pool differently, so they can share only the first stage."""
    firsts = pair.kept.pop(backbone, None) or list(map(backbone.first_stage, _images(backbone, pair)))
    if "dists" in pair.metrics and not smooth_pooling:
        pair.kept[backbone] = firsts
    return [backbone.stages(first, smooth_pooling) for first in firsts]


def _l2_pooling(features: Tensor) -> Tensor:
    taps, channels = upload(torch.tensor([0.25, 0.5, 0.25]).float(), features.device), features.shape[1]
    window = torch.outer(taps, taps).repeat(channels, 1, 1, 1)
    # The CPU squares a band at a time, which spares it a second copy of the largest tensors.
    height = features.shape[2]
    rows, bands = _BAND_ROWS if features.is_cpu else height, []
    for top in range(0, height, rows):
        squares = features[:, :, max(0, top - 2) : top + rows].square()
        bands.append(F.conv2d(squares, window, stride=2, padding=1, groups=channels)[:, :, bool(top) :])
    return torch.cat(bands, 2).add_(1e-12).sqrt_()


def _pieces(first: Tensor, second: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """(pixels, channels). On the CPU, pieces that fit the cache save several passes over main memory."""
    first, second = (features[0].permute(1, 2, 0).flatten(0, 1) for features in (first, second))
    pixels = len(first) if first.is_cuda else _CACHED_VALUES // first.shape[1]
    return zip(first.split(pixels), second.split(pixels), strict=True)


def _layer_distance(first: Tensor, second: Tensor, channel_weights: Tensor) -> Tensor:
    """Mean over pixels of the weighted squared difference between unit-length feature vectors."""
    distances = []
    for ours, theirs in _pieces(first, second):
        inverse_lengths = [
            1 / (torch.linalg.vector_norm(v, dim=1, keepdim=True) + 1e-10) for v in (ours, theirs)
        ]
        difference = (ours * inverse_lengths[0]).addcmul_(theirs, inverse_lengths[1], value=-1)
        distances.append(difference.square_() @ channel_weights)
    return torch.cat(distances).mean()


def _texture_and_structure(first: Tensor, second: Tensor) -> Tensor:
    """For each channel, SSIM's two terms over the whole feature map."""
    means = [features[0].mean((1, 2)) for features in (first, second)]
    sums = first.new_zeros((2, first.shape[1]), dtype=torch.float64)
    for ours, theirs in _pieces(first, second):
        ours, theirs = ours - means[0], theirs - means[1]
        sums += torch.stack([(ours * theirs).sum(0), ours.square_().addcmul_(theirs, theirs).sum(0)])
    covariance, variances = sums / first[0, 0].numel()
    texture = (2 * means[0] * means[1] + 1e-6) / (means[0] ** 2 + means[1] ** 2 + 1e-6)
    return torch.stack([texture, (2 * covariance + 1e-6) / (variances + 1e-6)])


def _alexnet() -> tuple[nn.Sequential, set[int]]:
    """The layers at torchvision's indices, and the indices whose outputs LPIPS compares."""
    layers = [nn.Conv2d(3, 64, 11, stride=4, padding=2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2)]
    layers += [nn.Conv2d(64, 192, 5, padding=2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2)]
    for inputs, outputs in ((192, 384), (384, 256), (256, 256)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers), {1, 4, 7, 9, 11}


def _vgg16() -> tuple[nn.Sequential, set[int]]:
    layers: list[nn.Module] = []
    inputs, taps = 3, set()
    for outputs, depth in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(depth):
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(inplace=True)]
            inputs = outputs
        taps.add(len(layers) - 1)
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers[:-1]), taps
