"""Boosted decision trees, evaluated from plain arrays."""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray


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
        rows = np.ascontiguousarray(features, np.float32)
        scores: NDArray[np.float64] = _vote(rows, *vars(self).values())
        return scores


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _vote(
    rows: NDArray[np.float32],
    roots: NDArray[np.int64],
    features: NDArray[np.int64],
    thresholds: NDArray[np.float64],
    children: NDArray[np.int64],
    votes: NDArray[np.float64],
) -> NDArray[np.float64]:
    scores = np.zeros(len(rows))
    for root in roots:
        for row in range(len(rows)):
            node = root
            while children[node, 0] >= 0:
                node = children[node, int(rows[row, features[node]] > thresholds[node])]
            scores[row] += votes[node]
    return scores
