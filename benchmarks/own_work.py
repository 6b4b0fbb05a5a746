"""What a user's own loop and network meet: `CropDataset`, `score`, `benchmark`, `cost`, `train` and
`predict`.
"""

import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from tempfile import mkdtemp

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

import rsbench
from benchmarks.baselines import DEVICE
from benchmarks.data import linked_rsblur, read_rgb, small_rsblur, write_pairs
from benchmarks.official_recipe import official_scores
from benchmarks.rows import Row, Size
from benchmarks.scoring import as_batch, torchmetrics_scores
from benchmarks.stepwise_synthesis import stepwise
from benchmarks.timing import best_seconds, run_rsbench, side_by_side, work_folder
from examples.tiny_net import TinyNet
from rsbench.baselines import load_recipe, predict, train
from rsbench.common.resources import default_workers
from rsbench.loaders import open_dataset
from rsbench.synth import Synthesizer

CODE = f"{Path(__file__).parents[1] / 'examples/tiny_net.py'}:TinyNet"
_STEPS, _BATCH = 150, 8
_PTFLOPS = "import ptflops, examples.tiny_net as t; ptflops.get_model_complexity_info(t.TinyNet(256), {})"


class WholeFiles(Dataset):
    """The usual loader, which decodes whole files for each crop."""

    def __init__(self, root: Path, crop: int, synthesised: bool) -> None:
        self.samples, self.crop = open_dataset(root=root).split("train").having("target"), crop
        self.synth = Synthesizer() if synthesised else None

    def __len__(self) -> int:
        return 10**6

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        files, side = self.samples[index % len(self.samples)].files, self.crop + 8 * bool(self.synth)
        images = [read_rgb(files[role]) for role in ("input", "target", *["mask"] * bool(self.synth))]
        top, left = np.random.default_rng(index).integers(min(images[0].shape[:2]) - side + 1, size=2)
        blur, sharp, *mask = (image[top : top + side, left : left + side] for image in images)
        if self.synth:
            return stepwise(
                torch.from_numpy(blur), torch.from_numpy(mask[0]), self.synth.draw(index)
            ), as_batch(sharp)[0]
        return as_batch(blur)[0], as_batch(sharp)[0]


def seconds_per_sample(dataset: Dataset, batches: int) -> float:
    """Through a stock DataLoader with two workers, once its queue and any buffer have filled."""
    loader = iter(DataLoader(dataset, _BATCH, num_workers=2))
    next(loader), next(loader)
    return best_seconds(lambda: deque(islice(loader, batches), maxlen=0), 1) / (batches * _BATCH)


def crop_rows() -> Iterator[Row]:
    root = linked_rsblur(work_folder("training"), "train", 400)
    for name, variant in (("synthesised", "full"), ("real", None)):
        ours = seconds_per_sample(rsbench.CropDataset(root=root, variant=variant), 768)
        theirs = seconds_per_sample(WholeFiles(root, 256, bool(variant)), 24)
        yield Row("CropDataset()", "large", f"a {name} crop of 1920x1200", ours, "whole files", theirs)
    ours, theirs = (
        rsbench.CropDataset(root=small_rsblur(), variant="full", crop=128),
        WholeFiles(small_rsblur(), 128, True),
    )
    own, other = side_by_side(
        [lambda one=one: list(islice(chain.from_iterable(repeat(one)), 64)) for one in (ours, theirs)], 1
    )
    yield Row("CropDataset()", "small", "a synthesised crop of 256x256", own / 64, "whole files", other / 64)


def score_rows() -> Iterator[Row]:
    whole = [read_rgb(path) for path in write_pairs(work_folder("scoring"), 100)[7]]
    for size, pair in (
        ("small", [cv2.resize(image, (256, 256), interpolation=cv2.INTER_AREA) for image in whole]),
        ("large", whole),
    ):
        given, metric, batches = (
            "{1}x{0}".format(*pair[0].shape),
            rsbench.ProtocolMetric("plain"),
            list(map(as_batch, pair)),
        )
        calls = [partial(rsbench.score, *pair), partial(official_scores, *pair, epsilon=1e-6)]
        ours, theirs = side_by_side(calls, 1, rounds=3)
        yield Row("score()", size, given, ours, "the recipe, stopping early", theirs)
        ours, theirs = side_by_side(
            [partial(metric.update, *batches), partial(torchmetrics_scores, *pair)], 1, rounds=3
        )
        yield Row("ProtocolMetric()", size, f"{given}, unaligned", ours, "torchmetrics", theirs)


def plain_training(root: Path, crop: int, steps: int) -> None:
    network = TinyNet().to(DEVICE)
    optimizer = torch.optim.AdamW(network.parameters())
    pairs = WholeFiles(root, crop, False)
    for batch in islice(
        DataLoader(pairs, _BATCH, num_workers=default_workers(), pin_memory=DEVICE.type == "cuda"), steps
    ):
        blur, sharp = (images.to(DEVICE, non_blocking=True) for images in batch)
        optimizer.zero_grad()
        (network(blur) - sharp).abs().mean().backward()
        optimizer.step()


@torch.inference_mode()
def plain_prediction(
    root: Path, out: Path, then: Callable[[np.ndarray, np.ndarray], object] | None = None
) -> None:
    network = TinyNet().to(DEVICE).eval()
    for sample in open_dataset(root=root).split("test").having("input"):
        output = (
            network(as_batch(read_rgb(sample.files["input"])).to(DEVICE))[0]
            .clamp(0, 1)
            .mul(255)
            .round()
            .byte()
        )
        image = np.ascontiguousarray(output.permute(1, 2, 0).cpu().numpy())
        cv2.imwrite(str(out / f"{sample.id}.png"), cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
        if then:
            then(image, read_rgb(sample.files["target"]))


def network_rows(scratch: Path, size: Size, root: Path, given: str) -> Iterator[Row]:
    """The peers are plain loops, without their imports."""
    crop, steps, side = (256, _STEPS, (1200, 1920)) if size == "large" else (64, 30, (256, 256))
    recipe, run = load_recipe(CODE, {"steps": steps, "crop": crop, "validation_images": 0}), scratch / size
    train(load_recipe(CODE, {"steps": 1, "crop": crop, "validation_images": 0}), run, root)
    calls = [lambda: train(recipe, mkdtemp(dir=scratch), root), partial(plain_training, root, crop, steps)]
    ours, theirs = side_by_side(calls, 1, rounds=1)
    yield Row("train()", size, f"your own network, {steps} steps", ours, "a plain loop", theirs)
    calls = [
        lambda: predict(run, mkdtemp(dir=scratch), model=CODE, root=root),
        lambda: plain_prediction(root, Path(mkdtemp(dir=scratch))),
    ]
    ours, theirs = side_by_side(calls, 1)
    yield Row("predict()", size, f"your own network, {given}", ours, "a plain loop", theirs)
    options = ["--model", CODE, "--weights", run, "--datasets", "rsblur", "--root", root, "--allow-partial"]
    whole = run_rsbench("benchmark", *options, "--name", "Tiny", "--out", mkdtemp(dir=scratch))
    start = run_python("import torch, cv2, skimage.metrics")
    plain = best_seconds(partial(plain_prediction, root, scratch, partial(official_scores, epsilon=1e-6)), 1)
    yield Row("benchmark", size, given, whole, "a plain loop, the recipe stopping early", start + plain)
    counting = run_rsbench(
        "cost", "--model", CODE, "--set", "network.width=256", "--size", "{1}x{0}".format(*side), "--no-time"
    )
    yield Row(
        "cost",
        size,
        "counting at {1}x{0}".format(*side),
        counting,
        "`ptflops`",
        run_python(_PTFLOPS.format((3, *side))),
    )


def run_python(program: str) -> float:
    return best_seconds(
        partial(subprocess.run, [sys.executable, "-c", program], check=True, capture_output=True), 1
    )


def rows(scratch: Path) -> Iterator[Row]:
    yield from crop_rows()
    yield from score_rows()
    root = linked_rsblur(work_folder("own-network"), "train", 70, first_pair=30)
    yield from network_rows(scratch, "large", linked_rsblur(root, "test", 24), "24 of 1920x1200")
    yield from network_rows(scratch, "small", small_rsblur(), "1 of 256x256")
