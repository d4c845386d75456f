"""The lag window: the last final frame, followed by those still open to correction."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from livelineage.classifiers.boosting import BoostedTrees
from livelineage.tracker.arrays import sigmoid
from livelineage.tracker.device.cpu import by_rows
from livelineage.tracker.settings import Debris
from livelineage.tracker.window.background import hysteresis, track_features
from livelineage.tracker.window.decoding import UNUSED, decode
from livelineage.tracker.window.graph import NEVER, Graph, propagate
from livelineage.tracker.window.history import OWN_MOVE
from livelineage.tracker.window.layer import Layer

_ROUNDS = 2  # for each frame; messages are kept, so they go on converging as the window slides
_FORGETTING = 0.3  # share of a track's suspicion that each frame replaces


def solve(layers: list[Layer], improve: Callable[[], None], *, closing: bool = False) -> None:
    """Update the beliefs and decode every provisional frame. If `closing`, no frame follows.

    `improve` may change the decoded `ways`.
    """
    propagate([layer.graph for layer in layers], _ROUNDS)
    for before, layer in pairwise(layers):
        layer.ways = decode(layer.graph, before.picked, before.graph.ends)
    improve()
    for layer in layers[1:]:
        layer.sources = np.append(layer.graph.edges[:, 0], -1)[np.maximum(layer.ways, -1)]
    # A stand-in that leads nowhere bridges nothing, unless an organism's priors vouch for it.
    continued = np.zeros(0, np.int64)
    for layer in reversed(layers[1:]):
        if (closing or layer is not layers[-1]) and not layer.prior:
            idle = layer.nodes.gaps > 0
            idle[continued] = False
            layer.ways[idle], layer.sources[idle] = UNUSED, -1
        continued = layer.sources[layer.sources >= 0]
    _hand_down_removals(layers)


def remove_background(layers: list[Layer], classifier: BoostedTrees, settings: Debris) -> int:
    """Classify the oldest provisional frame's tracks, and return how many are removed."""
    layer = layers[1]
    rows = np.flatnonzero(layer.picked)
    if settings.enabled and len(rows):
        scores = by_rows(classifier, track_features(layers[1:], rows))
        # A nucleus that brushes past another is erratic for a while, and its past speaks for it.
        sources = layer.sources[rows]
        past = np.where(sources >= 0, np.append(layers[0].suspicion, 0)[sources], scores)
        layer.suspicion[rows] = past + _FORGETTING * (scores - past)
        probabilities = sigmoid(layer.suspicion[rows])
        layer.removed[rows] = hysteresis(probabilities, layer.removed[rows], settings)
        _hand_down_removals(layers[1:])
    return int(layer.removed.sum())


def settle_gaps(layers: list[Layer]) -> None:
    """Move the oldest frame's stand-ins onto the line to where their nuclei are seen again."""
    if not layers[1].nodes.gaps[layers[1].picked].any():
        return
    # For each stand-in: by how much its nucleus will have strayed from it, per frame unseen.
    drifts = np.zeros((len(layers[-1].nodes), 3))
    for before, layer in reversed(list(pairwise(layers[1:]))):
        heirs = np.flatnonzero(np.append(before.nodes.gaps, 0)[layer.sources] > 0)
        sources = layer.sources[heirs]
        strayed = layer.history[heirs, OWN_MOVE] / (before.nodes.gaps[sources, None] + 1)
        strayed += drifts[heirs]
        drifts = np.zeros((len(before.nodes), 3))
        np.add.at(drifts, sources, strayed / np.bincount(sources)[sources, None])
    nodes = layers[1].nodes
    layers[1].nodes = replace(nodes, centres=nodes.centres + drifts * nodes.gaps[:, None])


def commit(layers: list[Layer]) -> None:
    """Make the oldest provisional frame final: its picks become certain."""
    del layers[0]
    graph, count = layers[0].graph, len(layers[0].nodes)
    certain = np.where(layers[0].picked, 1 / NEVER**2, 0.0)
    no_edges = graph.edges[:0], graph.edge_odds[:0]
    layers[0].graph = Graph.of(np.full(count, -1), certain, np.ones(count), graph.ends, *no_edges)
    layers[0].graph.beliefs = graph.beliefs


def _hand_down_removals(layers: list[Layer]) -> None:
    for before, layer in pairwise(layers):
        layer.removed = np.append(before.removed, False)[layer.sources]
