"""What each node remembers of its past, averaged over the ways in which it may have arrived."""

import numpy as np

from livelineage.tracker.arrays import Floats, Ints, table
from livelineage.tracker.device.kernel import compiled
from livelineage.tracker.segmentation.candidates import MOTHER, NUCLEUS
from livelineage.tracker.window.graph import Graph
from livelineage.tracker.window.nodes import Nodes

OWN_MOVE = slice(0, 3)  # the last step less the tissue's, in micrometres
USUAL = slice(3, 11)  # the running means of the measures
SETTLED = 11  # 0 at a birth, and approaching 1
NEWBORN = slice(12, 14)  # 1 at a division, decaying quickly and slowly
MITOTIC = slice(14, 16)  # the looks of a mother one frame earlier, and their running mean
JITTER = 16  # running means of the own move in radii, of the change in mass, and of the looks
FLICKER = 17
SOUNDNESS = 18
TISSUE_MOVE = slice(19, 22)
COLUMNS = 22


def remember(
    nodes: Nodes, graph: Graph, before: Nodes, past: Floats, expected: Floats, radii: Floats
) -> Floats:
    """The history of each node, given its sources' history and `expected` places."""
    carried = expected - before.centres
    fresh = np.zeros((len(nodes), COLUMNS))
    fresh[:, USUAL] = nodes.measures
    fresh[:, MITOTIC] = nodes.looks[:, [MOTHER]]
    fresh[:, JITTER], fresh[:, FLICKER] = 0.3, 0.2
    fresh[:, SOUNDNESS] = nodes.looks[:, NUCLEUS]
    fresh[:, TISSUE_MOVE] = np.median(carried, axis=0) if len(before) else 0

    beliefs = graph.edge_beliefs
    edge, port = np.nonzero((graph.edges[:, 1:] >= 0) & (beliefs > 1e-6)[:, None])
    source, target = graph.edges[edge, 0], graph.edges[edge, 1 + port]
    divided = graph.edges[edge, 2] >= 0
    old, new = past[source], fresh[target]
    new[:, OWN_MOVE] = nodes.centres[target] - expected[source]
    new[:, JITTER] = np.linalg.norm(new[:, OWN_MOVE] / radii, axis=1)
    new[:, FLICKER] = np.abs(nodes.measures[target, 0] - before.measures[source, 0])
    new[:, SETTLED] = 1
    rates = np.full(new.shape, 0.25)
    rates[:, OWN_MOVE] = 1
    rates[:, NEWBORN] = 0.35, 0.06
    rates[:, MITOTIC.start] = 1
    new[:, MITOTIC] = before.looks[source, MOTHER, None]
    rates[divided, USUAL] = rates[divided, NEWBORN] = new[divided, NEWBORN] = 1
    rates[divided, JITTER] = rates[divided, FLICKER] = 0
    rates[nodes.gaps[target] > 0, USUAL.start :] = 0
    new[:, TISSUE_MOVE], rates[:, TISSUE_MOVE] = carried[source], 1
    return _blend(
        fresh, graph.beliefs[:, 1] + 1e-6, target, beliefs[edge], old + rates * (new - old)
    )


def summary(nodes: Nodes, history: Floats) -> Floats:
    """Features of each node's past: how it has changed lately, and how it has behaved."""
    change = (nodes.measures - history[:, USUAL])[:, [0, 1, 3, 5, 6, 7]]
    return table(change, history[:, SETTLED : TISSUE_MOVE.start], nodes.gaps)


@compiled
def _blend(
    first: Floats, first_weights: Floats, rows: Ints, weights: Floats, more: Floats
) -> Floats:
    """Weighted means of each row of `first` and the rows of `more` that belong to it."""
    result, totals = first.copy(), first_weights.copy()
    for i in range(len(rows)):
        totals[rows[i]] += weights[i]
        share = weights[i] / totals[rows[i]]
        for column in range(result.shape[1]):
            result[rows[i], column] += share * (more[i, column] - result[rows[i], column])
    return result
