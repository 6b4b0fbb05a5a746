"""The training loader, a training step and prediction, beside plain float32 eager PyTorch.

Each network timing runs in a process of its own, so that ours has the command's allocator settings and
the plain one has PyTorch's defaults.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.data import linked_rsblur
from benchmarks.stepwise_synthesis import stepwise
from benchmarks.timing import best_seconds, print_comparisons, print_table, run_rsbench, versus, work_folder
from rsbench.baselines import MODELS, Restorer, load_recipe
from rsbench.baselines.batches import make_batch
from rsbench.baselines.conditioning import Window, make_context
from rsbench.baselines.crops import CropStream
from rsbench.baselines.hardware import best_device, has_fast_bfloat16, keep_freed_memory, place, run_network
from rsbench.baselines.losses import make_loss
from rsbench.baselines.networks import Network, build_network, ebokehnet
from rsbench.baselines.training_set import open_training_set
from rsbench.parallel import parallel_map

DEVICE = best_device()
FAMILIES = ("srn", "mimo-unet", "ebokehnet-s")
# A CPU gets a smaller batch of 256-pixel crops; a GPU runs each recipe's own.
_CPU_BATCH, _CPU_CROP = 2, 256
_TRAINING_SAMPLES = {"betd": 19500, None: 8878}


def loader_row(root: Path) -> list[str]:
    recipe = load_recipe("srn", {"variant": "full"})
    data, steps = open_training_set(recipe, root, False), 128

    def ours() -> None:
        for crops in CropStream(data, recipe, range(recipe.batch_size)).batches(0, steps):
            make_batch(crops, data, Network(), 0, torch.device("cpu"))

    def whole_files(index: int) -> None:
        files = data.sources[index].files
        top, left = np.random.default_rng(index).integers(900, size=2)
        blur, mask, sharp = (
            torch.from_numpy(
                cv2.imread(str(files[name]), cv2.IMREAD_COLOR_RGB)[top : top + 264, left : left + 264]
            )
            for name in ("blur", "mask", "sharp")
        )
        stepwise(blur, mask, data.synthesizer.draw(index)), sharp / 255

    own = best_seconds(ours, 1) / (steps * recipe.batch_size)
    plain = best_seconds(lambda: list(parallel_map(whole_files, range(96))), 1) / 96
    return versus("a synthesised training sample, no cache", own, "whole files, stepwise", plain, "ms")


def synchronised_seconds(function: Callable[[], object]) -> float:
    """A GPU returns before it has finished, and its first call includes set-up."""

    def run() -> None:
        function()
        if DEVICE.type != "cpu":
            torch.accelerator.synchronize()

    start = time.perf_counter()
    run()
    # Short calls are repeated more, since the machine's noise is a larger share of them.
    return best_seconds(run, min(20, 2 + int(4 / (time.perf_counter() - start))))


def textbook_norm_then_layer(
    norm: torch.nn.LayerNorm,
    layer: torch.nn.Conv2d,
    features: torch.Tensor,
    position: torch.Tensor | None = None,
) -> torch.Tensor:
    """Ours would turn the plain network's tensors channels-last from the first block on."""
    centred = features - features.mean(1, keepdim=True)
    normalised = centred / (centred.square().mean(1, keepdim=True) + 1e-6).sqrt()
    normalised = normalised * norm.weight[:, None, None] + norm.bias[:, None, None]
    return layer(normalised if position is None else torch.cat([normalised, position], 1))


def measure(task: str, model: str, mode: str) -> float:
    recipe, is_plain, bfloat16 = load_recipe(model), mode == "plain", mode == "bfloat16"
    if is_plain:
        ebokehnet._after_norm = textbook_norm_then_layer
    elif task == "predict":
        keep_freed_memory(0)
    network = build_network(MODELS[model]).to(DEVICE)
    network = network if is_plain else place(network, DEVICE)
    batch, crop = (_CPU_BATCH, _CPU_CROP) if DEVICE.type == "cpu" else (recipe.batch_size, recipe.crop)
    image = torch.rand((batch, 3, crop, crop) if task == "step" else (1, 3, 720, 1280), device=DEVICE)
    image = image if is_plain else image.contiguous(memory_format=torch.channels_last)
    context = make_context(network, image, [Window(0, 0, 720, 1280)] * len(image), [(0.6, 1.0)] * len(image))
    context = context._replace(seeds=range(len(image)))
    if task == "predict":
        network.eval()
        plain = torch.no_grad()(lambda: network(image, context))
        return synchronised_seconds(
            plain if is_plain else lambda: Restorer(network, bfloat16=bfloat16)(image[0], (0.6, 1.0))
        )
    optimizer, loss = (
        torch.optim.Adam(network.parameters(), 1e-4, fused=not is_plain),
        make_loss(recipe, DEVICE),
    )

    def step() -> None:
        source, targets = network.training_pair(image, image.flip(0))
        optimizer.zero_grad()
        loss(run_network(network, source, context, bfloat16), targets).backward()
        optimizer.step()

    return synchronised_seconds(step)


def in_own_process(task: str, model: str, mode: str) -> float:
    env = {name: value for name, value in os.environ.items() if name != "THP_MEM_ALLOC_ENABLE"}
    env |= {} if mode == "plain" else {"THP_MEM_ALLOC_ENABLE": "1"}
    return float(subprocess.check_output([sys.executable, "-m", __spec__.name, task, model, mode], env=env))


def network_rows() -> list[list[str]]:
    rows, fast = [], ["bfloat16"] * has_fast_bfloat16(DEVICE)
    tasks = {"step": ("training step", fast or ["float32"]), "predict": ("1280x720", ["float32", *fast])}
    for task, (label, modes) in tasks.items():
        for model in FAMILIES:
            plain = in_own_process(task, model, "plain")
            rows += [
                versus(f"{model}, {label}, {mode}", in_own_process(task, model, mode), "plain", plain)
                for mode in modes
            ]
    return rows


def recipe_rows() -> list[list[str]]:
    mode = "bfloat16" if has_fast_bfloat16(DEVICE) else "float32"
    rows = []
    for model in MODELS:
        recipe = load_recipe(model)
        steps = recipe.total_steps(_TRAINING_SAMPLES[recipe.dataset])
        rows.append([model, f"{steps:,}", f"{steps * in_own_process('step', model, mode) / 3600:.1f}"])
    return rows


def command_rows(root: Path, scratch: Path) -> list[list[str]]:
    train = run_rsbench("train", "mimo-unet", "--root", root, "--out", scratch / "run", "--steps", 5)
    inputs = sorted((root / "preds").iterdir())[0]
    predict = run_rsbench(
        "predict", "--weights", scratch / "run", "--inputs", inputs, "--out", scratch / "out"
    )
    runs = {"train mimo-unet, 5 steps": train, "predict, one 1920x1200 image": predict}
    return [[name, f"{run.seconds:.1f} s", f"{run.peak_megabytes:.0f} MB"] for name, run in runs.items()]


def main() -> None:
    linked_rsblur(root := work_folder("training"), "train", 400)
    print_comparisons(f"Baselines on the {DEVICE.type}", [loader_row(root), *network_rows()])
    if DEVICE.type != "cpu":
        print_table("Whole recipes, from the time of a step", ["model", "steps", "hours"], recipe_rows())
    with tempfile.TemporaryDirectory() as scratch:
        print_table("Baseline commands", ["", "time", "memory"], command_rows(root, Path(scratch)))


if __name__ == "__main__":
    print(measure(*sys.argv[1:]))
