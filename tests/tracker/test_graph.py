from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livelineage.tracker.settings import Debris
from livelineage.tracker.window.background import hysteresis
from livelineage.tracker.window.decoding import UNUSED, decode
from livelineage.tracker.window.graph import Graph, propagate


def random_graph(rng, parents, edges):
    odds = rng.lognormal(0, 1.5, (3, len(parents)))
    edges = np.array(edges, np.int64).reshape(-1, 3)
    return Graph.of(np.array(parents), *odds, edges, rng.lognormal(1, 2, len(edges)))


def overlapping(parents, picked):
    for node in np.flatnonzero(picked):
        while (node := parents[node]) >= 0:
            if picked[node]:
                return True
    return False


def exact_beliefs(first, second):
    """Sum over every lineage of two frames."""
    sizes, total = [len(first.parents), len(second.parents), len(second.edges)], 0
    sums = np.zeros(sum(sizes))
    for choice in product((False, True), repeat=sum(sizes)):
        a, b, used = np.split(np.array(choice), np.cumsum(sizes[:2]))
        edges = second.edges[used]
        out = np.bincount(edges[:, 0], minlength=sizes[0])
        into = np.bincount(edges[:, 1:].ravel() + 1, minlength=sizes[1] + 1)[1:]
        if (out > a).any() or (into > b).any():
            continue
        if overlapping(first.parents, a) or overlapping(second.parents, b):
            continue
        odds = (first.odds * first.births * np.where(out, 1, first.ends))[a].prod()
        odds *= (second.odds * np.where(into, 1, second.births) * second.ends)[b].prod()
        odds *= second.edge_odds[used].prod()
        sums, total = sums + odds * np.array(choice), total + odds
    return sums / total


@pytest.mark.parametrize("seed", range(4))
def test_beliefs_are_exact_where_the_graph_has_no_loop(seed):
    """Node 2 of the first frame is the union of 0 and 1; it may divide, or its parts may go on."""
    rng = np.random.default_rng(seed)
    first = random_graph(rng, [2, 2, -1], [])
    second = random_graph(rng, [-1, -1, 4, 4, -1, -1], [(2, 0, 1), (0, 2, -1), (1, 5, -1)])
    propagate([first, second], 5)
    ours = np.concatenate([first.beliefs[:, 0], second.beliefs[:, 0], second.edge_beliefs])
    np.testing.assert_allclose(ours, exact_beliefs(first, second), atol=1e-9)


@settings(max_examples=60)
@given(st.integers(0, 2**32 - 1))
def test_a_decoded_lineage_is_always_consistent(seed):
    rng, parents = np.random.default_rng(seed), [2, 2, 4, 4, -1, 7, 7, -1, -1]
    edges = [(rng.integers(9), rng.integers(9), -1) for _ in range(20)]
    edges += [(rng.integers(9), rng.integers(5), rng.integers(5, 9)) for _ in range(8)]
    first, second = random_graph(rng, parents, []), random_graph(rng, parents, edges)
    propagate([first, second], 3)
    sources = decode(first, np.zeros(0, bool), np.zeros(0)) != UNUSED
    ways = decode(second, sources, first.ends)
    assert not overlapping(first.parents, sources)
    assert not overlapping(second.parents, ways != UNUSED)
    used = np.unique(ways[ways >= 0])
    mothers = second.edges[used, 0]
    assert sources[mothers].all()
    assert len(set(mothers)) == len(mothers)
    for edge in used:
        assert set(np.flatnonzero(ways == edge)) == set(second.edges[edge, 1:]) - {-1}


def test_removal_starts_at_the_high_threshold_and_ends_at_the_low():
    removed, states = np.array([False]), []
    for probability in (0.6, 0.9, 0.6, 0.2, 0.6):
        removed = hysteresis(np.array([probability]), removed, Debris(high=0.8, low=0.4))
        states.append(bool(removed[0]))
    assert states == [False, True, True, False, False]
