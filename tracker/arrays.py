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
    """NumPy's quantile of each column, by a plain sort, which is several times as fast."""
    ordered, place = np.sort(values.T).T, share * (len(values) - 1)
    low = ordered[int(place)]
    return low + (ordered[ceil(place)] - low) * (place % 1)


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
    blocks, width = [], 0
    for column in columns:
        block = np.asarray(column).T
        blocks.append(
            (slice(width, width := width + (len(block) if block.ndim == 2 else 1)), block)
        )
    result = np.empty((width, blocks[0][1].shape[-1]), np.float32)
    for rows, block in blocks:
        result[rows] = block
    return result.T


def norms(vectors: Floats, axis: int = 1) -> Floats:
    """The length of each vector."""
    return np.asarray(np.sqrt(np.square(vectors).sum(axis=axis)))
