"""Names for host arrays, and small statistics on them."""

from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livelineage.classifiers.network import sigmoid as sigmoid

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Flags = NDArray[np.bool_]


def quantile(values: Floats, share: float) -> Any:
    """NumPy's quantile of each column, several times as fast: one partition is enough."""
    place = share * (len(values) - 1)
    parted = np.array(values, order="F")
    parted.partition(ceil(place), axis=0)
    high = parted[ceil(place)]
    return high + (parted[: ceil(place)].max(axis=0) - high) * (-place % 1) if place % 1 else high


def weighted_median(values: Floats, weights: Floats) -> Floats:
    """The median of each column, with a weight for each row."""
    order = np.argsort(values.T)
    below = np.cumsum(weights.take(order), axis=1)
    middle, columns = (below < below[:, -1:] / 2).sum(axis=1), np.arange(len(order))
    return np.asarray(values[order[columns, middle], columns])


def pick(values: Floats, rows: Ints) -> NDArray[np.float32]:
    """Some rows, laid out as in a `table`, where arithmetic on a few long columns is fast."""
    if len(rows) < len(values):
        return np.asfortranarray(values.take(rows, axis=0), np.float32)
    return np.ascontiguousarray(values.T, np.float32).take(rows, axis=-1).T


def table(*columns: Floats | Ints | Flags | float) -> NDArray[np.float32]:
    """Put columns, blocks of columns and constants side by side. The first is no constant."""
    blocks = [np.asarray(column).T for column in columns]
    widths = [len(block) if block.ndim == 2 else 1 for block in blocks]
    result = np.empty((sum(widths), blocks[0].shape[-1]), np.float32)
    first = 0
    for block, width in zip(blocks, widths, strict=True):
        result[first : first + width] = block
        first += width
    return result.T


def norms(vectors: Floats, axis: int = 1) -> Floats:
    """The length of each vector."""
    return np.asarray(np.sqrt(np.square(vectors).sum(axis=axis)))
