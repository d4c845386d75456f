"""From beliefs to one consistent lineage, frame by frame."""

import numpy as np

from livelineage.tracker.arrays import Flags, Floats, Ints
from livelineage.tracker.device.kernel import compiled
from livelineage.tracker.window.graph import Graph

BORN = -1
UNUSED = -2


def decode(graph: Graph, sources: Flags, source_ends: Floats) -> Ints:
    """Give each node its incoming edge, `BORN` or `UNUSED`, given the picks of the frame before."""
    return _decode(
        graph.parents,
        graph.odds * graph.births * graph.prospects,
        graph.beliefs,
        graph.edges,
        graph.edge_odds,
        graph.messages,
        sources,
        source_ends,
    )


@compiled
def _claim(parents: Ints, ways: Ints, covered: Flags, node: int, way: int) -> None:
    ways[node] = way
    while node >= 0:
        covered[node] = True
        node = parents[node]


@compiled
def _is_free(parents: Ints, ways: Ints, covered: Flags, node: int) -> bool:
    if covered[node]:
        return False
    while node >= 0 and ways[node] == UNUSED:
        node = parents[node]
    return node < 0


@compiled
def _decode(
    parents: Ints,
    as_birth: Floats,
    beliefs: Floats,
    edges: Ints,
    edge_odds: Floats,
    messages: Floats,
    sources: Flags,
    source_ends: Floats,
) -> Ints:
    """Take the likeliest edges first, each if it beats its source's ending; then the births."""
    gains, totals = np.zeros(len(edges)), source_ends.copy()
    for e in range(len(edges)):
        if sources[edges[e, 0]]:
            gains[e] = edge_odds[e] * messages[e, 1] * messages[e, 2]
            totals[edges[e, 0]] += gains[e]
    worthwhile = np.array([e for e in range(len(edges)) if gains[e] > 0])
    doubts = np.array([-gains[e] / totals[edges[e, 0]] for e in worthwhile])

    ways, covered = np.full(len(parents), UNUSED), np.zeros(len(parents), np.bool_)
    waiting = sources.copy()
    for e in worthwhile[np.argsort(doubts, kind="mergesort")]:
        source, first, second = edges[e]
        if not waiting[source] or gains[e] < 0.5 * source_ends[source]:
            continue
        if _is_free(parents, ways, covered, first) and (
            second < 0 or _is_free(parents, ways, covered, second)
        ):
            waiting[source] = False
            _claim(parents, ways, covered, first, e)
            if second >= 0:
                _claim(parents, ways, covered, second, e)
    newcomers = np.flatnonzero((as_birth > 1) & (beliefs[:, 0] > 0.25) & ~covered)
    for node in newcomers[np.argsort(-beliefs[newcomers, 0], kind="mergesort")]:
        if _is_free(parents, ways, covered, node):
            _claim(parents, ways, covered, node, BORN)
    return ways
