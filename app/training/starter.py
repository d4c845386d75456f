"""Rough rules that stand in for the models until there are examples to learn from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from livelineage.classifiers.store import Models
from livelineage.tracker.arrays import Floats


@dataclass(frozen=True)
class _Rule:
    """Outputs that are linear in the first feature, which in every table is the plainest cue."""

    intercepts: tuple[float, ...]
    slopes: tuple[float, ...]

    def __call__(self, features: Floats) -> Floats:
        return np.asarray(self.intercepts + features[:, :1] * self.slopes, np.float32)


def starter_models() -> Models:
    """Prefer regions of the typical size and brightness, and short links."""
    rules: dict[str, Any] = {
        "appearance": _Rule((3, -2, -2, 0, 0), (-4, 0, 0, 0, 0)),
        "node": _Rule((0, -4, 0, 0), (1, 0, 0, 0)),
        "link": _Rule((3,), (-3,)),
        "division": _Rule((-2,), (-3,)),
        "end": _Rule((-4,), (0,)),
        "gap": _Rule((-3, 0), (0, 0)),
        "review": _Rule((0, 0, 0), (1, 1, 0)),
        "background": None,  # training tracks with the background classifier off
    }
    return Models(**rules)
