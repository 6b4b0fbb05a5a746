"""`rsbench compare`: paired differences between results, with 95% intervals over scenes."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from rsbench.errors import InputError, counted
from rsbench.leaderboard.tables import Cell, Column, Table
from rsbench.scoring.metrics.record import MetricInfo
from rsbench.scoring.result import Result
from rsbench.scoring.summaries import caveats, describe_data, group_scores, sliced_by


def score_frame(result: Result, metrics: Mapping[str, MetricInfo], by: Sequence[str]) -> pd.DataFrame:
    """A row for each image in each subset and region, indexed by both. Scores are capped as in the means."""
    groups = group_scores(result.images, by)
    members = [(subset, image, scores) for subset, group in groups.items() for image, scores in group]
    index = pd.MultiIndex.from_tuples(
        [(subset, image.id) for subset, image, _ in members], names=["subset", "id"]
    )
    frame = pd.DataFrame({"scene": [image.scene or f"image {image.id}" for _, image, _ in members]}, index)
    for name, metric in metrics.items():
        frame[name] = pd.Series([scores.get(name) for *_, scores in members], index, float).clip(
            upper=metric.cap
        )
    return frame


def check_comparable(results: Mapping[str, Result]) -> None:
    (first_name, first), *others = results.items()
    digests = {image.id: image.target_digest for image in first.images}
    for name, result in others:
        both = f"{first_name} and {name}"
        if (result.dataset, result.split) != (first.dataset, first.split):
            raise InputError(
                f"{both} are of {describe_data(first)} and {describe_data(result)}. Score one dataset."
            )
        if result.signature.partition("|metrics:")[0] != first.signature.partition("|metrics:")[0]:
            raise InputError(
                f"{both} differ in protocol ({first.protocol}, {result.protocol}). Score both alike."
            )
        shared = [image for image in result.images if image.id in digests]
        if not shared or not shared_metrics(first, result):
            raise InputError(f"{both} have no image or no metric in common. Score both alike.")
        if other := next((image.id for image in shared if image.target_digest != digests[image.id]), None):
            raise InputError(
                f"{both} were scored against different targets ({other}, for one). Use one copy."
            )


def comparison_tables(results: Mapping[str, Result]) -> list[Table]:
    """Each later result against the first."""
    if len(results) < 2:
        raise InputError("Give at least two result files: rsbench compare BASELINE.json OTHER.json")
    check_comparable(results)
    (base_name, base), *others = results.items()
    return [_compare(base_name, base, name, result) for name, result in others]


def shared_metrics(first: Result, *others: Result) -> dict[str, MetricInfo]:
    """Those that all have, in the same form."""
    return {
        name: metric
        for name, metric in first.metrics.items()
        if all(
            name in other.metrics and other.metrics[name].signature == metric.signature for other in others
        )
    }


def named_caveats(results: Mapping[str, Result]) -> list[str]:
    """Each after the methods that it is about."""
    methods: dict[str, list[str]] = {}
    for name, result in results.items():
        for note in caveats(result):
            methods.setdefault(note, []).append(name)
    return [f"{', '.join(names)}: {note}" for note, names in methods.items()]


def _compare(base_name: str, base: Result, name: str, result: Result) -> Table:
    metrics = shared_metrics(base, result)
    by = [column for column in sliced_by(base) if column in sliced_by(result)]
    paired = score_frame(base, metrics, by).join(
        score_frame(result, metrics, by).add_suffix(" new"), how="inner"
    )
    rows = []
    for subset, group in paired.groupby(level="subset", sort=False):
        for key, metric in metrics.items():
            if len(scored := group.dropna(subset=[key, f"{key} new"])):
                rows.append([Cell(str(subset)), *_difference_cells(key, metric, scored)])
    # The answer comes first, so that a phone shows it without scrolling.
    columns = [Column("Subset"), Column("Metric"), Column("Difference", numeric=True), Column("Verdict")]
    labels = ("95% interval", base_name, name, "Wins", "Losses", "Images", "Scenes")
    columns += [Column(label, numeric=True) for label in labels]
    notes = ["Intervals are cluster-robust t intervals that treat scenes, not images, as independent."]
    if not any(image.scene for image in base.images):
        notes = [
            "This data has no scenes, so each image counts as one; related images would narrow the intervals."
        ]
    whole = paired.loc["all"]
    if len(whole) < max(len(base.images), len(result.images)):
        notes.append(f"The comparison covers only the {counted(len(whole), 'image')} that both results have.")
    for key, metric in metrics.items():
        if metric.cap is not None and (
            capped := int((whole[[key, f"{key} new"]] >= metric.cap).any(axis=1).sum())
        ):
            notes.append(
                f"In {counted(capped, 'pair')} a {metric.label} is capped at {metric.cap:g} {metric.unit}."
            )
    if unlike := [key for key in base.metrics if key in result.metrics and key not in metrics]:
        notes.append(f"Not compared, since the weights or code differ: {', '.join(unlike)}.")
    notes += named_caveats({base_name: base, name: result})
    return Table(
        f"{name} against {base_name}: {describe_data(base)}, protocol {base.protocol}",
        columns,
        rows,
        notes,
        frozen=2,
    )


def _difference_cells(key: str, metric: MetricInfo, scored: pd.DataFrame) -> list[Cell]:
    before, after = scored[key].to_numpy(), scored[f"{key} new"].to_numpy()
    differences, (scenes, names) = after - before, pd.factorize(scored["scene"])
    mean, half_width = differences.mean(), cluster_half_width(differences, scenes)
    gains, digits = differences if metric.higher_is_better else -differences, metric.decimals + 1
    interval, verdict = "", "too few scenes"
    if half_width is not None:
        interval = f"[{mean - half_width:+.{digits}f}, {mean + half_width:+.{digits}f}]"
        verdict = "unclear" if abs(mean) <= half_width else "better" if gains.mean() > 0 else "worse"
    means = [f"{values.mean():.{digits - 1}f}" for values in (before, after)]
    counts = [str(np.count_nonzero(side)) for side in (gains > 0, gains < 0)]
    texts = [metric.label, f"{mean:+.{digits}f}", verdict, interval, *means, *counts]
    texts += [str(len(scored)), str(len(names))]
    return list(map(Cell, texts))


def cluster_half_width(values: NDArray[np.floating], scenes: NDArray[np.integer]) -> float | None:
    """Half the width of a cluster-robust t interval; None with a single scene.

    This is the bias-reduced variance of Bell and McCaffrey (2002), with the degrees of freedom of Imbens and
    Kolesar (2016). With few scenes of unequal size, the plain estimate or a bootstrap is too narrow.
    """
    _, scenes, sizes = np.unique(scenes, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return None
    residuals = values - values.mean()
    if not (squares := residuals @ residuals):
        return 0.0
    sums, shares = np.bincount(scenes, residuals), sizes / len(values)
    variance = np.sum(sums**2 / (1 - shares)) / len(values) ** 2

    # The variance of each scene's sum, if the images of a scene are all equally correlated.
    pairs = sizes * (sizes - 1.0)
    correlation = np.clip((sums @ sums - squares) / max(pairs.sum(), 1) / (squares / len(values)), 0, 1)
    spreads = sizes + correlation * pairs
    # The scaled sums' covariance is diagonal plus rank two, so its traces take linear time.
    diagonal = spreads / (1 - shares)
    factors = np.stack([shares, spreads], 1) / np.sqrt(1 - shares)[:, None]
    core = np.array([[spreads.sum(), -1], [-1, 0]])
    gram, weighted = core @ factors.T @ factors, core @ (factors.T * diagonal) @ factors
    trace = diagonal.sum() + np.trace(gram)
    trace_of_square = diagonal @ diagonal + 2 * np.trace(weighted) + np.trace(gram @ gram)
    return float(stdtrit(trace**2 / trace_of_square, 0.975) * np.sqrt(variance * spreads.sum() / trace))
