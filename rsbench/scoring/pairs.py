"""Scoring one prediction against its target."""

from collections.abc import Callable, Collection

import cv2
import numpy as np

from rsbench.images import Pixels, to_float
from rsbench.scoring.alignment import align
from rsbench.scoring.metrics import mean_over, psnr, ssim_map
from rsbench.scoring.protocols import Protocol
from rsbench.scoring.result import PairScores, Scores
from rsbench.scoring.sampling import Array

PerceptualDistance = Callable[[Array, Array, float], float]


def to_planes(prediction: Pixels, target: Pixels) -> tuple[Array, Array, float]:
    """Both images as 3 x height x width in the same units, and the peak of those units."""
    peak = 255.0
    if not prediction.dtype == target.dtype == np.uint8:
        prediction, target, peak = to_float(prediction), to_float(target), 1.0
    planes = [np.empty((3, *target.shape[:2]), target.dtype) for _ in range(2)]
    cv2.split(prediction, list(planes[0]))
    cv2.split(target, list(planes[1]))
    return planes[0], planes[1], peak


def score_pair(
    prediction: Pixels,
    target: Pixels,
    protocol: Protocol,
    metrics: Collection[str] = ("psnr", "ssim"),
    lpips: PerceptualDistance | None = None,
    foreground: Array | None = None,
) -> PairScores:
    """Score two RGB images of one size, with regions if a boolean `foreground` is given."""
    prediction, target, peak = to_planes(prediction, target)
    border = protocol.window.border if "ssim" in metrics else 0
    alignment = (
        align(prediction, target, peak if protocol.clipped else None, border) if protocol.aligned else None
    )
    valid = None
    if alignment:
        prediction, target, valid = alignment.prediction, alignment.target, alignment.valid
    similarity = ssim_map(prediction, target, peak, protocol.window) if "ssim" in metrics else None

    def scores_in(region: Array | None, border: int = 0) -> Scores:
        return Scores(
            psnr=psnr(prediction, target, peak, region) if "psnr" in metrics else None,
            ssim=None if similarity is None else mean_over(similarity, region, border),
        )

    regions = None
    if foreground is not None:
        masks = {"foreground": foreground, "background": ~foreground}
        masks = {name: mask if valid is None else mask & valid for name, mask in masks.items()}
        regions = {name: scores_in(mask) for name, mask in masks.items() if mask.any()}
    whole = scores_in(valid, border)
    return PairScores(
        psnr=whole.psnr,
        ssim=whole.ssim,
        lpips=lpips(prediction, target, peak) if lpips else None,
        regions=regions,
        fallback=bool(alignment and alignment.fallback),
        coverage=None if valid is None else np.count_nonzero(valid) / valid.size,
        iterations=alignment.iterations if alignment else None,
    )
