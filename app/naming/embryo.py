"""The readings of an embryo that are still in the running, and the names that they agree on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.special import softmax

from livelineage.naming import founders
from livelineage.naming.atlas import NOBODY, Atlas
from livelineage.naming.beliefs import Beliefs
from livelineage.naming.links import Links
from livelineage.naming.reading import MEMORY, Reading, advance
from livelineage.tracker.arrays import Floats, Ints

_MOST_READINGS = 10
_BEHIND = 25.0  # log odds behind the best reading at which another is dropped
_NEWCOMER = 12.0  # log odds by which a late proposal starts behind an equal that has been followed
_UNPROVEN = 3.0  # log odds against the specimen being an embryo, before any evidence
_AGREED = 0.9  # least share of the readings behind a name
_SETBACK = 15.0  # the most log odds that the leader loses by one bad frame
_LAST_DOUBT = 90.0  # the stage of about 50 cells
_CONVINCED = 60.0  # the most log odds that are carried on


def follow(atlas: Atlas, readings: Sequence[Reading], links: Links) -> list[Reading]:
    """Take each reading to the next frame."""
    if not readings:
        return []
    evidence = min(readings[0].pace * links.minutes / MEMORY, 1)
    advanced = [advance(atlas, reading, links, evidence) for reading in readings]
    if _committed(readings[0]):
        return [replace(advanced[0], score=_CONVINCED)]
    loss = min(max(each.score for each in advanced) - readings[0].score + _SETBACK, 0)
    return [replace(each, score=each.score - loss) for each in advanced]


def _committed(reading: Reading) -> bool:
    """Whether it has come too far for the founders to be found again."""
    return reading.stage > _LAST_DOUBT and reading.score > 0


def reconsider(
    atlas: Atlas, readings: Sequence[Reading], points: Floats, *, search: bool
) -> list[Reading]:
    """Drop readings that have lost, and with `search` add new ones. The best comes first."""
    readings = sorted(readings, key=lambda reading: -reading.score)
    lead = readings[0].score if readings else -np.inf
    if readings and _committed(readings[0]):
        return readings[:1]
    if search and lead < _CONVINCED - _NEWCOMER:
        pace = readings[0].pace if readings else 1.0
        proposals = founders.propose(atlas, points, pace)[:_MOST_READINGS]
        for each in proposals:
            start = max(lead - _NEWCOMER - proposals[0].score, -_UNPROVEN)
            readings.append(replace(each, score=each.score + start))
        readings.sort(key=lambda reading: -reading.score)
    kept: list[Reading] = []
    for reading in readings:
        hopeful = reading.score > max(readings[0].score, 0) - _BEHIND
        if hopeful and not any(_alike(reading, other) for other in kept):
            kept.append(reading)
    # With a bound on its lead, a reading that stops fitting soon loses.
    excess = max(kept[0].score - _CONVINCED, 0) if kept else 0
    return [replace(each, score=each.score - excess) for each in kept[:_MOST_READINGS]]


def _alike(one: Reading, other: Reading) -> bool:
    return one.hand == other.hand and bool((one.beliefs.best()[0] == other.beliefs.best()[0]).all())


def decide(readings: Sequence[Reading], size: int) -> tuple[Ints, Floats]:
    """Each nucleus's cell, or NOBODY, and the confidence in it."""
    if not readings or not size:
        return np.full(size, NOBODY), np.zeros(size)
    scores = [reading.score for reading in readings]
    shares = softmax(np.array([*scores, 0.0]))
    named = [_matched(reading.beliefs, size) for reading in readings]
    cells = named[int(np.argmax(scores))][0]
    agreed, confidence = np.zeros((2, size))
    for share, (theirs, sure) in zip(shares, named, strict=False):
        agreed += share * (theirs == cells)
        confidence += share * sure * (theirs == cells)
    shown = (agreed >= _AGREED) & (cells != NOBODY)
    return np.where(shown, cells, NOBODY), confidence * shown


def _matched(beliefs: Beliefs, size: int) -> tuple[Ints, Floats]:
    """The likeliest names of which none is given twice."""
    rows = np.arange(size)
    full = Beliefs.summed(beliefs, Beliefs(rows, 0 * rows, np.full(size, 1e-4)))
    columns = np.where(full.cells == NOBODY, full.rows, size + full.cells)
    costs = csr_array((1 - np.log(full.weights), (full.rows, columns)))
    chosen = min_weight_full_bipartite_matching(costs)[1]
    sure = full.weights[columns == chosen[full.rows]]
    return np.maximum(chosen - size, NOBODY), sure**2 / np.bincount(full.rows, full.weights**2)
