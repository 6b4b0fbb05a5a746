"""`rsbench evaluate` beside the official recipe, scikit-image, torchmetrics and `lpips`."""

import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from unittest import mock

import cv2
import lpips
import numpy as np
import torch
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from torchmetrics.functional import image as torchmetrics_image
from torchmetrics.functional.image.dists import DISTSNetwork
from torchvision.models import VGG16_Weights, vgg16

import rsbench
from benchmarks.data import photograph, read_rgb, seconds_on_all_cores, small_rsblur, write_pairs
from benchmarks.official_recipe import official_scores
from benchmarks.rows import Row, floor_row, start_up_row
from benchmarks.timing import best_run, best_seconds, run_rsbench, work_folder
from rsbench.common.images.files import read_image
from rsbench.common.resources import default_workers
from rsbench.loaders import Sample, open_dataset
from rsbench.scoring import Result
from rsbench.scoring.explain import SAMPLE_SIZE
from rsbench.scoring.metrics.choosing import choose_metrics
from rsbench.scoring.metrics.record import Metric, Options
from rsbench.scoring.pairs import score_pair
from rsbench.scoring.protocols import PROTOCOLS
from tests.leaderboard.results import made_up_result

PAIRS = 100
QUIET = {"allow_partial": True, "reuse": False, "progress": False}
Pair = tuple[Path, Path]


def seconds_per_pair(score: Callable[[np.ndarray, np.ndarray], object], pairs: Sequence[Pair]) -> float:
    """A peer's wall time on the same cores as ours, decoding with OpenCV included."""

    return seconds_on_all_cores(lambda pair: score(*map(read_rgb, pair)), pairs) / len(pairs)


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


def aligned_rows(
    scratch: Path, folder: Path, pairs: Sequence[Pair], options: Sequence[object]
) -> Iterator[Row]:
    given, few, official = f"{PAIRS} pairs of 1920x1200", pairs[: 4 * default_workers()], []
    with tempfile.TemporaryDirectory() as empty:
        first_run = run_rsbench("evaluate", *options, env={"NUMBA_CACHE_DIR": empty})
    ours = best_run("evaluate", *options, cwd=scratch)
    recipe = PAIRS * seconds_per_pair(lambda *pair: official.append(official_scores(*pair)), few)
    early = PAIRS * seconds_per_pair(partial(official_scores, epsilon=1e-6), pairs[:24])
    decoding = seconds_on_all_cores(lambda pair: list(map(read_image, pair)), pairs)
    yield Row("evaluate", "large", given, ours, "official recipe", recipe)
    yield Row("evaluate", "large", "the same", ours, "the recipe, stopping early", early)
    yield floor_row("evaluate", "large", "the same", ours, "decoding", decoding)
    call = partial(rsbench.evaluate, root=folder, **QUIET)
    yield Row(
        "evaluate()",
        "large",
        given,
        best_seconds(partial(call, folder / "preds"), 2),
        "official recipe",
        recipe,
    )
    arrays = {prediction.stem: read_image(prediction) for prediction, _ in pairs}
    yield Row(
        "evaluate()",
        "large",
        "the same, as arrays",
        best_seconds(partial(call, arrays), 2),
        "official recipe",
        recipe,
    )

    images = Result.load(folder / "result.json").images
    gaps = np.abs(np.sort(official, axis=0) - np.sort([(i.psnr, i.ssim) for i in images[: len(few)]], axis=0))
    iterations = [image.iterations for image in images]
    drifting = cv2.blur(photograph(0), (151, 9)), photograph(0)
    score_drifting = partial(score_pair, *drifting, PROTOCOLS["rsblur"])
    print(f"\nLargest difference from the recipe: {gaps[:, 0].max():.5f} dB, {gaps[:, 1].max():.6f} SSIM")
    print(
        f"Iterations: median {np.median(iterations)}, mean {np.mean(iterations):.1f}, most {max(iterations)}"
    )
    print(
        f"A pair that runs {score_drifting().iterations} iterations: {best_seconds(score_drifting, 2):.2f} s"
    )
    print(f"Compiling on the first run: {first_run.seconds - ours.seconds:.1f} s")

    explaining = best_run("evaluate", *options, "--explain", cwd=scratch)
    sample = pairs[:: PAIRS // SAMPLE_SIZE][:SAMPLE_SIZE]
    protocols = seconds_per_pair(lambda *pair: [score_pair(*pair, one) for one in PROTOCOLS.values()], sample)
    floor = ours.seconds + SAMPLE_SIZE * protocols
    yield floor_row("evaluate --explain", "large", given, explaining, "its scoring", floor)


def unaligned_rows(scratch: Path, pairs: Sequence[Pair], options: Sequence[object]) -> Iterator[Row]:
    ours = best_run("evaluate", *options, "--protocol", "plain", cwd=scratch)
    for name, peer, count in (
        ("scikit-image", scikit_image_scores, 16),
        ("torchmetrics", torchmetrics_scores, 8),
    ):
        theirs = PAIRS * seconds_per_pair(peer, pairs[:count])
        yield Row("evaluate --protocol plain", "large", f"{PAIRS} pairs of 1920x1200", ours, name, theirs)


def small_rows(scratch: Path) -> Iterator[Row]:
    root, given = small_rsblur(), "1 pair of 256x256"
    options = ["--preds", root / "preds", "--root", root, "--allow-partial"]
    for flags in ([], ["--explain"]):
        run = best_run("evaluate", *options, *flags, cwd=scratch)
        yield start_up_row(" ".join(["evaluate", *flags]), given, run, "numba, cv2, pydantic")
    pair = (
        next((root / "preds").iterdir()),
        open_dataset(root=root).split().having("target")[0].files["target"],
    )
    ours = best_seconds(partial(rsbench.evaluate, root / "preds", root=root, **QUIET))
    yield Row(
        "evaluate()", "small", given, ours, "official recipe", seconds_per_pair(official_scores, [pair])
    )
    yield start_up_row("--help", "", best_run("--help", cwd=scratch), "os")


def result_rows(scratch: Path) -> Iterator[Row]:
    for size, count in (("small", 10), ("large", 33_600)):
        result, path = made_up_result(samples=[Sample(str(n)) for n in range(count)]), scratch / "result.json"
        saving, loading = best_seconds(partial(result.save, path)), best_seconds(partial(Result.load, path))
        text, given = path.read_text(), f"{count:,} images"
        yield floor_row(
            "Result.load()", size, given, loading, "json.loads", best_seconds(partial(json.loads, text))
        )
        yield floor_row(
            "Result.save()",
            size,
            given,
            saving,
            "json.dumps",
            best_seconds(partial(json.dumps, json.loads(text))),
        )


def perceptual_rows(scratch: Path, pairs: Sequence[Pair]) -> Iterator[Row]:
    """Both sides get the same untrained backbone: its values do not affect the time."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    for net, count in (("alex", 12), ("vgg", 2)):
        peer = lpips.LPIPS(net=net, pnet_rand=True, verbose=False).to(device)
        torch.save(peer.state_dict(), scratch / f"{net}.pth")
        metrics = choose_metrics("lpips", Options((), net, scratch / f"{net}.pth"))

        def theirs(*images: np.ndarray, peer: lpips.LPIPS = peer) -> float:
            with torch.inference_mode():
                return float(peer(*(as_batch(image).to(device) for image in images), normalize=True))

        def ours(*images: np.ndarray, metrics: Sequence[Metric] = metrics) -> float:
            return score_pair(*images, PROTOCOLS["plain"], metrics)["lpips"]

        for warm_up in (ours, theirs):
            warm_up(*np.zeros((2, 512, 512, 3), np.uint8))
        own, other = seconds_per_pair(ours, pairs[:count]), seconds_per_pair(theirs, pairs[:count])
        yield Row(f"--lpips-net {net}", "large", f"1 pair of 1920x1200, {device}", own, "`lpips`", other)


def untrained_dists() -> DISTSNetwork:
    """torchmetrics', which would otherwise download a backbone."""
    with mock.patch.object(VGG16_Weights, "get_state_dict", return_value=vgg16().state_dict()):
        return DISTSNetwork().eval()


def other_metric_rows(scratch: Path, pairs: Sequence[Pair]) -> Iterator[Row]:
    metrics = {
        name: choose_metrics(name, Options((), "vgg", scratch / "vgg.pth")) for name in ("ms-ssim", "dists")
    }
    peers = {
        "ms-ssim": partial(torchmetrics_image.multiscale_structural_similarity_index_measure, data_range=1.0)
    }
    for name, peer in (peers | {"dists": untrained_dists()}).items():
        for size, window in (
            ("small", np.s_[:256, :256]),
            ("large", np.s_[:720, :1280] if name == "dists" else np.s_[:]),
        ):
            images = [
                [read_rgb(path)[window].copy() for path in pair] for pair in pairs[8 : 8 + default_workers()]
            ]

            def ours(pair: Sequence[np.ndarray], name: str = name) -> object:
                return score_pair(*pair, PROTOCOLS["plain"], metrics[name])

            @torch.inference_mode()
            def theirs(pair: Sequence[np.ndarray], peer: Callable[..., object] = peer) -> object:
                return peer(*map(as_batch, pair))

            own, other = (
                seconds_on_all_cores(score, images, repeats=2) / len(images) for score in (ours, theirs)
            )
            yield Row(
                f"--metrics {name}",
                size,
                "1 pair of {1}x{0}".format(*images[0][0].shape),
                own,
                "torchmetrics",
                other,
            )


def rows(scratch: Path) -> Iterator[Row]:
    folder = work_folder("scoring")
    pairs = write_pairs(folder, PAIRS)
    options = ["--preds", folder / "preds", "--root", folder, "--out", folder / "result.json"]
    options += ["--allow-partial", "--no-reuse"]
    yield from aligned_rows(scratch, folder, pairs, options)
    yield from unaligned_rows(scratch, pairs, options)
    yield from perceptual_rows(scratch, pairs)
    yield from other_metric_rows(scratch, pairs)
    yield from small_rows(scratch)
    yield from result_rows(scratch)
