"""Possible links, divisions, gaps and ends, with the features that they are scored on."""

from dataclasses import replace

import numpy as np

from livelineage.tracker.arrays import Flags, Floats, Ints, norms, pick, table
from livelineage.tracker.device.kernel import compiled, inlined
from livelineage.tracker.segmentation.candidates import (
    DAUGHTER,
    LIGHT,
    MASS,
    MOTHER,
    NUCLEUS,
    PEAK,
    SEVERAL,
    VOLUME,
)
from livelineage.tracker.segmentation.profiles import responses
from livelineage.tracker.window import history
from livelineage.tracker.window.nodes import Nodes
from livelineage.tracker.window.step import Step

_DIVISIONS = 5  # kept for each mother
_INSIDE, _BESIDE = 0.7, 1.6  # radii between a hidden nucleus and the one that hides it
_PULL = 0.4


def links(step: Step) -> tuple[Ints, Floats]:
    """Edges from each source to the targets near it."""
    distances, found = step.nearby
    common, spreads = (part.astype(np.float32) for part in step.usual)
    reach = 1.6 + 3 * np.hypot(spreads[2], spreads[3]) + 0.7 * step.sources.gaps.clip(max=4)
    reach = np.maximum(reach, np.minimum(step.likeliest[0] + 0.1, 8))
    slots = np.flatnonzero((found >= 0) & (distances < reach[:, None]))
    source, target = slots // found.shape[1], found.take(slots)
    distance, sources, targets = (
        distances.take(slots).astype(np.float32),
        step.sources,
        step.targets,
    )

    moves = step.moves(source, targets.centres.take(target, axis=0))
    measures = pick(targets.measures, target) - common
    change = measures - pick(sources.measures, source)
    scale = np.outer(step.view.radii, step.view.radii).ravel().astype(np.float32)
    deformation = pick(targets.covariances.reshape(-1, 9), target)
    deformation -= pick(sources.covariances.reshape(-1, 9), source)
    features = table(
        distance,
        np.log(moves / spreads[:6] + 0.5),
        moves[:, 2:4],
        np.log((distance + 0.2) / (pick(step.likeliest[0], source) + 0.2)),
        change,
        np.log(np.abs(change[:, :4]) / spreads[6:10] + 0.5),
        measures[:, :4] - pick(step.past[:, history.USUAL][:, :4], source),
        np.log(np.square(deformation / scale).sum(axis=1) + 1e-4),
        pick(targets.looks, target),
        pick(targets.margins, target),
        pick(step.source_features, source),
        step.setting,
    )
    return np.stack([source, target, np.full(len(source), -1)], 1), features


def divisions(step: Step, *, wanted: bool = True) -> tuple[Ints, Floats]:
    """Edges from each source to the likeliest pairs of daughters; none unless `wanted`."""
    sources, targets, radii = step.sources, step.targets, step.view.radii
    common, spreads = (part.astype(np.float32) for part in step.usual)
    edges = _pairs(
        np.flatnonzero((step.beliefs > 0.02) & ~_plainly_goes_on(step) & wanted),
        step.nearby[1],
        step.expected / radii,
        (sources.measures[:, LIGHT] + common[LIGHT]).astype(np.float64),
        sources.looks[:, MOTHER].astype(np.float64),
        targets.centres / radii,
        targets.measures[:, LIGHT].astype(np.float64),
        (targets.looks[:, DAUGHTER] + np.minimum(targets.looks[:, NUCLEUS], 0)).astype(np.float64),
        targets.parents,
        0.5 + float(np.hypot(spreads[2], spreads[3])),
    )
    source, first, second = edges.T.copy()
    a, b = (targets.centres.take(rows, axis=0) for rows in (first, second))
    middle = (a + b) / 2
    moves = step.moves(source, middle)
    apart = table(a - b) / radii
    length = norms(apart) + 1e-6
    spindle = table(apart / length[:, None])
    off_centre = table(middle - step.expected.take(source, axis=0)) / radii
    mid_plane = np.abs((off_centre * spindle).sum(axis=1))

    def alignment(nodes: Nodes, rows: Ints) -> Floats:
        return np.asarray(np.abs((pick(nodes.axes, rows) * spindle[:, None]).sum(axis=2)))

    mother = pick(sources.measures, source)
    one, other = pick(targets.measures, first), pick(targets.measures, second)
    looks = pick(targets.looks, first), pick(targets.looks, second)
    larger, difference = np.maximum(one, other) - common, np.abs(one - other)
    together = larger + np.log(1 + np.exp(-difference))
    features = table(
        norms(moves[:, 2:4]),
        np.log(moves / spreads[:6] + 0.5),
        np.abs(apart[:, 0]),
        norms(apart[:, 1:]),
        length,
        mid_plane,
        mid_plane / length,
        np.log(step.likeliest[0][source] + 0.2),
        alignment(sources, source),
        alignment(targets, first) + alignment(targets, second),
        together - mother,
        together[:, :4] - pick(step.past[:, history.USUAL][:, :4], source),
        difference,
        (larger - mother)[:, [MASS, VOLUME]],
        sources.traits[source, 3] - np.log(step.view.population.volume),
        np.minimum(*looks),
        np.maximum(*looks),
        np.minimum(pick(targets.margins, first), pick(targets.margins, second)),
        pick(step.source_features, source),
        step.setting,
    )
    return edges, features


def _plainly_goes_on(step: Step) -> Flags:
    """Resting nuclei with one nucleus of the same mass right where they should be."""
    distance, target = step.likeliest
    result = (distance < 0.8) & (step.sources.looks[:, MOTHER] < -3.5)
    rows = np.flatnonzero(result)
    change = step.targets.measures[target[rows], MASS] - step.sources.measures[rows, MASS]
    single = step.targets.looks[target[rows], SEVERAL] < -3
    result[rows] = single & (np.abs(change - step.usual[0][MASS]) < 0.25)
    return result


def ends(step: Step) -> Floats:
    """Features of each source's finding no target: what lies where it should be."""
    sources, local = step.sources, step.view.local(step.expected)
    distance, rival = step.likeliest
    trace = responses(step.view, local) / np.exp(sources.measures[:, PEAK])
    rivals = np.zeros((len(sources), 4 + sources.looks.shape[1]))
    near = np.flatnonzero(distance < 3)
    rivals[near, :4] = (step.targets.measures[rival[near]] - sources.measures[near])[:, :4]
    rivals[near, 4:] = step.targets.looks[rival[near]]
    return table(
        step.view.margins(local),
        np.arcsinh(trace),
        np.log(distance + 0.2),
        rivals,
        sources.measures[:, PEAK] - np.log(step.view.population.peak),
        np.log(np.minimum(np.exp(sources.measures[:, PEAK]) / step.view.image.noise, 1000)),
        step.source_features,
        step.setting,
    )


def stand_ins(step: Step, lost: Ints, *, hidden: bool) -> Nodes:
    """Copies of lost sources at their expected places; if `hidden`, drawn to a nucleus there."""
    places = step.expected[lost]
    distance, host = step.likeliest[0][lost], step.likeliest[1][lost]
    near = np.flatnonzero((distance > _INSIDE) & (distance < _BESIDE) & hidden)
    pull = _PULL * (1 - _INSIDE / distance[near, None])
    places[near] += pull * (step.targets.centres[host[near]] - places[near])
    return replace(
        step.sources.take(lost),
        parents=np.full(len(lost), -1),
        regions=np.full(len(lost), -1),
        gaps=step.sources.gaps[lost] + 1,
        centres=places,
        margins=step.view.margins(step.view.local(places)),
    )


@inlined
def _overlap(parents: Ints, first: int, second: int) -> bool:
    low, high = min(first, second), max(first, second)
    while 0 <= low < high:
        low = parents[low]
    return low == high


@compiled
def _pairs(
    mothers: Ints,
    nearby: Ints,
    expected: Floats,
    mother_light: Floats,
    mother_looks: Floats,
    centres: Floats,
    light: Floats,
    looks: Floats,
    parents: Ints,
    slack: float,
) -> Ints:
    """Shortlist pairs that straddle the mother, share her light and look the part."""
    edges, count = np.empty((len(mothers) * _DIVISIONS, 3), np.int64), 0
    costs, best = np.empty(_DIVISIONS), np.empty((_DIVISIONS, 2), np.int64)
    near = np.empty((nearby.shape[1], 5))  # half of each offset, the light and the looks
    for source in mothers:
        costs[:] = 8.0
        worst = 0
        for i in range(nearby.shape[1]):
            a = nearby[source, i]
            if a < 0:
                break
            for axis in range(3):
                near[i, axis] = (centres[a, axis] - expected[source, axis]) / (2 * slack)
            near[i, 3], near[i, 4] = light[a], 0.2 * (mother_looks[source] + looks[a])
            for j in range(i):
                difference = abs(near[i, 3] - near[j, 3])
                cost = difference - near[i, 4] - near[j, 4]
                for axis in range(3):
                    cost += (near[i, axis] + near[j, axis]) ** 2
                if cost < costs[worst] and not _overlap(parents, a, nearby[source, j]):
                    both = max(near[i, 3], near[j, 3]) + np.log(1 + np.exp(-difference))
                    cost += abs(both - mother_light[source])
                    if cost < costs[worst]:
                        costs[worst], best[worst, 0], best[worst, 1] = cost, a, nearby[source, j]
                        worst = 0
                        for slot in range(1, _DIVISIONS):
                            worst = slot if costs[slot] > costs[worst] else worst
        for slot in range(_DIVISIONS):
            edges[count, 0], edges[count, 1], edges[count, 2] = source, best[slot, 0], best[slot, 1]
            count += costs[slot] < 8
    return edges[:count]
