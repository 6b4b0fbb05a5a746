"""Timings on a GPU, from made-up pictures: `make gpu`.

Each takes a few seconds, however fast the device is.
"""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import lpips
import numpy as np
import torch

from benchmarks.baselines import DEVICE, FAMILIES, stepper, synchronised_seconds
from benchmarks.data import write_rgb
from benchmarks.scoring import as_batch
from benchmarks.timing import print_table
from rsbench.baselines import MODELS, Restorer, load_recipe, train
from rsbench.baselines.hardware import device_name
from rsbench.baselines.networks.base import Context
from rsbench.common.images.tensors import to_tensor
from rsbench.scoring.metrics.choosing import choose_metrics
from rsbench.scoring.metrics.record import Options
from rsbench.scoring.pairs import score_pair
from rsbench.scoring.protocols import PROTOCOLS
from rsbench.synth import Synthesizer
from tests.trees import blurred, texture

# On a CPU it only checks that the program runs.
_IS_GPU = DEVICE.type != "cpu"
_SIZE, _CROP, _STEPS = ((720, 1280), 256, 100) if _IS_GPU else ((160, 160), 32, 2)
_Timing = tuple[str, float, str, float]


def synthesis() -> Iterator[_Timing]:
    crops, synth = to_tensor(np.stack([texture(0, 264, 264)] * 16)), Synthesizer()
    for name, call in {
        "camera, 16 crops": lambda batch: synth.from_base(batch, batch, batch, range(16), margin=4),
        "kernels and camera, 16 crops": lambda batch: synth.from_image(batch, range(16), margin=4),
    }.items():
        yield (
            name,
            synchronised_seconds(partial(call, crops.to(DEVICE))),
            "one CPU core",
            synchronised_seconds(partial(call, crops)),
        )


def training(scratch: Path) -> Iterator[_Timing]:
    """The peer has no data to load or synthesise, so any wait for those shows."""
    for seed in range(32):
        write_rgb(scratch / f"pairs/train/target/{seed}.png", texture(seed, *_SIZE))
        write_rgb(scratch / f"pairs/train/input/{seed}.png", blurred(texture(seed, *_SIZE)))
    for model in ("srn", "mimo-unet"):
        seconds = []
        for index, steps in enumerate((2, _STEPS // 2, 3 * _STEPS // 2)):
            recipe = load_recipe(
                model, {"steps": steps, "crop": _CROP, "variant": "full", "validation_images": 0}
            )
            start = time.perf_counter()
            train(recipe, scratch / f"{model}-{index}", scratch / "pairs")
            seconds.append(time.perf_counter() - start)
        batch = torch.rand(recipe.batch_size, 3, _CROP, _CROP, device=DEVICE)
        plain = stepper(MODELS[model].build().to(DEVICE), recipe, batch, Context(), "plain")
        yield (
            f"{model}, a step with synthesis",
            (seconds[2] - seconds[1]) / _STEPS,
            "plain",
            synchronised_seconds(plain),
        )


def prediction() -> Iterator[_Timing]:
    image = torch.rand(3, *_SIZE, device=DEVICE)
    for model in FAMILIES:
        network = MODELS[model].build().place(DEVICE)
        exact, quick = (
            partial(Restorer(network, bfloat16=half), image, (0.6, 1.0)) for half in (False, True)
        )
        yield (
            f"{model}, an image in bfloat16",
            synchronised_seconds(quick),
            "float32",
            synchronised_seconds(exact),
        )


def learned_metrics(scratch: Path) -> Iterator[_Timing]:
    """The backbone is untrained: its values do not affect the time."""
    images = blurred(sharp := texture(0, *_SIZE)), sharp
    for net in ("alex", "vgg"):
        peer = lpips.LPIPS(net=net, pnet_rand=True, verbose=False).to(DEVICE)
        torch.save(peer.state_dict(), scratch / f"{net}.pth")
        metrics = choose_metrics("lpips", Options((), net, scratch / f"{net}.pth"))

        @torch.inference_mode()
        def theirs(peer: lpips.LPIPS = peer) -> float:
            return float(peer(*(as_batch(image).to(DEVICE) for image in images), normalize=True))

        ours = partial(score_pair, *images, PROTOCOLS["plain"], metrics)
        yield f"LPIPS on {net}", synchronised_seconds(ours), "`lpips`", synchronised_seconds(theirs)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        timings = [*synthesis(), *training(Path(folder)), *prediction(), *learned_metrics(Path(folder))]
    cells = [
        [name, f"{1000 * a:.1f}", peer, f"{1000 * b:.1f}", f"{b / a:.2f}x"] for name, a, peer, b in timings
    ]
    print_table(
        f"On {device_name(DEVICE)}, {_SIZE[1]}x{_SIZE[0]}", ["", "ms", "Peer", "Its ms", "Ratio"], cells
    )
