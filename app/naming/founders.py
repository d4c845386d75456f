"""Finds the ways in which a young embryo may lie, from one frame."""

from itertools import product

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from livelineage.naming.atlas import FIRST, NOBODY, Atlas
from livelineage.naming.beliefs import Beliefs
from livelineage.naming.pose import align, apply
from livelineage.naming.reading import Reading, by_chance
from livelineage.tracker.arrays import Floats, Ints

FEWEST, MOST = 4, 60
"""Numbers of nuclei between which the founders are looked for."""
_ROLLS = 8
_SIZES = 0.6, 1.7  # of an embryo, over the atlas's
_MIRRORED = -1.0  # log odds of a stack of the other hand than the atlas's
_STRANGERS = 2  # the polar bodies


def propose(atlas: Atlas, points: Floats, pace: float) -> list[Reading]:
    """Readings of the points by their places alone, best first."""
    if not FEWEST <= len(points) <= MOST or not np.ptp(points, axis=0).all():  # as in 2D
        return []
    found: dict[tuple[float, bytes], Reading] = {}
    for stage, cells in _stages(atlas, len(points)):
        places = atlas.at(stage)[cells]
        tried: set[tuple[float, bytes]] = set()
        for hand, spots in _turns(points, places):
            for _ in range(6):
                distances = cdist(spots, places, "sqeuclidean")
                rows, columns = linear_sum_assignment(np.log1p(distances / 30))
                names = np.full(len(points), NOBODY)
                names[rows] = cells[columns]
                if (key := (hand, names.tobytes())) in tried:
                    break
                tried.add(key)
                pose = align(points[rows], places[columns], np.ones(len(rows)), hand)
                spots = apply(pose, points)
                fits = atlas.fit(names[rows], spots[rows] - places[columns], stage)
                score = fits.sum() - by_chance(len(points))
                score += _MIRRORED * (hand < 0) - 2 * (len(cells) - len(rows))
                size = abs(np.linalg.det(pose[:3])) ** (-1 / 3)
                if _SIZES[0] < size < _SIZES[1] and (key not in found or score > found[key].score):
                    found[key] = _reading(atlas, hand, pose, stage, pace, score, names)
    return sorted(found.values(), key=lambda reading: -reading.score)


def _reading(
    atlas: Atlas, hand: float, pose: Floats, stage: float, pace: float, score: float, names: Ints
) -> Reading:
    # Past a dozen nuclei, one frame's places leave doubt that later frames must be free to settle.
    rows, doubt = np.arange(len(names)), np.full(len(names), min(len(names) / 100, 0.3))
    beliefs = Beliefs.summed(Beliefs(rows, names, 1 - doubt), Beliefs(rows, 0 * names, doubt))
    unseen = np.zeros((len(atlas.names), 3)), np.zeros(len(atlas.names))
    return Reading(hand, pose, stage, pace, 5 / pace, score, beliefs, np.ones(len(names)), *unseen)


def _stages(atlas: Atlas, count: int) -> list[tuple[float, Ints]]:
    """Stages with about this many cells, and those cells."""
    ends = np.sort(atlas.ends)
    chosen = []
    for size in range(max(count - _STRANGERS, FEWEST), count + 2, 1 + count // 20):
        start, stop = max(ends[size - 2], FIRST), ends[size - 1]
        cells = np.flatnonzero((atlas.ends >= stop) & (atlas.ends[atlas.mothers] < stop))
        parts = 1 if stop - start < 6 else 2
        chosen += [(start + (stop - start) * (i + 0.5) / parts, cells) for i in range(parts)]
    return chosen


def _turns(points: Floats, places: Floats) -> list[tuple[float, Floats]]:
    """The points with their long axis along the places', either way round, rolled and mirrored."""
    centred = points - points.mean(axis=0)
    own, theirs = (np.linalg.svd(each - each.mean(axis=0))[2] for each in (points, places))
    scale = np.sqrt(places.var(axis=0).sum() / (points.var(axis=0).sum() + 1e-9))
    turns = []
    for end, side, angle in product((1, -1), (1, -1), np.arange(_ROLLS) * 2 * np.pi / _ROLLS):
        cos, sin = np.cos(angle), np.sin(angle)
        turn = own.T @ [[end, 0, 0], [0, cos, sin], [0, -side * sin, side * cos]] @ theirs
        spots = scale * centred @ turn + places.mean(axis=0)
        turns.append((float(np.sign(np.linalg.det(turn))), spots))
    return turns
