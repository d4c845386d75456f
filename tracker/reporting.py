"""Turning the window's decoded lineage into rows with stable ids."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from livelineage.classifiers.network import Network
from livelineage.tracker.arrays import Ints, sigmoid
from livelineage.tracker.intake import Geometry
from livelineage.tracker.memory import Memory
from livelineage.tracker.results import NUCLEUS, Nuclei
from livelineage.tracker.segmentation.candidates import BRIGHTNESS
from livelineage.tracker.window.layer import UNREPORTED, Layer
from livelineage.tracker.window.review import (
    DIVIDES_SOON,
    RIGHT_PARENT,
    TRUE_DAUGHTER,
    review_features,
)


def label(memory: Memory) -> tuple[list[Ints], Ints, int]:
    """Give the provisional layers their ids, and note what has changed since it was reported.

    Returns each one's rows with news, the ids withdrawn, and the number of corrections.
    """
    news, withdrawn, corrections = [], [np.zeros(0, np.int64)], 0
    for before, layer in pairwise(memory.layers):
        shown = layer.shown
        unnamed = np.flatnonzero(shown & (layer.ids < 0))
        layer.ids[unnamed] = memory.next_id + np.arange(len(unnamed))
        memory.next_id += len(unnamed)
        sources = np.where(shown & np.append(before.shown, False)[layer.sources], layer.sources, -1)
        family = np.bincount(sources + 1)[sources + 1] * (sources >= 0)
        layer.tracks = np.where(family == 1, np.append(before.tracks, -1)[sources], layer.ids)
        parents = np.where(shown, np.append(before.ids, -1)[sources], UNREPORTED)
        told = layer.told_parents != UNREPORTED
        changed = parents != layer.told_parents
        news.append(np.flatnonzero(shown & (changed | ((family > 1) != layer.told_daughters))))
        withdrawn.append(layer.ids[told & ~shown])
        corrections += int((told & changed).sum())
        layer.told_parents, layer.told_daughters = parents, family > 1
    return news, np.concatenate(withdrawn), corrections


def describe(layers: Sequence[Layer], nodes: Ints, review: Network, geometry: Geometry) -> Nuclei:
    """Describe some nodes of `layers[1]`."""
    before, layer = layers[:2]
    rows = np.zeros(len(nodes), NUCLEUS)
    if not len(nodes):
        return rows
    verdicts = sigmoid(review(review_features(before, layers[1:], nodes)))
    centres = layer.nodes.centres[nodes]
    rows["id"], rows["parent_id"] = layer.ids[nodes], layer.told_parents[nodes]
    rows["t"], rows["track_id"] = layer.t, layer.tracks[nodes]
    rows["z"], rows["y"], rows["x"] = centres.T
    voxels = (centres - layer.offset) / geometry.voxel_size
    rows["z_voxel"], rows["y_voxel"], rows["x_voxel"] = voxels.T
    rows["axial_radius"], rows["radius"] = np.exp(layer.nodes.traits[nodes, :2]).T
    if geometry.flat:
        rows["z"], rows["z_voxel"] = geometry.corner[0], geometry.box[0].start
        rows["axial_radius"] = 0
    rows["intensity"] = np.exp(layer.nodes.measures[nodes, BRIGHTNESS])
    rows["interpolated"] = layer.nodes.gaps[nodes] > 0
    rows["confidence"] = verdicts[:, RIGHT_PARENT]
    rows["divides_soon"] = verdicts[:, DIVIDES_SOON]
    daughters = layer.told_daughters[nodes]
    mothers = layer.sources[nodes[daughters]]
    both = np.bincount(mothers, verdicts[daughters, TRUE_DAUGHTER])
    rows["division_confidence"][daughters] = both[mothers] / np.bincount(mothers)[mothers]
    return rows
