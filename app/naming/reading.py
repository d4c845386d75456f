"""One way of reading an embryo, and how it follows the embryo to the next frame.

Each nucleus has a belief in a few names. The belief passes along links and divisions, is weighed
by the nucleus's place, and is scaled down where several nuclei claim one name.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from livelineage.naming.atlas import Atlas
from livelineage.naming.links import Links
from livelineage.naming.pose import align, apply, local_shifts
from livelineage.tracker.arrays import Floats, Ints

NOBODY = 0
"""The zygote's row stands for a nucleus that is no cell: debris, or a polar body."""
ANYWHERE = -9.0
"""Log density, per cubic micrometre, of the place of something that is no cell."""
MEMORY = 8.0
"""Minutes after which a cell's place counts as new evidence."""
_SETTLED = 0.04
_YOUTH = 10.0
_CHANCE, _FREEDOM = 2.0, 6.0  # log odds for each nucleus, and for a pose that was fitted to them
_CANDIDATES = 10
_MISSED = 3.0  # odds of a missed division, over those of a wrong link
_ILL_TIMED = 0.01  # least weight of a division, however early or late
_STRANGER = 0.02  # weight of being no cell, for a nucleus whose past is unknown
_REPRIEVE = 0.1  # share of the belief in being no cell that is put to the test again
_AXIS = 1.0
_STRAY = 1.5
_FAR = 0.05
_ROUNDS = 25
_LEAST = 1e-9


@dataclass(frozen=True)
class Beliefs:
    """A sparse matrix of nuclei by cells, sorted by nucleus and cell."""

    rows: Ints
    cells: Ints
    weights: Floats

    @property
    def keys(self) -> Ints:
        """Each entry's nucleus and cell as one number."""
        return (self.rows << 32) + self.cells

    def best(self) -> tuple[Ints, Floats]:
        """Each nucleus's likeliest cell, and the belief in it."""
        starts = np.flatnonzero(np.diff(self.rows, prepend=-1))
        top = np.maximum.reduceat(self.weights, starts)
        cells = np.zeros(len(starts), np.int64)
        chosen = self.weights == top[self.rows]
        cells[self.rows[chosen]] = self.cells[chosen]
        return cells, top

    def inherited(self, parents: Ints) -> "Beliefs":
        """The beliefs of each nucleus's parent; none where that is -1."""
        starts = np.searchsorted(self.rows, parents)
        sizes = np.searchsorted(self.rows, parents, "right") - starts
        rows = np.repeat(np.arange(len(parents)), sizes)
        source = np.arange(len(rows)) + (starts - np.cumsum(sizes) + sizes)[rows]
        return Beliefs(rows, self.cells[source], self.weights[source])

    @staticmethod
    def summed(*parts: "Beliefs") -> "Beliefs":
        """The sum of parts, which need not be sorted."""
        keys = np.concatenate([part.keys for part in parts])
        weights = np.concatenate([part.weights for part in parts])
        keys, where = np.unique(keys[weights > 0], return_inverse=True)
        return Beliefs(keys >> 32, keys & 0xFFFFFFFF, np.bincount(where, weights[weights > 0]))


@dataclass(frozen=True)
class Reading:
    """Who is who in one frame, given one choice of founders."""

    hand: float
    pose: Floats
    stage: float
    pace: float
    """Minutes of the atlas in a minute."""
    watched: float
    """Minutes over which the pace has been measured."""
    score: float
    """Log odds against the specimen being no such embryo."""
    beliefs: Beliefs
    openness: Floats
    strays: Floats
    """How far each cell was from its place when last seen."""
    freshness: Floats
    """How much of that still holds, from 0 to 1."""


def advance(atlas: Atlas, old: Reading, links: Links, evidence: float) -> Reading:
    """Read the next frame, whose places count as `evidence` independent looks."""
    cells, sure = (np.append(each, 0)[links.parents] for each in old.beliefs.best())
    sure = sure * links.trust * (cells != NOBODY)
    stage = _stage(atlas, old, links, cells, sure)
    expected = atlas.at(stage)
    pose, spots = _located(old, links, expected, cells, sure)

    carried, unexplained = _carried(atlas, old.beliefs, links, pose, stage)
    passed = old.pace * links.minutes
    freshness = old.freshness * np.exp(-passed / MEMORY)
    found = _nearby(atlas, spots, expected, stage, old.strays, freshness)
    prior = Beliefs.summed(
        carried, Beliefs(found.rows, found.cells, found.weights * unexplained[found.rows])
    )
    rows, cells = prior.rows, prior.cells
    fits = atlas.place_score(cells, spots[rows] - expected[cells], stage) - ANYWHERE
    fits = np.where(cells == NOBODY, 0, np.logaddexp(fits, -1.0))
    doubt = 1 - links.trust * (links.sisters < 0)
    openness = np.append(old.openness, 1)[links.parents] * np.exp(-passed / _YOUTH)
    openness = np.minimum(openness + doubt, 1)
    looks = evidence * (_SETTLED + (1 - _SETTLED) * openness)
    weights = prior.weights * np.exp(looks[rows] * fits)
    shares = _exclusive(atlas, rows, cells, weights)
    kept = shares > _LEAST
    beliefs = Beliefs(rows[kept], cells[kept], shares[kept])

    on_time = np.log(atlas.alive(beliefs.cells, stage) + _ILL_TIMED) * (beliefs.cells != NOBODY)
    kept_faith = np.log(prior.weights[kept] / shares[kept])
    gain = (beliefs.weights * (kept_faith + evidence * (fits[kept] + on_time))).sum()
    cells, sure = beliefs.best()
    seen = np.flatnonzero((sure > 0.5) & (cells != NOBODY))
    strays = old.strays.copy()
    family = cells[seen], atlas.daughters[cells[seen]], atlas.daughters[cells[seen]] + 1
    for kin in family[::-1]:
        strays[kin], freshness[kin] = spots[seen] - expected[cells[seen]], sure[seen]
    watched = min(old.watched + links.minutes, 60 / old.pace)
    pace = old.pace + (stage - old.stage - passed) / max(watched, links.minutes)
    pace = float(np.clip(pace, old.pace / 1.5, old.pace * 1.5).clip(0.02, 20))
    score = old.score + gain - evidence * by_chance(len(spots))
    return Reading(
        old.hand, pose, stage, pace, watched, score, beliefs, openness, strays, freshness
    )


def by_chance(count: int) -> float:
    """How well the places of this many nuclei must fit to speak for an embryo."""
    return _CHANCE * count + _FREEDOM


def _stage(atlas: Atlas, old: Reading, links: Links, cells: Ints, sure: Floats) -> float:
    """The stage that suits both the pace so far and the cells that are there."""
    passed = old.pace * links.minutes
    spread = np.sqrt(0.7 * passed + passed**2 * 10 / (10 + old.watched * old.pace)) + 1e-3
    steps = np.linspace(-5, 5, 21)
    stages = old.stage + passed + spread * steps
    cells = np.where(links.sisters >= 0, atlas.daughters[cells].clip(0), cells)
    on_time = np.log(atlas.alive(cells, stages[:, None]) + _ILL_TIMED)
    scores = np.einsum("sn,n->s", on_time, sure) - 3 * np.log1p(steps**2 / 5)
    shares = np.exp(scores - scores.max())
    return float((shares * stages).sum() / shares.sum())


def _located(
    old: Reading, links: Links, expected: Floats, cells: Ints, sure: Floats
) -> tuple[Floats, Floats]:
    """The pose, and the nuclei's places in the atlas less their neighbours' shifts."""
    points, places = links.points, expected[cells]
    if sure.sum() < 2.5 or np.count_nonzero(sure > 0.3) < 4:
        pose = old.pose.copy()
        if len(points) > 3 and not sure.any():  # the embryo may have jumped
            pose[3] += expected[NOBODY] - apply(pose, points).mean(axis=0)
        return pose, apply(pose, points)
    weights = sure
    for _ in range(2):
        pose = align(points, places, weights, old.hand)
        spots = apply(pose, points)
        weights = sure / (1 + ((spots - places) ** 2).sum(axis=1) / 50)
    return pose, spots - local_shifts(spots, spots - places, weights)


def _carried(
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
    sides = np.exp([_AXIS * atlas.axis_score(first[born] + side, directions) for side in (0, 1)])
    for side in (0, 1):
        shares = np.minimum(_MISSED * (1 - links.trust[rows]), 1) * due / 2
        timely = np.minimum(2 * due[born], 1) + _ILL_TIMED
        # Either daughter tells the same story, and the scaling multiplies the two.
        shares[born] = real[born] * timely * np.sqrt(sides[side] / sides.sum(axis=0))
        parts.append(Beliefs(rows, first + side, weights * shares * fertile))
    unexplained = 1 - links.trust + np.bincount(rows, retried, len(links.trust))
    return Beliefs.summed(*parts), unexplained


def _nearby(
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
    weights = presence[cells] * (share * recent + (1 - share) * usual) / np.exp(ANYWHERE + 3)
    totals = np.bincount(rows, weights, len(spots)) + _STRANGER
    nobody = np.arange(len(spots)), np.full(len(spots), NOBODY), _STRANGER / totals
    parts = zip((rows, cells, weights / totals[rows]), nobody, strict=True)
    return Beliefs(*map(np.concatenate, parts))


def _exclusive(atlas: Atlas, rows: Ints, cells: Ints, weights: Floats) -> Floats:
    """Scale weights until each nucleus has one name, and no cell is there twice or with its mother.

    Unlike exact marginals, the result stays as it is when it is scaled again in the next frame.
    """
    used, cells = np.unique(np.append(cells, NOBODY), return_inverse=True)
    cells, size = cells[:-1], len(used)
    index = np.full(len(atlas.mothers) + 2, size)  # cells that nobody claims share a spare slot
    index[used[1:]] = np.arange(1, size)
    daughters = np.where(atlas.daughters[used] < 0, -2, atlas.daughters[used])
    mother, first, second = (
        np.append(index[kin], size) for kin in (atlas.mothers[used], daughters, daughters + 1)
    )
    scales = np.ones(size + 1)
    for _ in range(_ROUNDS):
        shares = weights * scales[cells]
        shares /= np.bincount(rows, shares)[rows]
        claims = np.bincount(cells, shares, size + 1)
        above = claims + claims[mother]
        below = claims + np.maximum(claims[first], claims[second])
        load = claims + above[mother] + np.maximum(below[first], below[second])
        load[NOBODY] = 1
        if load.max() < 1.02:
            break
        scales = np.minimum(scales / np.maximum(load, 1e-3) ** 1.5, 1)
    return np.asarray(shares)
