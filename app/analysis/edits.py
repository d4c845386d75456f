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

    # Deleting a false parent cuts its link, and adding a missed one makes a link, at no more cost.
    to_another = matching.found_links & (at(owners, found.parents) >= 0)
    judged = matching.true_links | ((true.parents < 0) & (not partial))
    wrong = np.where(
        at(matches, true.parents) >= 0,
        matching.true_links & ~matching.kept,
        judged & at(to_another, matches, False),
    )
    linking = int((wrong & (matches >= 0) & matching.scored).sum())
    return Edits(missed, false, missed + false, linking)


def _stretches(forest: Forest, faulty: Flags) -> int:
    return int((faulty & (forest.daughters | ~at(faulty, forest.parents, False))).sum())
