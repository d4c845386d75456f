"""What the namer is told about a frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from livelineage.acquisition.updates import places
from livelineage.store.overlay import rows_of
from livelineage.tracker.arrays import Floats, Ints
from livelineage.tracker.results import Nuclei

_CERTAIN = 1 - 1e-6


@dataclass(frozen=True)
class Links:
    """A frame's nuclei, and how they descend from those of an earlier frame."""

    points: Floats
    parents: Ints
    """Rows of the earlier frame, or -1."""
    sisters: Ints
    """The row of the other nucleus with that parent, or -1."""
    trust: Floats
    """The probability that the parent is right; 0 without one."""
    division_trust: Floats
    minutes: float


def link(frames: Sequence[Nuclei], minutes: float) -> Links:
    """Follow the last frame's nuclei back to the first frame."""
    size = len(frames[-1])
    rows, trust, division_trust = np.arange(size), np.full(size, _CERTAIN), np.zeros(size)
    for after, before in pairwise(frames[::-1]):
        trust *= np.append(after["confidence"], 0)[rows]
        divided = np.append(after["division_confidence"], 0)[rows]
        division_trust = np.maximum(division_trust, divided * _CERTAIN)
        rows = np.append(rows_of(before["id"], after["parent_id"]), -1)[rows]
    family = np.bincount(rows + 1)[rows + 1] * (rows >= 0)
    born = np.flatnonzero(family == 2)
    pairs = born[np.argsort(rows[born], kind="stable")].reshape(-1, 2)
    sisters = np.full(size, -1)
    sisters[pairs] = pairs[:, ::-1]
    trust *= np.select([family == 0, family > 2], [0, 0.5], 1)
    return Links(places(frames[-1]), rows, sisters, trust, division_trust, minutes)
