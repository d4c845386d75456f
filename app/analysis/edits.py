"""How many edits would turn a run into the reference: the two kinds that SALT reports."""

from dataclasses import dataclass

import numpy as np

from livelineage.analysis.forest import Flags, Forest, at
from livelineage.analysis.matching import Matching


@dataclass(frozen=True)
class Edits:
    """A stretch is a cell's unbroken series of frames. Adding one links it at both ends."""

    missed_stretches: int
    false_stretches: int
    detection: int
    """The sum of those two."""
    linking: int
    """Rightly detected nuclei that would still need another parent."""


def count_edits(matching: Matching, *, partial: bool = False) -> Edits:
    """In a `partial` reference, a track's start does not say that the cell has no parent."""
    true, found, matches, owners = matching.true, matching.found, matching.matches, matching.owners
    missed = _stretches(true, matching.scored & (matches < 0))
    false = _stretches(found, matching.counted & (owners < 0))

    # Both are true rows: each nucleus's last detected ancestor, in the reference and in the run.
    detected = np.where(matches >= 0, np.arange(len(true), dtype=np.int32), -1)
    wanted = at(true.inherit(detected), true.parents)
    given = at(found.inherit(owners), at(found.parents, matches))
    parent_detected = at(matches, true.parents) >= 0
    misled = (given >= 0) & (given != wanted) & at(matching.found_links, matches, False)
    misled &= matching.true_links | ((true.parents < 0) & (not partial))
    wrong = np.where(parent_detected, matching.true_links & ~matching.kept, misled)
    linking = int((wrong & (matches >= 0) & matching.scored).sum())
    return Edits(missed, false, missed + false, linking)


def _stretches(forest: Forest, faulty: Flags) -> int:
    return int((faulty & (forest.daughters | ~at(faulty, forest.parents, False))).sum())
