"""The nodes of one frame: plausible candidates, and stand-ins for nuclei that were not seen."""

from dataclasses import dataclass, fields

import numpy as np

from livelineage.tracker.arrays import Floats, Ints
from livelineage.tracker.segmentation.candidates import NUCLEUS, Candidates, pruned_parents

_HOPELESS = -6.0  # log-odds of being a nucleus below which a region is not considered


@dataclass(frozen=True)
class Nodes:
    """One row for each node; the fields are those of `Candidates`."""

    parents: Ints
    """The forest of overlaps: a node excludes its ancestors and descendants."""
    regions: Ints
    """The candidate behind the node; for a stand-in, -1."""
    gaps: Ints
    """Frames since the nucleus was seen: above 0 for a stand-in."""
    centres: Floats
    covariances: Floats
    axes: Floats
    measures: Floats
    traits: Floats
    margins: Floats
    looks: Floats

    @classmethod
    def none(cls) -> "Nodes":
        """What comes before the first frame."""
        rows = np.zeros(0, np.int64)
        shapes = ((3,), (3, 3), (2, 3), (8,), (6,), (2,), (5,))
        return cls(rows, rows, rows, *(np.zeros((0, *shape)) for shape in shapes))

    def __len__(self) -> int:
        return len(self.parents)

    def take(self, rows: Ints) -> "Nodes":
        """Some of the rows, with `parents` left as they are."""
        return Nodes(*(getattr(self, field.name).take(rows, axis=0) for field in fields(self)))

    def joined(self, other: "Nodes") -> "Nodes":
        """These rows followed by the other's."""
        names = (field.name for field in fields(self))
        return Nodes(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))


def plausible(candidates: Candidates) -> Nodes:
    """The candidates that could be nuclei."""
    kept = candidates.looks[:, NUCLEUS] > _HOPELESS
    regions = np.flatnonzero(kept)
    copied = (
        np.ascontiguousarray(getattr(candidates, field.name)[regions])
        for field in fields(Nodes)[3:]
    )
    parents = pruned_parents(candidates.hierarchy.parents, kept)
    return Nodes(parents, regions, np.zeros(len(regions), np.int64), *copied)
