"""Features for judging a decoded nucleus: the margins by which its way in won, and its looks."""

from collections.abc import Sequence

import numpy as np
from numpy import uint64

from livelineage.tracker.arrays import Floats, Ints, norms, pick, quantile, table
from livelineage.tracker.device.kernel import compiled
from livelineage.tracker.segmentation.candidates import LIGHT, NUCLEUS, SEVERAL, VOLUME
from livelineage.tracker.window import history
from livelineage.tracker.window.layer import Layer

# Outputs of the review model.
RIGHT_PARENT, TRUE_DAUGHTER, DIVIDES_SOON = range(3)
SOON = 3  # frames
_PEERS = 128  # nuclei that stand for a frame


def review_features(before: Layer, layers: Sequence[Layer], rows: Ints) -> Floats:
    """Features of some nodes of the first of `layers`, which run to the newest frame."""
    layer = layers[0]
    graph, nodes, past = layer.graph, layer.nodes.take(rows), layer.history.take(rows, axis=0)
    dividing: Floats = np.zeros(0)
    horizon = min(SOON, len(layers) - 1)
    for ahead in range(horizon, 0, -1):
        later, count = layers[ahead].graph, len(layers[ahead - 1].nodes)
        dividing = _dividing(later.edges, later.edge_beliefs, dividing, count)
    ways_in = graph.edges, graph.edge_beliefs, graph.beliefs, layer.ways, layer.sources
    chances = _chances(np.ascontiguousarray(rows), *ways_in, before.nodes.centres, layer.radii).T

    source = layer.sources[rows]
    earlier = np.zeros((len(rows), 5), np.float32, order="F")
    if len(before.nodes):
        earlier = (source >= 0)[:, None] * table(
            before.history[source, history.SETTLED],
            before.nodes.looks[source, NUCLEUS],
            before.nodes.looks[source, SEVERAL],
            before.nodes.gaps[source],
            before.history[source, history.JITTER],
        )
    return table(
        _logit(chances[:, :-1]),
        _logit(dividing[rows] if horizon else np.zeros(1)[None]),
        source < 0,
        chances[:, -1],
        np.log(norms(table(past[:, history.OWN_MOVE]) / layer.radii) + 0.05),
        earlier,
        nodes.looks,
        nodes.traits[:, 3],
        nodes.margins,
        history.summary(nodes, past),
        float(horizon),
        float(len(before.nodes) == 0),
        _standing_out(layer, rows),
    )


def _standing_out(layer: Layer, rows: Ints) -> Floats:
    """How far some nodes have changed, lately and in the long run, against the other nuclei.

    Chromatin that condenses by a third is noise in one movie and a sure sign in another.
    """
    peers = np.flatnonzero(layer.picked)
    peers = peers[:: len(peers) // _PEERS + 1]
    both = np.concatenate([peers, rows])
    now, past = pick(layer.nodes.measures, both), pick(layer.history, both)
    signs = table(
        (now - past[:, history.USUAL])[:, :LIGHT], now[:, VOLUME:LIGHT] - past[:, history.LASTING]
    )
    count = len(peers)
    signs -= quantile(signs[: count or 1], 0.5) * (count / (count + 2))
    spreads = (count * quantile(np.abs(signs[: count or 1]), 0.5) + 0.15) / (count + 3) + 0.005
    return table(np.arcsinh(signs[count:] / (2 * spreads)), np.log(spreads[None, :LIGHT]))


def _logit(probability: Floats) -> Floats:
    kept = np.minimum(np.maximum(probability, 1e-6), 1 - 1e-6)
    return np.asarray(np.log(kept / (1 - kept), dtype=np.float32))


@compiled
def _dividing(edges: Ints, beliefs: Floats, later: Floats, count: int) -> Floats:
    """The probability that each source divides now, or goes on to a target that does `later`."""
    result = np.zeros(count)
    for e in range(len(edges)):
        share = 1.0 if edges[e, 2] >= 0 else (later[uint64(edges[e, 1])] if len(later) else 0.0)
        result[uint64(edges[e, 0])] += beliefs[e] * share
    return result


@compiled
def _chances(
    rows: Ints,
    edges: Ints,
    edge_beliefs: Floats,
    beliefs: Floats,
    ways: Ints,
    sources: Ints,
    origins: Floats,
    radii: Floats,
) -> Floats:
    """Probabilities that bear on each node's way in, and last whether that way is a division."""
    asked, sums = np.zeros(len(ways) + 1, np.bool_), np.zeros((len(ways), 2))
    for node in rows:
        asked[node] = True
    for e in range(len(edges)):
        for port in range(1, 3):
            target = edges[e, port]
            if asked[target] and edge_beliefs[e] > 1e-8:
                # Edges that differ only in how either nucleus is outlined tell the same story.
                apart = 0.0
                for axis in range(3):
                    offset = origins[edges[e, 0], axis] - origins[sources[target], axis]
                    apart += (offset / radii[axis]) ** 2
                sums[target, 0] += edge_beliefs[e] * (apart < 0.5)
                sums[target, 1] += edge_beliefs[e] * (edges[e, 2] >= 0)
    result = np.empty((8, len(rows)))
    for i, node in enumerate(rows):
        result[0, i] = edge_beliefs[ways[node]] if ways[node] >= 0 else beliefs[node, 1]
        result[1, i], result[2, i] = sums[node, 0], sums[node, 0] / max(beliefs[node, 0], 1e-9)
        result[3, i] = sums[node, 1]
        for j in range(3):
            result[4 + j, i] = beliefs[node, j]
        result[7, i] = ways[node] >= 0 and edges[ways[node], 2] >= 0
    return result
