"""Judges the divisions of a run. One that is a frame early or late is right."""

from dataclasses import dataclass, replace

import numpy as np

from livelineage.analysis.forest import Forest, Rows, at
from livelineage.analysis.intervals import Estimate, share
from livelineage.analysis.matching import Matching

EARLY_FRAMES = 3
"""A daughter is recognised by any of its first frames."""


@dataclass(frozen=True)
class DivisionScore:
    """False divisions are sorted by cause as in TGMM's Supplementary Table 1."""

    right: int
    missed: int
    false_splitting_a_merger: int
    """The daughters are two real nuclei, but not sisters."""
    false_in_background: int
    false_other: int
    precision: Estimate
    recall: Estimate
    f1: float | None


def score_divisions(matching: Matching) -> tuple[DivisionScore, Matching]:
    """The score, and the matching without the frames by which right divisions are off."""
    true, found, owners = matching.true, matching.found, matching.owners
    called, daughters = sisters(found)
    mothers = _true_mothers(matching, called, daughters)
    hit = mothers >= 0

    wanted = (true.children == 2) & matching.scored
    wanted[true.parents[true.daughters & ~matching.scored]] = False
    right = int(wanted[mothers[hit]].sum())
    false = ~hit & matching.counted[called] & matching.counted[daughters].all(axis=1)
    real = (owners[daughters] >= 0).sum(axis=1)
    mergers, background = false & (real == 2), false & (real == 0) & (owners[called] < 0)
    total, false_count = int(wanted.sum()), int(false.sum())
    score = DivisionScore(
        right,
        total - right,
        int(mergers.sum()),
        int(background.sum()),
        int((false & ~mergers & ~background).sum()),
        share(np.arange(right + false_count) < right),
        share(np.arange(total) < right),
        2 * right / (right + false_count + total) if total + false_count else None,
    )

    mothers, called, daughters = mothers[hit], called[hit], daughters[hit]
    late, early = found.t[called] > true.t[mothers], found.t[called] < true.t[mothers]
    scored, counted = matching.scored.copy(), matching.counted.copy()
    scored[np.isin(true.parents, mothers[late])] = counted[called[late]] = False
    scored[mothers[early]] = counted[daughters[early]] = False
    return score, replace(matching, scored=scored, counted=counted)


def sisters(forest: Forest) -> tuple[Rows, Rows]:
    """The rows of the mothers, and of each one's first two daughters."""
    born = np.flatnonzero(forest.daughters)
    born = born[np.argsort(forest.parents[born], kind="stable")]
    mothers, starts = np.unique(forest.parents[born], return_index=True)
    return mothers, born[starts[:, None] + np.arange(2)]


def _true_mothers(matching: Matching, called: Rows, daughters: Rows) -> Rows:
    """For each division found, the true mother whose two daughters it follows, or -1."""
    true, found = matching.true, matching.found
    heirs = np.full(len(found), -1, np.int32)
    going_on = np.flatnonzero((found.parents >= 0) & ~found.daughters)
    heirs[found.parents[going_on]] = going_on
    early = [daughters]
    for _ in range(EARLY_FRAMES - 1):
        early.append(at(heirs, early[-1]))
    births = at(true.firsts, at(true.tracks, at(matching.owners, np.stack(early, axis=2))))
    ups = at(true.parents, births)
    first, second = np.s_[:, 0, :, None], np.s_[:, 1, None, :]
    timely = np.abs(at(true.t, ups[first]) - found.t[called, None, None]) <= 1
    agree = (ups[first] == ups[second]) & (births[first] != births[second]) & timely
    mothers = np.where(agree, ups[first], -1).max(axis=(1, 2))
    mothers[found.children[called] > 2] = -1
    once = np.full(len(called), -1)
    values, places = np.unique(mothers, return_index=True)
    once[places] = values
    return once
