"""A 95% interval for a mean of images that come in correlated scenes."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit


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
