"""From beliefs to one consistent lineage, frame by frame."""

import numpy as np
from numpy import uint64

from livelineage.tracker.arrays import Flags, Floats, Ints
from livelineage.tracker.device.kernel import compiled, inlined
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


@inlined
def _claim(parents: Ints, ways: Ints, covered: Flags, node: int, way: int) -> None:
    ways[node] = way
    while node >= 0:
        covered[node] = True
        node = parents[node]


@inlined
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
    gains, totals = np.empty(len(edges)), source_ends.copy()
    for e in range(len(edges)):
        gains[e] = edge_odds[e] * messages[e, 1] * messages[e, 2]
        totals[uint64(edges[e, 0])] += gains[e]

    ways, covered = np.full(len(parents), UNUSED), np.zeros(len(parents), np.bool_)
    waiting = sources.copy()
    queue, doubts = np.empty(len(edges) + len(ways), np.int64), np.empty(len(edges) + len(ways))
    # Most sources take their favourite, which leaves few of the other edges to be sorted.
    for least in (0.5, 0.0):
        count = 0
        for e in range(len(edges)):
            source = uint64(edges[e, 0])
            queue[count], doubts[count] = e, -gains[e] / totals[source]
            count += (
                waiting[source] & (-doubts[count] > least) & (gains[e] >= 0.5 * source_ends[source])
            )
        for place in np.argsort(doubts[:count], kind="mergesort"):
            e = queue[place]
            first, second = edges[e, 1], edges[e, 2]
            if not waiting[edges[e, 0]] or not _is_free(parents, ways, covered, first):
                continue
            if second < 0 or _is_free(parents, ways, covered, second):
                waiting[edges[e, 0]] = False
                _claim(parents, ways, covered, first, e)
                if second >= 0:
                    _claim(parents, ways, covered, second, e)
    count = 0
    for node in range(len(ways)):
        queue[count], doubts[count] = node, -beliefs[node, 0]
        count += (as_birth[node] > 1) & (beliefs[node, 0] > 0.25) & ~covered[node]
    for place in np.argsort(doubts[:count], kind="mergesort"):
        if _is_free(parents, ways, covered, queue[place]):
            _claim(parents, ways, covered, queue[place], BORN)
    return ways
