"""What each node inherits along its likeliest track: its birth, and what it was like when clear."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from livelineage.tracker.arrays import Floats, sigmoid
from livelineage.tracker.segmentation.candidates import BRIGHTNESS, MASS, NUCLEUS, VOLUME
from livelineage.tracker.window.layer import Layer

BIRTH = 0  # elapsed time of the division that made the cell
DATED = 1  # probability that this is known
LIVED = 2  # frames since its lineage was first seen
UNCLEAR = 3  # frames since it last looked like a nucleus
LOOKS = 4
OWN = slice(5, 8)
OWN_MEASURES = [MASS, VOLUME, BRIGHTNESS]
_LEARNING = 0.15  # share of the way to a clear sighting


def inherit(layers: Sequence[Layer]) -> None:
    """Hand the pedigrees down through the window, by what is now believed."""
    for before, layer in pairwise(layers):
        assert layer.prior is not None
        layer.prior.pedigree = _pedigree(before, layer, layer.prior.elapsed)


def _pedigree(before: Layer, layer: Layer, elapsed: float) -> Floats:
    nodes, graph = layer.nodes, layer.graph
    result = np.zeros((len(nodes), OWN.stop))
    result[:, LOOKS], result[:, OWN] = nodes.looks[:, NUCLEUS], nodes.measures[:, OWN_MEASURES]
    if before.prior is None:
        return result
    beliefs = graph.edge_beliefs
    order = np.argsort(beliefs, kind="stable")
    order = order[beliefs[order] > 1e-6]
    ways = np.full(len(nodes) + 1, -1)
    ways[graph.edges[order, 1:].ravel()] = np.repeat(order, 2)
    ways = np.where(layer.picked, layer.ways, ways[:-1])
    rows = np.flatnonzero(ways >= 0)
    edges, fresh = graph.edges[ways[rows]], result[rows]
    past = before.prior.pedigree[edges[:, 0]]
    clear = sigmoid(fresh[:, LOOKS]) * (nodes.gaps[rows] == 0)
    past[:, LIVED] += 1
    past[:, UNCLEAR] = (past[:, UNCLEAR] + 1) * (clear < 0.7)
    past[:, LOOKS] += 0.05 * (fresh[:, LOOKS] - past[:, LOOKS])
    past[:, OWN] += _LEARNING * clear[:, None] * (fresh[:, OWN] - past[:, OWN])
    born = edges[:, 2] >= 0
    splits = np.bincount(graph.edges[:, 0], beliefs * (graph.edges[:, 2] >= 0), len(before.nodes))
    past[born, BIRTH], past[born, OWN] = elapsed, fresh[born, OWN]
    past[born, DATED] = splits[edges[born, 0]].clip(0, 1)
    result[rows] = past
    return result
