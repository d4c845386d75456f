"""The score of a lineage, and the beliefs that follow from it.

A lineage picks nodes that do not overlap. Each picked node has one way in (a birth, a link or
a division) and one way out (an end, a link or a division). Its probability is proportional to
the product of the odds of all that it picks.

Belief propagation sums over lineages. Each tree of overlapping nodes is one factor, solved
exactly, and it exchanges messages with the edges that touch it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy import uint64

from livelineage.tracker.arrays import Flags, Floats, Ints
from livelineage.tracker.device.kernel import compiled

NEVER = 1e-12  # the odds of what must not happen; zero would make messages undefined


def odds_of(scores: Floats) -> Floats:
    """Turn log-odds into odds whose products cannot overflow."""
    return np.exp(np.minimum(np.maximum(scores, -27), 20), dtype=np.float64)


def overlaps(parents: Ints) -> Ints:
    """Every pair of a node and one of its ancestors."""
    pairs = [np.column_stack([np.arange(len(parents)), parents])[parents >= 0]]
    while len(pairs[-1]):
        higher = np.column_stack([pairs[-1][:, 0], parents[pairs[-1][:, 1]]])
        pairs.append(higher[higher[:, 1] >= 0])
    return np.concatenate(pairs)


@dataclass
class Graph:
    """One frame's nodes, and the edges that lead to them from the frame before."""

    parents: Ints
    odds: Floats
    births: Floats
    ends: Floats
    """Odds of a node's having no successor; in the newest frame, of whatever comes next."""
    edges: Ints
    """Source, target and second target, which is -1 unless the edge is a division."""
    edge_odds: Floats
    messages: Floats
    """To each edge, from the trees of its three nodes."""
    beliefs: Floats
    """For each node: its probability, and that of its birth and of its end."""
    prospects: Floats
    """The summed odds of each node's ways out."""

    @classmethod
    def of(
        cls,
        parents: Ints,
        odds: Floats,
        births: Floats,
        ends: Floats,
        edges: Ints,
        edge_odds: Floats,
    ) -> "Graph":
        """A graph through which no message has passed."""
        count, messages = len(parents), np.ones((len(edges), 3))
        return cls(
            parents,
            odds,
            births,
            ends,
            edges,
            edge_odds,
            messages,
            np.zeros((count, 3)),
            ends.copy(),
        )

    def joined(self, other: "Graph") -> "Graph":
        """Append nodes that overlap no others, with edges that already use the new numbers."""
        return Graph(
            *map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def keep_edges(self, kept: Flags) -> None:
        """Forget the other edges."""
        rows = np.flatnonzero(kept)
        self.edges, self.edge_odds = self.edges.take(rows, axis=0), self.edge_odds[rows]
        self.messages = self.messages.take(rows, axis=0)

    @property
    def edge_beliefs(self) -> Floats:
        """The probability of each edge."""
        return _edge_beliefs(self.edge_odds, self.messages)


@compiled
def _edge_beliefs(edge_odds: Floats, messages: Floats) -> Floats:
    beliefs = np.empty(len(edge_odds))
    for e in range(len(beliefs)):
        odds = edge_odds[e] * messages[e, 0] * messages[e, 1] * messages[e, 2]
        beliefs[e] = odds / (1 + odds)
    return beliefs


_NO_EDGES: tuple[Ints, Floats, Floats] = (np.zeros((0, 3), np.int64), np.zeros(0), np.zeros((0, 3)))


def propagate(graphs: Sequence[Graph], rounds: int) -> None:
    """Pass messages from the newest frame to the oldest and back, this many times."""
    last = len(graphs) - 1
    for i in [last, *[*range(last - 1, -1, -1), *range(1, last + 1)] * rounds]:
        own = graphs[i]
        leaving: tuple[Ints, Floats, Floats] = _NO_EDGES
        if i < last:
            leaving = graphs[i + 1].edges, graphs[i + 1].edge_odds, graphs[i + 1].messages
        arriving = (own.edges, own.edge_odds, own.messages)
        nodes = (own.parents, own.odds, own.births, own.ends)
        _update(*nodes, *arriving, *leaving, own.beliefs, own.prospects)


@compiled
def _update(
    parents: Ints,
    odds: Floats,
    births: Floats,
    ends: Floats,
    arriving: Ints,
    arriving_odds: Floats,
    arriving_messages: Floats,
    leaving: Ints,
    leaving_odds: Floats,
    leaving_messages: Floats,
    beliefs: Floats,
    ways_out: Floats,
) -> None:
    count = len(parents)
    ways_in, below, above = births.copy(), np.ones(count), np.zeros(count)
    for node in range(count):
        ways_out[node] = ends[node]
    for e in range(len(arriving)):
        offer = arriving_odds[e] * arriving_messages[e, 0]
        ways_in[uint64(arriving[e, 1])] += offer * arriving_messages[e, 2]
        if arriving[e, 2] >= 0:
            ways_in[uint64(arriving[e, 2])] += offer * arriving_messages[e, 1]
    offers = np.empty(len(leaving))
    for e in range(len(leaving)):
        offers[e] = leaving_odds[e] * leaving_messages[e, 1] * leaving_messages[e, 2]
        ways_out[uint64(leaving[e, 0])] += offers[e]

    # `below` sums all choices among a node's descendants, and `above` those of its ancestors.
    picked, unwilling_in, unwilling_out = np.empty(count), np.empty(count), np.empty(count)
    for node in range(count):
        picked[node] = odds[node] * ways_in[node] * ways_out[node]
        if parents[node] >= 0:
            below[parents[node]] *= picked[node] + below[node]
    for node in range(count - 1, -1, -1):
        parent = parents[node]
        if parent >= 0:
            siblings = below[parent] / (picked[node] + below[node])
            above[node] = (above[parent] + picked[parent]) / siblings
    for node in range(count):
        others = below[node] + above[node]
        belief = picked[node] / (picked[node] + others)
        beliefs[node, 0] = belief
        beliefs[node, 1] = belief * births[node] / ways_in[node]
        beliefs[node, 2] = belief * ends[node] / ways_out[node]
        unwilling_in[node] = others / (odds[node] * ways_out[node])
        unwilling_out[node] = others / (odds[node] * ways_in[node])

    for e in range(len(arriving)):
        offer, first = arriving_odds[e] * arriving_messages[e, 0], uint64(arriving[e, 1])
        rivals = max(ways_in[first] - offer * arriving_messages[e, 2], births[first])
        if arriving[e, 2] >= 0:
            second = uint64(arriving[e, 2])
            more = max(ways_in[second] - offer * arriving_messages[e, 1], births[second])
            arriving_messages[e, 2] = 1 / (unwilling_in[second] + more)
        arriving_messages[e, 1] = 1 / (unwilling_in[first] + rivals)
    for e in range(len(leaving)):
        source = uint64(leaving[e, 0])
        rivals = max(ways_out[source] - offers[e], ends[source])
        leaving_messages[e, 0] = 1 / (unwilling_out[source] + rivals)
