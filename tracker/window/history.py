"""What each node remembers of its past, averaged over the ways in which it may have arrived."""

import numpy as np

from livelineage.tracker.arrays import Floats, Ints, quantile, table
from livelineage.tracker.device.kernel import compiled
from livelineage.tracker.segmentation.candidates import LIGHT, MASS, MOTHER, NUCLEUS, VOLUME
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
LASTING = slice(22, 25)  # slow means of volume, peak and brightness, which outlast a slow prophase
COLUMNS = 25


def remember(
    nodes: Nodes, graph: Graph, before: Nodes, past: Floats, expected: Floats, radii: Floats
) -> Floats:
    """The history of each node, given its sources' history and `expected` places."""
    carried = expected - before.centres
    history = np.zeros((len(nodes), COLUMNS))
    history[:, USUAL], history[:, LASTING] = nodes.measures, nodes.measures[:, VOLUME:LIGHT]
    history[:, MITOTIC] = nodes.looks[:, [MOTHER]]
    history[:, JITTER], history[:, FLICKER] = 0.3, 0.2
    history[:, SOUNDNESS] = nodes.looks[:, NUCLEUS]
    history[:, TISSUE_MOVE] = quantile(carried, 0.5) if len(before) else 0
    ways_in = graph.beliefs[:, 1] + 1e-6, graph.edges, graph.edge_beliefs
    masses, mothers = (a.astype(float) for a in (before.measures[:, MASS], before.looks[:, MOTHER]))
    sources = past, masses, mothers, expected, carried
    return _blend(history, nodes.centres, nodes.gaps, *ways_in, *sources, radii)


def summary(nodes: Nodes, history: Floats) -> Floats:
    """Features of each node's past: how it has changed lately, and how it has behaved."""
    change = (table(nodes.measures) - table(history[:, USUAL]))[:, [0, 1, 3, 5, 6, 7]]
    return table(change, history[:, SETTLED : TISSUE_MOVE.start], nodes.gaps)


_OWN, _USUAL, _NEWBORN, _MITOTIC, _TISSUE = (
    part.start for part in (OWN_MOVE, USUAL, NEWBORN, MITOTIC, TISSUE_MOVE)
)
# How much of each column a step replaces: a link, a division, and a step to a stand-in.
_RATES = np.full((3, COLUMNS), 0.25)
_RATES[:, NEWBORN], _RATES[:, _MITOTIC] = (0.35, 0.06), 1
_RATES[1, USUAL], _RATES[1, NEWBORN], _RATES[1, [JITTER, FLICKER]] = 1, 1, 0
_RATES[:2, LASTING] = [[0.04], [1]]
_RATES[2] = 0
_RATES[:, OWN_MOVE] = _RATES[:, TISSUE_MOVE] = 1


@compiled
def _blend(
    born: Floats,
    centres: Floats,
    gaps: Ints,
    births: Floats,
    edges: Ints,
    beliefs: Floats,
    past: Floats,
    masses: Floats,
    mothers: Floats,
    expected: Floats,
    carried: Floats,
    radii: Floats,
) -> Floats:
    """Weighted means of each node's history if it was `born`, and by way of each edge."""
    result, totals, new = born.copy(), births.copy(), np.empty(COLUMNS)
    for e in range(len(edges)):
        source, divided = edges[e, 0], edges[e, 2] >= 0
        for port in range(1, 2 + divided if beliefs[e] > 1e-6 else 0):
            target, squared = edges[e, port], 0.0
            for column in range(COLUMNS):
                new[column] = born[target, column]
            for axis in range(3):
                new[_OWN + axis] = centres[target, axis] - expected[source, axis]
                new[_TISSUE + axis] = carried[source, axis]
                squared += (new[_OWN + axis] / radii[axis]) ** 2
            new[JITTER], new[FLICKER] = np.sqrt(squared), abs(new[_USUAL + MASS] - masses[source])
            new[SETTLED] = 1
            new[_NEWBORN] = new[_NEWBORN + 1] = divided
            new[_MITOTIC] = new[_MITOTIC + 1] = mothers[source]
            totals[target] += beliefs[e]
            share, kind = beliefs[e] / totals[target], 2 if gaps[target] else int(divided)
            for column in range(COLUMNS):
                old = past[source, column]
                blend = old + _RATES[kind, column] * (new[column] - old)
                result[target, column] += share * (blend - result[target, column])
    return result
