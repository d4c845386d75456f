"""Boosted decision trees, evaluated from plain arrays."""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numpy import uint64
from numpy.typing import NDArray

_BATCH = 512  # rows


@dataclass(frozen=True)
class BoostedTrees:
    """The nodes of all trees in one table. A node with no children (-1) is a leaf."""

    roots: NDArray[np.int64]
    features: NDArray[np.int64]
    thresholds: NDArray[np.float64]
    children: NDArray[np.int64]
    """Where to go if the feature is at most the threshold, and where otherwise."""
    votes: NDArray[np.float64]
    """A leaf's share of the log-odds."""

    def __call__(self, features: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
        """Return the log-odds of each row."""
        columns = np.ascontiguousarray(features.T, np.float32)
        scores: NDArray[np.float64] = _vote(columns, *vars(self).values())
        return scores


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _vote(
    columns: NDArray[np.float32],
    roots: NDArray[np.int64],
    features: NDArray[np.int64],
    thresholds: NDArray[np.float64],
    children: NDArray[np.int64],
    votes: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Rows descend a tree side by side and without branches, so none waits for memory."""
    scores, nodes = np.zeros(columns.shape[1]), np.empty(_BATCH, np.int64)
    for first in range(0, len(scores), _BATCH):
        count = min(_BATCH, len(scores) - first)
        for root in roots:
            for row in range(count):
                nodes[row] = root
            moved = 1
            while moved:
                moved = 0
                for row in range(count):
                    node = nodes[uint64(row)]
                    value = columns[uint64(max(features[uint64(node)], 0)), uint64(first + row)]
                    child = children[uint64(node), uint64(value > thresholds[uint64(node)])]
                    nodes[uint64(row)] = node + ((child - node) & ~(child >> 63))
                    moved |= child + 1
            for row in range(count):
                scores[first + row] += votes[nodes[row]]
    return scores
