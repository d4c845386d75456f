"""Features that tell the track of a nucleus from one of debris, over the frames in the window.

Nuclei move steadily, keep their size and shape, lie evenly among their neighbours and last.
Whether a region looks like a nucleus is left out: this classifier is for debris that does.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from livelineage.tracker.arrays import Flags, Floats, Ints, norms, pick, quantile, table
from livelineage.tracker.neighbours import nearest_others
from livelineage.tracker.segmentation.candidates import (
    BRIGHTNESS,
    MASS,
    PEAK,
    ROUGHNESS,
    SEVERAL,
    VOLUME,
)
from livelineage.tracker.settings import Debris
from livelineage.tracker.window import history
from livelineage.tracker.window.layer import Layer

_FRAMES = 6


def track_features(layers: Sequence[Layer], rows: Ints) -> Floats:
    """Features of the tracks that go on from these nodes of the first layer."""
    first, count = layers[0], len(rows)
    layers = layers[:_FRAMES]
    seen, divided = np.zeros((len(layers), count), bool), np.zeros(count, bool)
    values = np.zeros((len(layers), 16, count), np.float32)  # frames, columns, tracks
    radii, alive, nodes = first.radii.astype(np.float32), np.ones(count, bool), rows
    for i, layer in enumerate(layers):
        if i:
            children = np.flatnonzero(layer.sources >= 0)
            size = len(layers[i - 1].nodes)
            heirs = np.zeros(size, np.int64)
            heirs[layer.sources[children]] = children
            family = np.bincount(layer.sources[children], minlength=size)[nodes] * alive
            divided |= family > 1
            alive, nodes = family == 1, heirs[nodes]
        if not alive.any():
            break
        seen[i] = alive
        values[i] = table(
            pick(layer.history[:, history.OWN_MOVE], nodes) * ((i > 0) / radii),
            pick(layer.nodes.measures, nodes)[:, [VOLUME, MASS, ROUGHNESS]],
            layer.nodes.gaps[nodes] > 0,
            pick(layer.nodes.covariances.reshape(-1, 9), nodes) / np.outer(radii, radii).ravel(),
        ).T
    shares, later = (
        np.divide(part, part.sum(axis=0).clip(1), dtype=np.float32) for part in (seen, seen[1:])
    )

    def mean(series: Floats, weights: Floats = shares) -> Floats:
        return np.asarray(np.einsum("fn,fcn->cn", weights, series))

    def spread(series: Floats, weights: Floats = shares) -> Floats:
        return np.sqrt(mean((series - mean(series, weights)) ** 2, weights))

    path = np.array(list(accumulate(values[:, :3])))
    path -= mean(path)
    length = seen.sum(axis=0)
    time = (np.arange(len(layers))[:, None, None] - (length - 1) / 2).astype(np.float32)
    line = time * (mean(time * path) / (mean(time**2) + 1e-9))
    off_line = norms(path - line)[:, None]
    change = np.diff(values, axis=0)
    behaviour = table(
        mean(off_line).T,
        spread(off_line).T,
        norms(spread(values[1:, :3], later).T),
        mean(np.abs(change[:, 3:5]), later).T,
        mean(norms(change[:, 7:])[:, None], later).T,
        first.history[rows, history.JITTER],
        first.history[rows, history.FLICKER],
    )
    distances, neighbours = nearest_others(first.nodes.centres.take(rows, 0) / first.radii, 6)
    distances, neighbours = table(distances).clip(0.1, 30), np.asfortranarray(neighbours)
    peaks = first.nodes.measures[rows, PEAK]
    heights, lights = peaks - quantile(peaks, 0.5), first.nodes.measures[rows, BRIGHTNESS]
    around = np.where(neighbours >= 0, peaks[neighbours], peaks[:, None])
    unrest = behaviour / (quantile(behaviour, 0.4) + 0.01)
    overall = np.log(unrest + 0.3).mean(axis=1)
    return table(
        behaviour,
        unrest,
        overall,
        np.where(neighbours >= 0, overall[neighbours], 0)[:, :3].mean(axis=1),
        first.nodes.looks[rows, SEVERAL],
        first.nodes.parents[rows] >= 0,
        distances[:, 0] / quantile(distances[:, 0], 0.5),
        mean(values[:, 5:7]).T,
        first.nodes.traits[rows, 3],
        peaks - around.mean(axis=1),
        heights,
        heights / (quantile(np.abs(heights), 0.5) + 0.03),
        lights - quantile(lights, 0.5),
        first.nodes.traits[rows, 5] - quantile(first.nodes.traits[rows, 5], 0.5),
        distances[:, 0],
        distances[:, 1:] / distances[:, :1],
        length,
        (length < len(layers)) & ~divided,
        divided,
        first.history[rows, history.SETTLED],
        first.history[rows, history.NEWBORN.stop - 1],
        pick(first.nodes.margins, rows).min(axis=1),
    )


def hysteresis(probabilities: Floats, already: Flags, settings: Debris) -> Flags:
    """Removal starts above the high threshold and lasts until the low one is passed."""
    return np.asarray(probabilities > np.where(already, settings.low, settings.high))
