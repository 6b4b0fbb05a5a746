"""`rsbench evaluate` beside the official recipe, scikit-image, torchmetrics and `lpips`."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import lpips
import numpy as np
import torch
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from torchmetrics.functional import image as torchmetrics_image

import rsbench
from benchmarks.data import enlarged, write_pairs
from benchmarks.official_recipe import official_scores
from benchmarks.timing import best_seconds, print_table, run_rsbench, work_folder
from rsbench.images import read_image
from rsbench.parallel import parallel_map
from rsbench.resources import default_workers
from rsbench.scoring import Result
from rsbench.scoring.lpips import lpips_distance
from rsbench.scoring.lpips_weights import find_weights
from rsbench.scoring.pairs import score_pair, to_planes
from rsbench.scoring.protocols import PROTOCOLS

PAIRS = 100
Pair = tuple[Path, Path]


def seconds_per_pair(score: Callable[[np.ndarray, np.ndarray], object], pairs: Sequence[Pair]) -> float:
    """A peer's wall time on the same cores as ours, decoding with OpenCV included."""

    def run(pair: Pair) -> object:
        return score(*(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in pair))

    return best_seconds(lambda: list(parallel_map(run, pairs)), 1) / len(pairs)


def scikit_image_scores(prediction: np.ndarray, target: np.ndarray) -> tuple[float, float]:
    first, second = prediction.astype(np.float32), target.astype(np.float32)
    options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2}
    similarity = structural_similarity(first, second, data_range=255, **options)
    return peak_signal_noise_ratio(second, first, data_range=255), similarity


def as_batch(image: np.ndarray) -> torch.Tensor:
    return (torch.from_numpy(image).permute(2, 0, 1)[None] / 255).contiguous()


def torchmetrics_scores(prediction: np.ndarray, target: np.ndarray) -> tuple[object, object]:
    images = as_batch(prediction), as_batch(target)
    similarity = torchmetrics_image.structural_similarity_index_measure(*images, data_range=1.0)
    return torchmetrics_image.peak_signal_noise_ratio(*images, data_range=1.0), similarity


def aligned(folder: Path, pairs: Sequence[Pair], options: Sequence[object]) -> None:
    few = pairs[: 4 * default_workers()]
    with tempfile.TemporaryDirectory() as empty:
        first_run = run_rsbench("evaluate", *options, env={"NUMBA_CACHE_DIR": empty})
    runs = [run_rsbench("evaluate", *options) for _ in range(3)]
    ours = min(run.seconds for run in runs) / len(pairs)
    images = Result.load(folder / "result.json").images
    call = partial(
        rsbench.evaluate, folder / "preds", root=folder, allow_partial=True, reuse=False, progress=False
    )
    official = []
    timings = {
        "rsbench evaluate, whole command": ours,
        "rsbench.evaluate": best_seconds(call, 2) / len(pairs),
        "Official recipe": seconds_per_pair(lambda *pair: official.append(official_scores(*pair)), few),
        "Official recipe, stopping early": seconds_per_pair(
            partial(official_scores, epsilon=1e-6), pairs[:24]
        ),
        "Decoding alone": best_seconds(
            lambda: [*parallel_map(lambda p: len([*map(read_image, p)]), pairs)], 2
        )
        / len(pairs),
    }
    rows = [[name, f"{1000 * seconds:.0f}", f"{seconds / ours:.2f}x"] for name, seconds in timings.items()]
    print_table(
        f"Aligned scoring, {len(pairs)} pairs of 1920x1200", ["", "ms a pair", "time against ours"], rows
    )

    gaps = np.abs(np.sort(official, axis=0) - np.sort([(i.psnr, i.ssim) for i in images[: len(few)]], axis=0))
    iterations = [image.iterations for image in images]
    drifting = enlarged("realblur-1", "blur"), enlarged("realblur-1", "sharp")
    score_drifting = partial(score_pair, *drifting, PROTOCOLS["rsblur"])
    print(f"\nLargest difference from the recipe: {gaps[:, 0].max():.5f} dB, {gaps[:, 1].max():.6f} SSIM")
    print(
        f"Iterations: median {np.median(iterations)}, mean {np.mean(iterations):.1f}, most {max(iterations)}"
    )
    print(
        f"A pair that runs {score_drifting().iterations} iterations: {best_seconds(score_drifting, 2):.2f} s"
    )
    print(f"Compiling on the first run: {first_run.seconds - ours * len(pairs):.1f} s")
    print(f"Peak memory with {default_workers()} workers: {max(run.peak_megabytes for run in runs):.0f} MB")


def unaligned(pairs: Sequence[Pair], options: Sequence[object]) -> None:
    timings = {
        f"rsbench evaluate --protocol {name}": run_rsbench("evaluate", *options, "--protocol", name).seconds
        / len(pairs)
        for name in ("plain", "gopro", "bokeh")
    }
    ours = next(iter(timings.values()))
    timings["scikit-image"] = seconds_per_pair(scikit_image_scores, pairs[:16])
    timings["torchmetrics"] = seconds_per_pair(torchmetrics_scores, pairs[:8])
    rows = [[name, f"{1000 * seconds:.0f}", f"{seconds / ours:.1f}x"] for name, seconds in timings.items()]
    print_table("Unaligned PSNR and SSIM", ["", "ms a pair", "time against ours"], rows)


def perceptual(folder: Path, pairs: Sequence[Pair]) -> None:
    """Both sides get the same untrained backbone: its values do not affect the time."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    rows = []
    for net, count in (("alex", 12), ("vgg", 2)):
        peer = lpips.LPIPS(net=net, pnet_rand=True, verbose=False).to(device)
        torch.save(peer.state_dict(), folder / f"{net}.pth")
        weights = find_weights(net, folder / f"{net}.pth")

        def theirs(*images: np.ndarray, peer: lpips.LPIPS = peer) -> float:
            with torch.inference_mode():
                return float(peer(*(as_batch(image).to(device) for image in images), normalize=True))

        def ours(*images: np.ndarray, weights: object = weights) -> float:
            return lpips_distance(weights, *to_planes(*images))

        for warm_up in (ours, theirs):
            warm_up(*np.zeros((2, 64, 64, 3), np.uint8))
        own, other = seconds_per_pair(ours, pairs[:count]), seconds_per_pair(theirs, pairs[:count])
        rows.append([net, f"{1000 * own:.0f}", f"{1000 * other:.0f}", f"{other / own:.2f}x"])
    print_table(f"LPIPS in float32 on the {device}", ["backbone", "ours, ms a pair", "lpips", "ratio"], rows)


def main() -> None:
    folder = work_folder("scoring")
    pairs = write_pairs(folder, PAIRS)
    options = ["--preds", folder / "preds", "--root", folder, "--out", folder / "result.json"]
    options += ["--allow-partial", "--no-reuse"]
    aligned(folder, pairs, options)
    unaligned(pairs, options)
    perceptual(folder, pairs)
    print(f"\nrsbench --help: {best_seconds(lambda: run_rsbench('--help'), 5):.2f} s")
