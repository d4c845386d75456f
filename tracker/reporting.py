"""Turning the window's decoded lineage into rows with stable ids."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from livelineage.classifiers.network import Network
from livelineage.tracker.arrays import Flags, Ints, sigmoid
from livelineage.tracker.device.kernel import compiled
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
        fresh, gone, corrected, memory.next_id = _label(
            before.shown,
            before.ids,
            before.tracks,
            layer.shown,
            layer.sources,
            layer.ids,
            layer.tracks,
            layer.told_parents,
            layer.told_daughters,
            memory.next_id,
        )
        news.append(np.flatnonzero(fresh))
        withdrawn.append(layer.ids[gone])
        corrections += corrected
    return news, np.concatenate(withdrawn), corrections


@compiled
def _label(
    earlier_shown: Flags,
    earlier_ids: Ints,
    earlier_tracks: Ints,
    shown: Flags,
    sources: Ints,
    ids: Ints,
    tracks: Ints,
    told_parents: Ints,
    told_daughters: Flags,
    next_id: int,
) -> tuple[Flags, Flags, int, int]:
    children = np.zeros(len(earlier_ids) + 1, np.int64)  # the last is for those with no source
    for node, source in enumerate(sources):
        children[source] += shown[node] and source >= 0 and earlier_shown[source]
    fresh, gone, corrections = np.empty_like(shown), np.empty_like(shown), 0
    for node, source in enumerate(sources):
        if shown[node] and ids[node] < 0:
            ids[node], next_id = next_id, next_id + 1
        family = children[source] if shown[node] else 0
        parent = earlier_ids[source] if family else (-1 if shown[node] else UNREPORTED)
        tracks[node] = earlier_tracks[source] if family == 1 else ids[node]
        told, changed = told_parents[node] != UNREPORTED, parent != told_parents[node]
        fresh[node] = shown[node] and (changed or (family > 1) != told_daughters[node])
        gone[node] = told and not shown[node]
        corrections += told and changed
        told_parents[node], told_daughters[node] = parent, family > 1
    return fresh, gone, corrections, next_id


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
