"""Features that tell the track of a nucleus from one of debris, over the frames in the window.

Nuclei move steadily, keep their size and shape, lie evenly among their neighbours and last.
Whether a region looks like a nucleus is left out: this classifier is for debris that does.
"""

from collections.abc import Sequence

import numpy as np

from livelineage.tracker.arrays import Flags, Floats, Ints, table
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
    values = np.zeros((len(layers), count, 16), np.float32)
    tracks, nodes = np.arange(count), rows
    for i, layer in enumerate(layers):
        if i:
            children = np.flatnonzero(layer.sources >= 0)
            size = len(layers[i - 1].nodes)
            heirs = np.full(size, -1)
            heirs[layer.sources[children]] = children
            family = np.bincount(layer.sources[children], minlength=size)[nodes]
            divided[tracks[family > 1]] = True
            tracks, nodes = tracks[family == 1], heirs[nodes[family == 1]]
        seen[i, tracks] = True
        values[i, tracks] = table(
            layer.history[:, history.OWN_MOVE] * ((i > 0) / first.radii),
            layer.nodes.measures[:, [VOLUME, MASS, ROUGHNESS]],
            layer.nodes.gaps > 0,
            layer.nodes.covariances.reshape(-1, 9) / np.outer(first.radii, first.radii).ravel(),
        ).take(nodes, axis=0)

    def mean(series: Floats, present: Flags = seen) -> Floats:
        shares = np.divide(present, present.sum(axis=0).clip(1), dtype=np.float32)
        return np.asarray(np.einsum("fn,fnc->nc", shares, series))

    def spread(series: Floats, present: Flags = seen) -> Floats:
        return np.sqrt(mean((series - mean(series, present)) ** 2, present))

    path = np.cumsum(values[..., :3], axis=0)
    path -= mean(path)
    time = (np.arange(len(layers))[:, None] - (seen.sum(axis=0) - 1) / 2)[..., None].astype(
        np.float32
    )
    line = time * mean(time * path) / (mean(time**2) + 1e-9)
    off_line = np.linalg.norm(path - line, axis=2, keepdims=True)
    change = np.diff(values, axis=0)
    reshaping = np.linalg.norm(change[..., 7:], axis=2, keepdims=True)
    behaviour = np.hstack(
        [
            mean(off_line),
            spread(off_line),
            np.linalg.norm(spread(values[1:, :, :3], seen[1:]), axis=1, keepdims=True),
            mean(np.abs(change[..., 3:5]), seen[1:]),
            mean(reshaping, seen[1:]),
            first.history[rows][:, [history.JITTER, history.FLICKER]],
        ]
    )
    distances, neighbours = nearest_others(first.nodes.centres[rows] / first.radii, 6)
    distances, length = distances.clip(0.1, 30), seen.sum(axis=0)
    peaks = first.nodes.measures[rows, PEAK]
    heights, lights = peaks - np.median(peaks), first.nodes.measures[rows, BRIGHTNESS]
    around = np.where(neighbours >= 0, peaks[neighbours], peaks[:, None])
    unrest = behaviour / (np.quantile(behaviour, 0.4, axis=0) + 0.01)
    overall = np.log(unrest + 0.3).mean(axis=1)
    return table(
        behaviour,
        unrest,
        overall,
        np.where(neighbours >= 0, overall[neighbours], 0)[:, :3].mean(axis=1),
        first.nodes.looks[rows, SEVERAL],
        first.nodes.parents[rows] >= 0,
        distances[:, 0] / np.median(distances[:, 0]),
        mean(values[..., 5:7]),
        first.nodes.traits[rows, 3],
        peaks - around.mean(axis=1),
        heights,
        heights / (np.median(np.abs(heights)) + 0.03),
        lights - np.median(lights),
        first.nodes.traits[rows, 5] - np.median(first.nodes.traits[rows, 5]),
        distances[:, 0],
        distances[:, 1:] / distances[:, :1],
        length,
        (length < len(layers)) & ~divided,
        divided,
        first.history[rows][:, [history.SETTLED, history.NEWBORN.stop - 1]],
        first.nodes.margins[rows].min(axis=1),
    )


def hysteresis(probabilities: Floats, already: Flags, settings: Debris) -> Flags:
    """Removal starts above the high threshold and lasts until the low one is passed."""
    return np.asarray(probabilities > np.where(already, settings.low, settings.high))
