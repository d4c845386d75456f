"""Features that tell the track of a nucleus from one of debris, over the frames in the window.

Nuclei move steadily, keep their size and shape, lie evenly among their neighbours and last.
Whether a region looks like a nucleus is left out: this classifier is for debris that does.
"""

from collections.abc import Sequence

import numpy as np

from livelineage.tracker.arrays import Flags, Floats, Ints, pick, quantile, table
from livelineage.tracker.device.kernel import compiled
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
_OWN_MOVE = history.OWN_MOVE.start


def track_features(layers: Sequence[Layer], rows: Ints) -> Floats:
    """Features of the tracks that go on from these nodes of the first layer."""
    first, count = layers[0], len(rows)
    layers = layers[:_FRAMES]
    length, divided = np.zeros(count, np.int64), np.zeros(count, bool)
    values, nodes = np.empty((count, len(layers), 16), np.float32), rows.copy()
    for i, layer in enumerate(layers):
        if i:
            _advance(nodes, divided, layer.sources, len(layers[i - 1].nodes))
        if len(own := layer.nodes):
            traits = own.measures, own.gaps, own.covariances
            _note(nodes, layer.history, *traits, first.radii, length, values)
    summary = _summarise(values, length).T
    behaviour = table(
        summary[:, :6], first.history[rows, history.JITTER], first.history[rows, history.FLICKER]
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
        summary[:, 6:],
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


@compiled
def _advance(nodes: Ints, divided: Flags, sources: Ints, earlier: int) -> None:
    """Move each track to its one child, or end it (-1)."""
    heirs, family = np.empty(earlier + 1, np.int64), np.zeros(earlier + 1, np.int64)
    for child, source in enumerate(sources):
        heirs[source] = child
        family[source] += source >= 0
    for track, node in enumerate(nodes):
        divided[track] |= family[node] > 1
        nodes[track] = heirs[node] if family[node] == 1 else -1


@compiled
def _note(
    nodes: Ints,
    past: Floats,
    measures: Floats,
    gaps: Ints,
    covariances: Floats,
    radii: Floats,
    length: Ints,
    values: Floats,
) -> None:
    """Add a frame to each live track: own move, volume, mass, roughness, gap and shape."""
    for track, node in enumerate(nodes):
        if node >= 0:
            frame = length[track]
            length[track] += 1
            for i in range(3):
                values[track, frame, i] = past[node, _OWN_MOVE + i] * (frame > 0) / radii[i]
                for j in range(3):
                    shape = covariances[node, i, j] / (radii[i] * radii[j])
                    values[track, frame, 7 + 3 * i + j] = shape
            values[track, frame, 3] = measures[node, VOLUME]
            values[track, frame, 4] = measures[node, MASS]
            values[track, frame, 5] = measures[node, ROUGHNESS]
            values[track, frame, 6] = gaps[node] > 0


@compiled
def _summarise(values: Floats, length: Ints) -> Floats:
    """A row for each figure of the tracks.

    They are the mean and spread of the distance from a steady path, the spread of the moves, the
    mean changes of volume, mass and shape, and the means of roughness and gap.
    """
    result = np.zeros((8, len(length)), np.float32)
    path, astray = np.empty(values.shape[1]), np.empty(values.shape[1])
    for track, n in enumerate(length):
        middle, steps, unsteadiness = (n - 1) / 2, max(n - 1, 1), 0.0
        astray[:] = 0
        for axis in range(3):
            place = centre = slope = squares = 0.0
            for f in range(n):
                place += values[track, f, axis]
                squares += np.float64(values[track, f, axis]) ** 2
                path[f], centre, slope = place, centre + place, slope + (f - middle) * place
            centre, slope = centre / n, slope / n / ((n * n - 1) / 12 + 1e-9)
            unsteadiness += max(squares / steps - (place / steps) ** 2, 0)
            for f in range(n):
                astray[f] += (path[f] - centre - (f - middle) * slope) ** 2
        mean = square = 0.0
        for f in range(n):
            mean, square = mean + np.sqrt(astray[f]) / n, square + astray[f] / n
            result[6, track] += values[track, f, 5] / n
            result[7, track] += values[track, f, 6] / n
        result[0, track], result[1, track] = mean, np.sqrt(max(square - mean**2, 0))
        result[2, track] = np.sqrt(unsteadiness)
        for f in range(1, n):
            reshaping = 0.0
            for column in range(7, 16):
                reshaping += (values[track, f, column] - values[track, f - 1, column]) ** 2
            result[3, track] += abs(values[track, f, 3] - values[track, f - 1, 3]) / steps
            result[4, track] += abs(values[track, f, 4] - values[track, f - 1, 4]) / steps
            result[5, track] += np.sqrt(reshaping) / steps
    return result


def hysteresis(probabilities: Floats, already: Flags, settings: Debris) -> Flags:
    """Removal starts above the high threshold and lasts until the low one is passed."""
    return np.asarray(probabilities > np.where(already, settings.low, settings.high))
