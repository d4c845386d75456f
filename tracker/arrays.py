"""Names for host arrays, and small statistics on them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Flags = NDArray[np.bool_]


def weighted_median(values: Floats, weights: Floats) -> Floats:
    """The median of each column, with a weight for each row."""
    order = np.argsort(values, axis=0)
    below = np.cumsum(weights[order], axis=0)
    middle = (below < below[-1] / 2).sum(axis=0, keepdims=True)
    median: Floats = np.take_along_axis(values, np.take_along_axis(order, middle, 0), 0)[0]
    return median


def table(*columns: Floats | Ints | Flags | float) -> NDArray[np.float32]:
    """Put columns, blocks of columns and constants side by side. The first is no constant."""
    widths = [np.shape(column)[1] if np.ndim(column) == 2 else 1 for column in columns]
    result = np.empty((sum(widths), np.shape(columns[0])[0]), np.float32)
    first = 0
    for column, width in zip(columns, widths, strict=True):
        result[first : first + width] = np.transpose(column)
        first += width
    return result.T


def sigmoid(logit: Floats) -> Floats:
    """The probability that a log-odds stands for."""
    probability: Floats = 0.5 + 0.5 * np.tanh(0.5 * logit)
    return probability
