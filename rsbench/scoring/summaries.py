"""From each image's scores to those of the whole set."""

import hashlib
from collections.abc import Iterable, Sequence
from statistics import fmean

from rsbench.scoring.result import PSNR_CAP_DB, REGIONS, ImageScores, MeanScores, Scores


def group_scores(images: Sequence[ImageScores]) -> dict[str, list[tuple[ImageScores, Scores]]]:
    """For `all`, each subset and each region that has an image: those images, with their scores in it."""
    groups: dict[str, list[tuple[ImageScores, Scores]]] = {"all": [(image, image) for image in images]}
    for subset in sorted({image.subset for image in images if image.subset} - {"all"}):
        groups[subset] = [pair for pair in groups["all"] if pair[0].subset == subset]
    masked = [(image, image.regions) for image in images if image.regions]
    for region in REGIONS:
        groups[region] = [(image, regions[region]) for image, regions in masked if region in regions]
    return {name: group for name, group in groups.items() if group}


def summarize(images: Sequence[ImageScores]) -> dict[str, MeanScores]:
    """Means of the per-image scores."""
    return {name: mean_scores([pair[1] for pair in group]) for name, group in group_scores(images).items()}


def digest_of_targets(images: Iterable[ImageScores]) -> str:
    """Equal for two results only if they scored the same ids against the same pictures."""
    lines = sorted(f"{image.id!a} {image.target_digest}\n" for image in images)
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def mean_scores(group: Sequence[Scores]) -> MeanScores:
    decibels = [scores.psnr for scores in group if scores.psnr is not None]
    return MeanScores(
        n=len(group),
        psnr=_mean(min(value, PSNR_CAP_DB) for value in decibels),
        ssim=_mean(scores.ssim for scores in group),
        lpips=_mean(scores.lpips for scores in group),
        capped=sum(value > PSNR_CAP_DB for value in decibels),
    )


def _mean(values: Iterable[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return fmean(present) if present else None
