"""Small dense networks on tables of features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livelineage.classifiers.dense import forward

Table = NDArray[np.float32]

LIMIT = 6  # standard deviations; features beyond it are clipped, not extrapolated


def sigmoid(logit: NDArray[np.floating[Any]]) -> NDArray[np.floating[Any]]:
    """The probability that a log-odds stands for."""
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * logit))


@dataclass(frozen=True)
class Network:
    """Standardised features, layers with rectifiers between them, and linear outputs."""

    mean: Table
    scale: Table
    weights: tuple[Table, ...]
    biases: tuple[Table, ...]

    def standardise(self, features: NDArray[np.floating[Any]]) -> Table:
        """Bring features to the range that the first layer expects."""
        scaled: Table = np.subtract(features, self.mean, dtype=np.float32)
        scaled *= 1 / self.scale
        return np.clip(scaled, -LIMIT, LIMIT, out=scaled)

    def __call__(self, features: NDArray[np.floating[Any]]) -> Table:
        """Return a row of outputs for each row of features."""
        columns = np.ascontiguousarray(features.T, np.float32)
        mean, gain, *layers = (
            np.ascontiguousarray(part, np.float32)
            for part in (self.mean, 1 / self.scale, *self.weights, *self.biases)
        )
        depth = len(self.weights)
        return forward(columns, mean, gain, LIMIT, tuple(layers[:depth]), tuple(layers[depth:]))
