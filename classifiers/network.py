"""Small dense networks on tables of features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Table = NDArray[np.float32]

# BLAS multiplies matrices this small on the calling thread and in cache, so a row's result
# does not depend on the number of threads or of other rows.
_BLOCK = 32
_BATCH = 32 * _BLOCK
LIMIT = 6  # standard deviations; features beyond it are clipped, not extrapolated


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
        outputs = np.empty((len(features), len(self.biases[-1])), np.float32)
        for first in range(0, len(features), _BATCH):
            rows = self.standardise(features[first : first + _BATCH])
            values = np.zeros((-(-len(rows) // _BLOCK), _BLOCK, rows.shape[1]), np.float32)
            values.reshape(-1, rows.shape[1])[: len(rows)] = rows
            for layer, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
                if layer:
                    np.maximum(values, 0, out=values)
                values = values @ weights
                values += biases
            outputs[first : first + _BATCH] = values.reshape(-1, outputs.shape[1])[: len(rows)]
        return outputs
