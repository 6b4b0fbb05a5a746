"""The kernel between a sharp picture and a blurred one, and the figures that describe it."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from rsbench.synth.blur.kernels import MAX_KERNEL_SIDE, Kernel

Plane = NDArray[np.float32]

# Shares of a kernel's peak: where the first, rough estimate counts as part of it, and the final one.
_ROUGH_FLOOR, _FLOOR = 0.15, 0.05
_SPARE_PIXELS = 4
_ITERATIONS = 50
_SMOOTHING = 0.7


class Shape(NamedTuple):
    length: float
    """The standard deviation along the long axis, in pixels."""
    width: float
    """The same across it."""
    thickness: float
    """Of the streak itself, as a Gaussian's deviation."""
    unevenness: float
    """The deviation of the brightness along the streak, over its mean."""


def estimate_kernel(sharp: Plane, blurred: Plane) -> Kernel | None:
    """Non-negative least squares on the pictures' gradients; None if they have nothing in common.

    A shift between the two only moves the kernel off its grid's centre.
    """
    reach = min(min(sharp.shape) // 4, MAX_KERNEL_SIDE // 2)
    size = [fft.next_fast_len(side, real=True) for side in sharp.shape]
    # A sudden end to the pictures would look like an edge that was not blurred.
    taper = np.outer(*(_taper(side) for side in sharp.shape))
    own, other = (
        fft.rfft2(np.stack([_difference(plane, axis) * taper for axis in (0, 1)]), size)
        for plane in (sharp, blurred)
    )
    power, cross = (own.real**2 + own.imag**2).sum(0), (own.conj() * other).sum(0)
    if not power.any():
        return None
    rough = _around_zero(
        fft.irfft2(cross / (power + 0.1 * np.median(power) + 1e-3 * power.mean()), size), reach
    )
    if not (support := _main_part(ndimage.gaussian_filter(rough, 1), _ROUGH_FLOOR)).any():
        return None
    spare = _SPARE_PIXELS + math.isqrt(int(support.sum())) // 3
    support = ndimage.maximum_filter(support, 2 * spare + 1)
    box = ndimage.find_objects(support.astype(int))[0]
    radius = min(max(support[box].shape), (min(size) - 1) // 2)
    correlation = _around_zero(fft.irfft2(power, size), radius)
    wanted = _around_zero(fft.irfft2(cross, size), reach)[box]
    kernel = np.zeros(rough.shape)
    kernel[box] = _solve(correlation, wanted, rough[box], support[box])
    kernel *= _main_part(ndimage.gaussian_filter(kernel, 1), _FLOOR)
    return kernel / kernel.sum() if kernel.any() else None


def _taper(length: int) -> Plane:
    from_edge = np.minimum(np.arange(length), np.arange(length)[::-1]) / (length / 4)
    return (np.sin(np.pi / 2 * np.minimum(from_edge, 1)) ** 2).astype(np.float32)


def _difference(plane: Plane, axis: int) -> Plane:
    return np.roll(plane, 1, axis) - plane


def _around_zero(cyclic: NDArray[np.floating], radius: int) -> NDArray[np.floating]:
    lags = np.arange(-radius, radius + 1)
    return cyclic[np.ix_(lags, lags)]


def _main_part(values: NDArray[np.floating], floor: float) -> NDArray[np.bool_]:
    """What is over a share of the peak, less the specks that lie apart from the rest."""
    labels, count = ndimage.label(values > floor * max(values.max(), 0), np.ones((3, 3)))
    masses = np.bincount(labels.ravel(), values.ravel())[1:]
    return np.isin(labels, 1 + np.flatnonzero(masses >= 0.15 * masses.max())) if count else labels > 0


def _solve(
    correlation: NDArray[np.floating],
    wanted: NDArray[np.floating],
    start: NDArray[np.floating],
    support: NDArray[np.bool_],
) -> NDArray[np.floating]:
    """The non-negative kernel whose convolution with `correlation` is nearest `wanted`, by FISTA."""
    radius = len(correlation) // 2
    size = [fft.next_fast_len(len(correlation), real=True)] * 2
    centred = np.roll(
        np.pad(correlation, [(0, side - len(correlation)) for side in size]), (-radius,) * 2, (0, 1)
    )
    spectrum = fft.rfft2(centred)
    spectrum, wanted = spectrum / np.abs(spectrum).max(), wanted / np.abs(spectrum).max()
    kernel = ahead = np.maximum(start, 0) * support
    for step in range(_ITERATIONS):
        found = fft.irfft2(fft.rfft2(ahead, size) * spectrum, size)[: len(start), : start.shape[1]]
        kernel, before = np.maximum(ahead - (found - wanted), 0) * support, kernel
        ahead = kernel + step / (step + 3) * (kernel - before)
    return kernel


def _spread(kernel: Kernel) -> NDArray[np.float64]:
    """The square root of its covariance, in pixels: a 2x2 matrix."""
    points = np.argwhere(kernel)
    variances, axes = np.linalg.eigh(np.cov(points.T, aweights=kernel[kernel != 0], ddof=0))
    return axes * np.sqrt(np.maximum(variances, 0)) @ axes.T


def shape_of(kernel: Kernel) -> Shape:
    width, length = np.linalg.eigvalsh(_spread(kernel)).tolist()
    # An estimate's speckle would pass for a thin, uneven streak.
    wide = ndimage.gaussian_filter(np.pad(kernel, 3), _SMOOTHING)
    energy = np.sum(wide**2)
    slopes = sum(np.sum(np.diff(wide, axis=axis) ** 2) for axis in (0, 1))
    unevenness = math.sqrt(max(np.sum(wide**3) / energy**2 - 1, 0))
    return Shape(length, width, math.sqrt(max(energy / slopes / 2 - _SMOOTHING**2, 0)), unevenness)


def variation(kernels: list[Kernel]) -> float:
    """How far the kernels of a frame's parts differ from their mean, in pixels of deviation."""
    # Squaring keeps an estimate's faint specks from counting.
    spreads = np.array([_spread(ndimage.gaussian_filter(np.pad(kernel, 3), 1) ** 2) for kernel in kernels])
    return float(np.sqrt(((spreads - spreads.mean(0)) ** 2).sum((1, 2)).mean()))


def convolved(values: NDArray[np.float32], kernel: Kernel) -> NDArray[np.float32]:
    """Of an image with channels last, mirrored at its edges."""
    points = np.argwhere(kernel) - len(kernel) // 2
    spare = len(kernel) // 2 - max(1, int(np.abs(points).max()))
    tight = kernel[spare : len(kernel) - spare, spare : len(kernel) - spare]
    return np.asarray(cv2.filter2D(values, -1, tight[::-1, ::-1].astype(np.float32)), np.float32)
