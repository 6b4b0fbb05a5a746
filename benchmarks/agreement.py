"""Aligned scores against the official recipe on its pinned libraries, for pairs that were made awkward.

`python -m benchmarks.agreement OLD_PYTHON`, where that Python (3.8) has opencv-python-headless 4.2.0.34 and
scikit-image 0.17.2. Its scores are kept between runs.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks.data import photograph
from benchmarks.timing import print_table, work_folder
from rsbench.scoring.pairs import score_pair
from rsbench.scoring.protocols import PROTOCOLS

KINDS = ("unchanged", "shifted", "dimmed", "dark", "clipped", "smeared", "rolled", "warped", "nearly perfect")
# How many pairs, and their least and most height and width.
SETS = {"1920x1200": (54, (1200, 1920), (1200, 1920)), "crops": (108, (200, 200), (800, 800))}
_ORACLE = (
    "import json, sys, numpy; from benchmarks.official_recipe import official_scores;"
    "print(json.dumps(official_scores(*numpy.load(sys.argv[1]))))"
)


def altered(
    kind: str, prediction: np.ndarray, target: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    size, resampling = target.shape[1::-1], {"flags": cv2.INTER_CUBIC, "borderMode": cv2.BORDER_REFLECT}
    match kind:
        case "shifted":
            shift = np.array([[1, 0, rng.uniform(-3, 3)], [0, 1, rng.uniform(-3, 3)]])
            prediction = cv2.warpAffine(prediction, shift, size, **resampling)
        case "dimmed":
            prediction = prediction * rng.uniform(0.4, 0.8)
        case "dark":
            prediction, target = prediction * 0.1, target * 0.1
        case "clipped":
            prediction, target = prediction * 1.7, target * 1.8
        case "smeared":
            prediction = cv2.blur(prediction, (int(rng.integers(9, 31)), int(rng.integers(1, 15))))
        case "rolled":
            prediction = np.roll(prediction, tuple(rng.integers(-3, 4, 2)), (0, 1))
        case "warped":
            corners = np.float32([[0, 0], [size[0], 0], [0, size[1]], size])
            warp = cv2.getPerspectiveTransform(
                corners, corners + rng.uniform(-3, 3, (4, 2)).astype(np.float32)
            )
            prediction = cv2.warpPerspective(prediction, warp, size, **resampling)
        case "nearly perfect":
            prediction = cv2.GaussianBlur(target, (0, 0), rng.uniform(0.4, 1)) + rng.normal(
                0, 1, target.shape
            )
    return [prediction, target]


def pairs(count: int, least: tuple[int, int], most: tuple[int, int]) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(count)
    for index in range(count):
        images = (
            photograph(index // len(KINDS), "blur" if index % 4 == 3 else "restored"),
            photograph(index // len(KINDS)),
        )
        pair = np.stack(
            altered(KINDS[index % len(KINDS)], *(image.astype(np.float32) for image in images), rng)
        )
        height, width = rng.integers(least, most, endpoint=True)
        top, left = rng.integers([pair.shape[1] - height, pair.shape[2] - width], endpoint=True)
        yield pair[:, top : top + height, left : left + width].clip(0, 255).round().astype(np.uint8)


def official(pair: np.ndarray, kept: Path, old_python: str) -> list[float]:
    if not kept.exists():
        np.save(scratch := kept.with_name("pair.npy"), pair)
        kept.write_bytes(subprocess.check_output([old_python, "-c", _ORACLE, scratch]))
    return json.loads(kept.read_text())


def main(old_python: str) -> None:
    rows = []
    for name, shape in SETS.items():
        gaps = []
        for index, pair in enumerate(pairs(*shape)):
            ours = score_pair(*pair, PROTOCOLS["rsblur"])
            theirs = official(pair, work_folder("agreement") / f"{name}-{index}.json", old_python)
            gaps.append(np.subtract((ours.psnr, ours.ssim), theirs))
        sizes = np.abs(gaps)
        figures = (np.median(sizes[:, 0]), sizes[:, 0].max(), sizes[:, 1].max(), np.mean(gaps, 0)[0])
        rows.append(
            [name, len(gaps), (sizes <= (0.005, 1e-4)).all(1).sum(), *(f"{value:.5f}" for value in figures)]
        )
    headers = [
        "",
        "pairs",
        "within 0.005 dB and 0.0001",
        "median dB",
        "most dB",
        "most SSIM",
        "dB of the mean",
    ]
    print_table("Differences from the official recipe", headers, rows)


if __name__ == "__main__":
    main(sys.argv[1])
