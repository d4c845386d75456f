"""What a nucleus may be called before its place is weighed: by its links, or failing them."""

import numpy as np
from scipy.spatial import KDTree

from livelineage.naming.atlas import ILL_TIMED, NOBODY, Atlas
from livelineage.naming.beliefs import Beliefs
from livelineage.naming.links import Links
from livelineage.tracker.arrays import Floats

_CANDIDATES = 10
_MISSED = 3.0  # odds of a missed division, over those of a wrong link
_STRANGER = 5e-5  # nuclei that are no cell, per cubic micrometre, among those of unknown past
_REPRIEVE = 0.1  # share of the belief in being no cell that is put to the test again
_STRAY = 1.5  # square micrometres around where a cell has just been seen
_FAR = 0.05  # chance that it was not that cell


def carried(
    atlas: Atlas, beliefs: Beliefs, links: Links, pose: Floats, stage: float
) -> tuple[Beliefs, Floats]:
    """What nuclei believe by their links, and the weight that is left for other pasts."""
    past = beliefs.inherited(links.parents)
    rows, cells = past.rows, past.cells
    weights, born = past.weights * links.trust[rows], links.sisters[rows] >= 0
    real, first = links.division_trust[rows], atlas.daughters[cells]
    fertile = (cells != NOBODY) & (first >= 0)
    due = atlas.divided(cells, stage)
    stay = np.where(born, (1 - real) / 2, 1.0) * weights
    retried = stay * np.where(cells == NOBODY, _REPRIEVE, 0) + stay * born
    parts = [Beliefs(rows, cells, stay * np.where(cells == NOBODY, 1 - _REPRIEVE, 1))]

    apart = np.einsum("ni,ij->nj", links.points - links.points[links.sisters], pose[:3])
    directions = (apart / (np.linalg.norm(apart, axis=1, keepdims=True) + 1e-9))[rows[born]]
    sides = np.exp([atlas.axis_score(first[born] + side, directions) for side in (0, 1)])
    for side in (0, 1):
        shares = np.minimum(_MISSED * (1 - links.trust[rows]), 1) * due / 2
        timely = np.minimum(2 * due[born], 1) + ILL_TIMED
        # Either daughter tells the same story, and the scaling multiplies the two.
        shares[born] = real[born] * timely * np.sqrt(sides[side] / sides.sum(axis=0))
        parts.append(Beliefs(rows, first + side, weights * shares * fertile))
    unexplained = 1 - links.trust + np.bincount(rows, retried, len(links.trust))
    return Beliefs.summed(*parts), unexplained


def nearby(
    atlas: Atlas, spots: Floats, expected: Floats, stage: float, strays: Floats, freshness: Floats
) -> Beliefs:
    """What nuclei would believe without links: in cells that are due, or were just seen, nearby."""
    everyone = np.arange(len(expected))
    presence = atlas.alive(everyone, stage)
    presence[NOBODY] = 0
    present = np.flatnonzero(presence > min(0.02, presence.max() / 2))
    last = expected + strays * freshness[:, None]
    count = min(_CANDIDATES, len(present))
    distances, near = KDTree(last[present]).query(spots, np.arange(1, count + 1))
    cells, rows = present[near].ravel(), np.repeat(np.arange(len(spots)), count)
    usual = np.exp(atlas.place_score(cells, spots[rows] - expected[cells], stage))
    variance = _STRAY + 2 * (1 - freshness[cells])
    recent = np.exp(-0.5 * distances.ravel() ** 2 / variance) / (2 * np.pi * variance) ** 1.5
    share = freshness[cells] * (1 - _FAR)
    weights = presence[cells] * (share * recent + (1 - share) * usual)
    totals = np.bincount(rows, weights, len(spots)) + _STRANGER
    return Beliefs(
        np.concatenate([rows, np.arange(len(spots))]),
        np.concatenate([cells, np.full(len(spots), NOBODY)]),
        np.concatenate([weights / totals[rows], _STRANGER / totals]),
    )
