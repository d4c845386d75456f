"""Finds the shift between two images of one specimen."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal

from livelineage.acquisition.stream import Image

_DETAIL, _BACKGROUND = 1.5, 8.0  # pixels: hot pixels and uneven light stay put as the stage moves


def register(before: Image, after: Image) -> tuple[NDArray[np.float64], float]:
    """The rows and columns by which the specimen moved, and how well the images then correlate."""
    first, second = map(_band_pass, (before, after))
    scores = signal.correlate(second, first, method="fft")
    peak = np.add(np.unravel_index(scores[1:-1, 1:-1].argmax(), np.subtract(scores.shape, 2)), 1)
    shift = peak + 1.0 - first.shape
    overlap = ndimage.shift(np.ones_like(first), shift, order=0) > 0
    moved = ndimage.shift(first, shift, order=0)
    energy = np.linalg.norm(moved) * np.linalg.norm(second[overlap])
    for axis, step in enumerate(np.eye(2, dtype=int)):  # the top of a parabola through the peak
        low, top, high = (scores[tuple(peak + side * step)] for side in (-1, 0, 1))
        shift[axis] += (high - low) / (2 * (2 * top - low - high) or np.inf)
    return shift, float(scores[tuple(peak)] / (energy or np.inf))


def _band_pass(image: Image) -> NDArray[np.float64]:
    plane = ndimage.median_filter(image, 3).astype(float)
    detail = ndimage.gaussian_filter(plane, _DETAIL) - ndimage.gaussian_filter(plane, _BACKGROUND)
    return np.asarray(detail)
