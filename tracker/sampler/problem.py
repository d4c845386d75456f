"""The window as one graph, with the terms that belief propagation can only average."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from livelineage.tracker.arrays import Floats, Ints
from livelineage.tracker.window.graph import Graph, overlaps

PICK, BIRTH, END = range(3)


class Problem(NamedTuple):
    """Nodes are numbered frame after frame. Scores are logarithms."""

    fixed: int
    """The first nodes, whose picks are final."""
    frames: Ints
    roots: Ints
    scores: Floats
    edges: Ints
    edge_scores: Floats
    guides: Floats
    """How readily a move tries each edge, against `hunches` for a node's birth and end."""
    hunches: Floats
    leaving: Ints
    """Lists for each node: the first `len(frames) + 1` entries say where they start."""
    arriving: Ints
    trees: Ints
    """For each root, the nodes that it holds."""
    rivals: Ints
    penalties: Floats
    """For each entry of `rivals`; infinite where the two overlap."""
    cohorts: Ints
    """When each fixed node was born, as a row of `timing`. Row 0 is for unknown births."""
    timing: Floats
    """By cohort and frame: scores of dividing and of dying. Row 1 + f is for births in frame f."""


def problem_of(
    graphs: Sequence[Graph], pairs: Ints, penalties: Floats, cohorts: Ints, timing: Floats
) -> Problem:
    """Join the graphs. The first one's picks are final; `pairs` of nodes pay `penalties`."""
    sizes = [len(graph.parents) for graph in graphs]
    firsts, count = np.cumsum([0, *sizes]), sum(sizes)
    nested = np.concatenate([overlaps(g.parents) + firsts[i] for i, g in enumerate(graphs)])
    roots = np.arange(count)
    np.maximum.at(roots, nested[:, 0], nested[:, 1])
    edges = np.concatenate(
        [
            np.where(g.edges >= 0, g.edges + firsts[[i, i + 1, i + 1]], -1)
            for i, g in enumerate(graphs[1:])
        ]
    )
    odds = np.concatenate([np.column_stack([g.odds, g.births, g.ends]) for g in graphs])
    odds[: sizes[0], :END] = 1
    edge_odds = np.concatenate([g.edge_odds for g in graphs[1:]])
    gains = edge_odds * np.concatenate([g.messages[:, 1] * g.messages[:, 2] for g in graphs[1:]])
    births = np.concatenate([g.beliefs[:, 1] for g in graphs])
    hunches = np.column_stack([np.sqrt(births).clip(0.01, 0.5), np.sqrt(odds[:, END])])

    both = np.concatenate([nested, pairs])
    costs = np.tile(np.concatenate([np.full(len(nested), np.inf), penalties]), 2)
    rivals = _lists(both.T.ravel(), np.arange(2 * len(both)), count)
    entries = rivals[count + 1 :].copy()
    rivals[count + 1 :] = both[:, ::-1].T.ravel()[entries]
    edge, port = np.nonzero(edges[:, 1:] >= 0)
    return Problem(
        sizes[0],
        np.repeat(np.arange(len(graphs)), sizes),
        roots,
        np.log(odds),
        edges,
        np.log(edge_odds),
        np.sqrt(gains) + 1e-12,
        hunches,
        _lists(edges[:, 0], np.arange(len(edges)), count),
        _lists(edges[edge, 1 + port], edge, count),
        _lists(roots, np.arange(count), count),
        rivals,
        np.concatenate([np.zeros(count + 1), costs[entries]]),
        cohorts,
        timing,
    )


def _lists(owners: Ints, items: Ints, count: int) -> Ints:
    starts = count + 1 + np.cumsum(np.bincount(owners + 1, minlength=count + 1))
    return np.concatenate([starts, items[np.argsort(owners, kind="stable")]])
