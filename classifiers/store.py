"""The set of models that the tracker uses, stored as plain arrays."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from livelineage.classifiers.arrays import from_arrays, to_arrays
from livelineage.classifiers.boosting import BoostedTrees
from livelineage.classifiers.network import Network

SHIPPED = Path(__file__).parent / "models" / "default.npz"


@dataclass(frozen=True)
class Models:
    """Every output is a log-odds."""

    appearance: Network
    """Whether a region is one nucleus, a mother, a new daughter, several nuclei or debris."""
    node: Network
    """Terms of the score: picking a node, its birth, and its being in the first or newest frame."""
    link: Network
    division: Network
    end: Network
    gap: Network
    """Terms of the score: going unseen for one more frame, and that frame's being the newest."""
    review: Network
    """Whether a nucleus has the right parent, is a true daughter, and will divide soon."""
    background: BoostedTrees
    """Whether a track is debris."""

    def save(self, path: Path) -> None:
        """Write one `.npz` file."""
        arrays: dict[str, Any] = to_arrays(self)
        np.savez_compressed(path, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Models":
        """Read a file that `save` wrote."""
        with np.load(path) as arrays:
            return from_arrays(cls, dict(arrays))


@cache
def shipped_models() -> Models:
    """The models that come with the package."""
    return Models.load(SHIPPED)
