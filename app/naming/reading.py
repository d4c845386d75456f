"""One way of reading an embryo, and how it follows the embryo to the next frame.

Each nucleus has a belief in a few names. The belief passes along links and divisions, is weighed
by the nucleus's place, and is scaled down where several nuclei claim one name.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from livelineage.naming import descent
from livelineage.naming.atlas import NOBODY, Atlas
from livelineage.naming.beliefs import Beliefs, exclusive
from livelineage.naming.links import Links
from livelineage.naming.pose import align, apply, local_shifts
from livelineage.tracker.arrays import Floats, Ints

MEMORY = 8.0
"""Minutes after which a cell's place counts as new evidence."""
_YOUTH = 10.0  # minutes after a division or a doubtful link in which places decide names
_SETTLED = 0.04  # their weight later on: real cells stray for good, and mutants more so
_CHANCE, _FREEDOM = 2.0, 6.0  # log odds for each nucleus, and for a pose that was fitted to them
_WATCH = 60.0  # minutes over which the pace is averaged
_PACES = 0.01, 200.0
_LEAST_DOUBT = 0.1
_LEAST = 1e-9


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
    """How far each nucleus's name still depends on its place, from 0 to 1."""
    strays: Floats
    """How far each cell was from its place when last seen."""
    freshness: Floats
    """How much of that still holds, from 0 to 1."""


def advance(atlas: Atlas, old: Reading, links: Links, evidence: float) -> Reading:
    """Read the next frame, whose places count as `evidence` independent looks."""
    # Past the atlas, places say too little to overrule even a doubtful link.
    doubt = (1 - links.trust) * max(atlas.blur(old.stage) ** -2, _LEAST_DOUBT)
    links = replace(links, trust=(1 - doubt) * (links.trust > 0))
    cells, sure = (np.append(each, 0)[links.parents] for each in old.beliefs.best())
    sure = sure * links.trust * (cells != NOBODY)
    stage, pace, watched = _clock(atlas, old, links, cells, sure)
    expected, passed = atlas.at(stage), old.pace * links.minutes
    pose, spots = _located(old, links, expected, cells, sure)

    strays, freshness = old.strays.copy(), old.freshness * np.exp(-passed / MEMORY)
    carried, unexplained = descent.carried(atlas, old.beliefs, links, pose, stage)
    found = descent.nearby(atlas, spots, expected, stage, strays, freshness)
    prior = Beliefs.summed(carried, replace(found, weights=found.weights * unexplained[found.rows]))

    rows, cells = prior.rows, prior.cells
    fits = atlas.fit(cells, spots[rows] - expected[cells], stage) * (cells != NOBODY)
    openness = np.append(old.openness, 1)[links.parents] * np.exp(-passed / _YOUTH)
    openness = np.minimum(openness + 1 - links.trust * (links.sisters < 0), 1)
    looks = evidence * (_SETTLED + (1 - _SETTLED) * openness)
    shares = exclusive(atlas, rows, cells, prior.weights * np.exp(looks[rows] * fits))
    kept = shares > _LEAST
    beliefs = Beliefs(rows[kept], cells[kept], shares[kept])

    fits = fits[kept] + atlas.timeliness(beliefs.cells, stage) * (beliefs.cells != NOBODY)
    gains = beliefs.weights * (np.log(prior.weights[kept] / beliefs.weights) + evidence * fits)
    score = old.score + gains.sum() - evidence * by_chance(len(spots))

    cells, sure = beliefs.best()
    for kin in (atlas.daughters[cells] + 1, atlas.daughters[cells], cells):
        seen = (sure > 0.5) & (cells != NOBODY) & (kin > NOBODY)
        strays[kin[seen]], freshness[kin[seen]] = (spots - expected[cells])[seen], sure[seen]
    return Reading(
        old.hand, pose, stage, pace, watched, score, beliefs, openness, strays, freshness
    )


def by_chance(count: int) -> float:
    """How well the places of this many nuclei must fit to speak for an embryo."""
    return _CHANCE * count + _FREEDOM


def _clock(
    atlas: Atlas, old: Reading, links: Links, cells: Ints, sure: Floats
) -> tuple[float, float, float]:
    """The stage that suits the pace so far and the cells that are there; `pace`; `watched`."""
    passed, born = old.pace * links.minutes, links.sisters >= 0
    # Divisions may move the stage by a minute or so even if the clock says that none has passed.
    spread = np.sqrt(
        0.7 * max(passed, float(born.any())) + passed**2 * 10 / (10 + old.watched * old.pace)
    )
    steps = np.linspace(-5, 5, 21)
    stages = old.stage + passed + spread * steps
    cells = np.where(born, atlas.daughters[cells].clip(0), cells)
    scores = np.einsum("sn,n->s", atlas.timeliness(cells, stages[:, None]), sure)
    stage = float((softmax(scores - 3 * np.log1p(steps**2 / 5)) * stages).sum())
    watched = min(old.watched + links.minutes, _WATCH / old.pace)
    pace = old.pace + (stage - old.stage - passed) / max(watched, links.minutes)
    return stage, float(np.clip(pace, old.pace / 1.5, old.pace * 1.5).clip(*_PACES)), watched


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
