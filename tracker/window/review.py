"""Features for judging a decoded nucleus: the margins by which its way in won, and its looks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livelineage.tracker.arrays import Floats, Ints, table
from livelineage.tracker.segmentation.candidates import NUCLEUS, SEVERAL
from livelineage.tracker.window import history
from livelineage.tracker.window.layer import Layer

# Outputs of the review model.
RIGHT_PARENT, TRUE_DAUGHTER, DIVIDES_SOON = range(3)
SOON = 3  # frames


def review_features(before: Layer, layers: Sequence[Layer], rows: Ints) -> Floats:
    """Features of some nodes of the first of `layers`, which run to the newest frame."""
    layer = layers[0]
    graph, nodes, source, way = layer.graph, layer.nodes, layer.sources[rows], layer.ways[rows]
    beliefs = graph.edge_beliefs
    chosen = np.where(
        way >= 0, np.append(beliefs, 0.0)[np.maximum(way, -1)], graph.beliefs[rows, 1]
    )
    # Edges that differ only in how either nucleus is outlined tell the same story.
    asked = np.zeros(len(nodes) + 1, bool)
    asked[rows] = True
    edge, port = np.nonzero(asked[graph.edges[:, 1:]] & (beliefs > 1e-8)[:, None])
    target = graph.edges[edge, 1 + port]
    rival = before.nodes.centres[graph.edges[edge, 0]] - before.nodes.centres[layer.sources[target]]
    alike = ((rival / layer.radii) ** 2).sum(axis=1) < 0.5
    agreeing = np.bincount(target, beliefs[edge] * alike, len(nodes))[rows]
    splitting = np.bincount(target, beliefs[edge] * (graph.edges[edge, 2] >= 0), len(nodes))[rows]

    earlier = np.zeros((len(rows), 5))
    linked = source[source >= 0]
    earlier[source >= 0] = table(
        before.history[linked, history.SETTLED],
        before.nodes.looks[linked][:, [NUCLEUS, SEVERAL]],
        before.nodes.gaps[linked],
        before.history[linked, history.JITTER],
    )
    dividing: NDArray[Any] = np.zeros(len(nodes))
    for ahead in range(min(SOON, len(layers) - 1), 0, -1):
        later = layers[ahead].graph
        next_too = dividing[later.edges[:, 1]] if ahead < min(SOON, len(layers) - 1) else 0
        share = later.edge_beliefs * np.where(later.edges[:, 2] >= 0, 1, next_too)
        dividing = np.bincount(later.edges[:, 0], share, len(layers[ahead - 1].nodes))
    past = layer.history[rows]
    return table(
        _logit(chosen),
        _logit(np.stack([agreeing, agreeing / graph.beliefs[rows, 0].clip(1e-9), splitting], 1)),
        _logit(graph.beliefs[rows]),
        _logit(dividing[rows]),
        source < 0,
        np.append(graph.edges[:, 2] >= 0, False)[np.maximum(way, -1)],
        np.log(np.linalg.norm(past[:, history.OWN_MOVE] / layer.radii, axis=1) + 0.05),
        earlier,
        nodes.looks[rows],
        nodes.traits[rows, 3],
        nodes.margins[rows],
        history.summary(nodes.take(rows), past),
        float(min(len(layers) - 1, SOON)),
        float(len(before.nodes) == 0),
    )


def _logit(probability: Floats) -> Floats:
    kept = np.clip(probability, 1e-6, 1 - 1e-6)
    return np.log(kept / (1 - kept))
