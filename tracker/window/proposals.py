"""Possible links, divisions, gaps and ends, with the features that they are scored on."""

from dataclasses import replace

import numpy as np

from livelineage.tracker.arrays import Flags, Floats, Ints, table
from livelineage.tracker.device.base import Device
from livelineage.tracker.device.kernel import compiled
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
from livelineage.tracker.window.step import Step, split_lengths

_DIVISIONS = 5  # kept for each mother


def links(step: Step) -> tuple[Ints, Floats]:
    """Edges from each source to the targets near it."""
    distances, found = step.nearby
    common, spreads = step.usual
    reach = 1.6 + 3 * np.hypot(spreads[2], spreads[3]) + 0.7 * step.sources.gaps
    reach = np.maximum(reach, np.minimum(step.likeliest[0] + 0.1, 8))
    source, slot = np.nonzero((found >= 0) & (distances < reach[:, None]))
    target, sources, targets = found[source, slot], step.sources, step.targets

    moves = step.moves(source, targets.centres[target])
    measures = targets.measures[target] - common.astype(np.float32)
    change = measures - sources.measures[source]
    scale = step.view.radii
    deformation = (targets.covariances[target] - sources.covariances[source]) / np.outer(
        scale, scale
    )
    features = table(
        distances[source, slot],
        np.log(moves / spreads[:6] + 0.5),
        moves[:, 2:4],
        np.log((distances[source, slot] + 0.2) / (step.likeliest[0][source] + 0.2)),
        change,
        np.log(np.abs(change) / spreads[6:] + 0.5)[:, :4],
        (measures - step.past[source, history.USUAL])[:, :4],
        np.log(np.einsum("nij,nij->n", deformation, deformation) + 1e-4),
        targets.looks[target],
        targets.margins[target],
        step.source_features[source],
        step.setting,
    )
    return np.stack([source, target, np.full(len(source), -1)], 1), features


def divisions(step: Step) -> tuple[Ints, Floats]:
    """Edges from each source to the likeliest pairs of daughters."""
    sources, targets, radii = step.sources, step.targets, step.view.radii
    common, spreads = step.usual
    edges = _pairs(
        np.flatnonzero((step.beliefs > 0.02) & ~_plainly_goes_on(step)),
        step.nearby[1],
        step.expected / radii,
        sources.measures[:, LIGHT] + common[LIGHT],
        sources.looks[:, MOTHER].astype(np.float64),
        targets.centres / radii,
        targets.measures[:, LIGHT].astype(np.float64),
        (targets.looks[:, DAUGHTER] + np.minimum(targets.looks[:, NUCLEUS], 0)).astype(np.float64),
        targets.parents,
        0.5 + float(np.hypot(spreads[2], spreads[3])),
    )
    source, first, second = edges.T
    a, b = targets.centres[first], targets.centres[second]
    moves = step.moves(source, (a + b) / 2)
    apart = (a - b) / radii
    length = np.linalg.norm(apart, axis=1) + 1e-6
    spindle = apart / length[:, None]
    mid_plane = np.abs((((a + b) / 2 - step.expected[source]) / radii * spindle).sum(axis=1))

    def alignment(nodes: Nodes, rows: Ints) -> Floats:
        return np.asarray(np.abs(np.einsum("nij,nj->ni", nodes.axes[rows], spindle)))

    one, other = targets.measures[first], targets.measures[second]
    together = np.logaddexp(one, other) - common
    features = table(
        np.hypot(moves[:, 2], moves[:, 3]),
        np.log(moves / spreads[:6] + 0.5),
        split_lengths(apart),
        length,
        mid_plane,
        mid_plane / length,
        np.log(step.likeliest[0][source] + 0.2),
        alignment(sources, source),
        alignment(targets, first) + alignment(targets, second),
        together - sources.measures[source],
        (together - step.past[source, history.USUAL])[:, :4],
        np.abs(one - other),
        (np.maximum(one, other) - common - sources.measures[source])[:, [MASS, VOLUME]],
        sources.traits[source, 3] - np.log(step.view.population.volume),
        np.minimum(targets.looks[first], targets.looks[second]),
        np.maximum(targets.looks[first], targets.looks[second]),
        np.minimum(targets.margins[first], targets.margins[second]),
        step.source_features[source],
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


def ends(device: Device, step: Step) -> Floats:
    """Features of each source's finding no target: what lies where it should be."""
    sources, local = step.sources, step.view.local(step.expected)
    distance, rival = step.likeliest
    trace = responses(device, step.view, local) / np.exp(sources.measures[:, PEAK])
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


def stand_ins(step: Step, lost: Ints) -> Nodes:
    """Copies of lost sources at their expected places."""
    places = step.expected[lost]
    return replace(
        step.sources.take(lost),
        parents=np.full(len(lost), -1),
        regions=np.full(len(lost), -1),
        gaps=step.sources.gaps[lost] + 1,
        centres=places,
        margins=step.view.margins(step.view.local(places)),
    )


@compiled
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
    edges = np.full((len(nearby), _DIVISIONS, 3), -1)
    costs = np.empty(_DIVISIONS)
    for source in mothers:
        costs[:] = 8.0
        for i in range(nearby.shape[1]):
            for j in range(i * (nearby[source, i] >= 0)):
                a, b = nearby[source, i], nearby[source, j]
                cost = -0.4 * mother_looks[source] - 0.2 * (looks[a] + looks[b])
                for axis in range(3):
                    middle = (centres[a, axis] + centres[b, axis]) / 2
                    cost += ((middle - expected[source, axis]) / slack) ** 2
                cost += abs(light[a] - light[b])
                worst = costs.argmax()
                if cost < costs[worst]:
                    cost += abs(np.logaddexp(light[a], light[b]) - mother_light[source])
                    if cost < costs[worst] and not _overlap(parents, a, b):
                        costs[worst] = cost
                        edges[source, worst, 0] = source
                        edges[source, worst, 1] = a
                        edges[source, worst, 2] = b
    flat = edges.reshape(-1, 3)
    return flat[flat[:, 0] >= 0]
