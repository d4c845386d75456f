"""Which candidate, if any, is each true nucleus."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from livelineage.tracker.arrays import Flags, Floats, Ints, table
from livelineage.tracker.neighbours import nearest
from livelineage.tracker.segmentation.candidates import Candidates
from livelineage.tracker.segmentation.view import View
from livelineage.tracker.window.review import SOON

LONGEST_WAIT = 12


@dataclass(frozen=True)
class Lineage:
    """A movie's true nuclei. Row numbers serve as ids."""

    t: Ints
    parents: Ints
    centres: Floats
    radii: Floats
    sisters: Ints
    """The other daughter while both are young enough to pass for one nucleus, or -1."""
    ages: Ints
    """Frames since the division that made the cell; large if there was none."""
    waits: Ints
    """Frames until its daughters appear; large if they never do."""

    @classmethod
    def of(cls, truth: NDArray[np.void]) -> "Lineage":
        """Index the rows of a simulated movie."""
        parents, count = truth["parent_id"], len(truth)
        family = np.bincount(parents + 1, minlength=count + 1)[1:]
        daughter = (parents >= 0) & (family[parents] == 2)
        sisters, ages, waits = np.full(count, -1), np.full(count, 99), np.full(count, 99)
        born = np.flatnonzero(daughter)
        born = born[np.argsort(parents[born], kind="stable")]
        sisters[born] = born.reshape(-1, 2)[:, ::-1].ravel()
        ages[born], waits[parents[born]] = 0, 1
        heirs, going_on = np.full(count + 1, -1), np.flatnonzero((parents >= 0) & ~daughter)
        heirs[parents[going_on]] = going_on
        for age in range(1, SOON + 1):
            young = going_on[ages[parents[going_on]] == age - 1]
            ages[young], sisters[young] = age, heirs[sisters[parents[young]]]
        for wait in range(1, LONGEST_WAIT):
            waits[parents[going_on[waits[going_on] == wait]]] = wait + 1
        centres = np.stack([truth[axis] for axis in "zyx"], 1)
        return cls(truth["t"], parents, centres, truth["radius"], sisters, ages, waits)


@dataclass(frozen=True)
class Match:
    """One frame's candidates against the truth."""

    nuclei: Ints
    """For each region, the true nucleus of which it is the best outline, or -1."""
    partners: Ints
    """That nucleus's sister, if the region holds both and they cannot be told apart."""
    stray: Flags
    """The region holds no part of a nucleus."""
    looks: NDArray[np.float32]
    """Labels for the appearance model."""


def match(view: View, found: Candidates, lineage: Lineage, t: int) -> Match:
    """Give each smallest region to the nucleus that it lies in, and compare unions by overlap."""
    rows = np.flatnonzero(lineage.t == t)
    tree, count = found.hierarchy, len(found.centres)
    # Distances count in each nucleus's radius, stretched along z as the image stretches it.
    stretch = np.array([1 / max(view.radii[0] / view.radii[1], 0.7), 1, 1])
    centres, radii = lineage.centres[rows] * stretch, lineage.radii[rows]
    leaves = np.flatnonzero(tree.children[:, 0] < 0)
    distances, near = nearest(centres, found.centres[leaves] * stretch, 3)
    distances = distances / np.append(radii, 1)[near]
    owners = near[np.arange(len(leaves)), distances.argmin(axis=1)]
    inside = distances.min(axis=1) < 1.3
    holdings = np.zeros((count, len(rows) + 1))
    holdings[leaves, np.where(inside, owners, -1)] = tree.sums[leaves, 0]
    for region in np.flatnonzero(tree.children[:, 0] >= 0):
        holdings[region] = holdings[tree.children[region]].sum(axis=0)
    stray = holdings[:, -1] > 0.8 * tree.sums[:, 0]
    holdings = holdings[:, :-1]
    if not count or not len(rows):
        nobody = np.full(count, -1)
        return Match(nobody, nobody, stray, table(np.zeros((count, 4)), stray))

    def overlaps() -> tuple[Ints, Floats]:
        totals = holdings[leaves].sum(axis=0)
        main = holdings.argmax(axis=1)
        shared = holdings[np.arange(count), main]
        apart = np.linalg.norm(found.centres * stretch - centres[main], axis=1) / radii[main]
        allowed = np.where(found.margins.min(axis=1) < 0.9, 1.3, 0.85)
        return main, shared / (tree.sums[:, 0] + totals[main] - shared) * (apart < allowed)

    main, overlap = overlaps()
    best = np.zeros(len(rows))
    np.maximum.at(best, main, overlap)
    partners = np.full(len(rows), -1)
    for first in np.flatnonzero(lineage.sisters[rows] > rows):
        second = lineage.sisters[rows[first]] - rows[0]
        close = np.linalg.norm(centres[first] - centres[second]) < 2 * radii[first]
        if close and min(best[first], best[second]) < 0.5:
            holdings[:, first] += holdings[:, second]
            holdings[:, second], partners[first] = 0, rows[second]
            centres[first] = (centres[first] + centres[second]) / 2
    main, overlap = overlaps()

    nuclei, taken = np.full(count, -1), set()
    for region in np.argsort(-overlap, kind="stable")[: (overlap > 0.3).sum()]:
        if main[region] not in taken:
            taken.add(main[region])
            nuclei[region] = rows[main[region]]
    # Of two nested outlines for different nuclei, the better one stays.
    for region in np.flatnonzero(nuclei >= 0):
        above = tree.parents[region]
        while above >= 0:
            if nuclei[above] >= 0 and nuclei[region] >= 0:
                nuclei[above if overlap[above] < overlap[region] else region] = -1
            above = tree.parents[above]

    good = nuclei >= 0
    joined = np.where(good, partners[main], -1)
    totals = holdings[leaves].sum(axis=0)
    several = ((holdings > 0.6 * totals) & (holdings > 0.12 * tree.sums[:, :1])).sum(axis=1) > 1
    unknown = np.where(good, 0, np.nan)
    looks = table(
        np.where(good, 1.0, np.where(overlap > 0.85, 0.5, 0.0)),
        ((lineage.waits[nuclei] == 1) | (joined >= 0)) + unknown,
        ((lineage.ages[nuclei] == 0) & (joined < 0)) + unknown,
        several,
        stray,
    )
    return Match(nuclei, joined, stray, looks)
