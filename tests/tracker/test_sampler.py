from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livelineage.tracker.sampler.annealing import LADDER, anneal, exchange
from livelineage.tracker.sampler.problem import problem_of
from livelineage.tracker.window.decoding import BORN, UNUSED
from livelineage.tracker.window.graph import Graph, propagate

# Two final nuclei; then a region, its halves and a neighbour; then two regions.
PARENTS = [[-1, -1], [2, 2, -1, -1], [-1, -1]]
EDGES = [
    [],
    [(0, 2, -1), (0, 0, -1), (0, 0, 1), (1, 1, -1), (1, 3, -1)],
    [(2, 0, 1), (2, 0, -1), (0, 0, -1), (1, 1, -1), (3, 1, -1)],
]
FRAMES = [0, 0, 1, 1, 1, 1, 2, 2]
CROWDED = [(2, 3), (6, 7)]


def toy(seed):
    rng = np.random.default_rng(seed)
    graphs = [
        Graph.of(
            np.array(parents),
            *rng.lognormal((0, -1, -1), 0.6, (len(parents), 3)).T.copy(),
            np.array(edges, np.int64).reshape(-1, 3),
            rng.lognormal(0.5, 0.8, len(edges)),
        )
        for parents, edges in zip(PARENTS, EDGES, strict=True)
    ]
    propagate(graphs, 3)
    timing = rng.normal(0, 1, (6, 3, 2))
    return problem_of(graphs, np.array(CROWDED), np.array([0.7, 0.4]), np.array([4, 5]), timing)


def lineages(problem):
    """Every lineage, as a state, with its score worked out from scratch."""
    edges, found = problem.edges, {}
    for picks in product((False, True), repeat=6):
        picked = np.array([True, True, *picks])
        if picked[4] and picked[2:4].any():
            continue
        options = [[-1, *np.flatnonzero((edges[:, 0] == n) & picked[n])] for n in range(8)]
        for outs in product(*options):
            targets = [(t, e) for e in outs if e >= 0 for t in edges[e, 1:] if t >= 0]
            if len(dict(targets)) < len(targets) or not all(picked[t] for t, _ in targets):
                continue
            ways = [dict(targets).get(n, BORN if picked[n] else UNUSED) for n in range(8)]
            score = -0.7 * picked[2] * picked[3] - 0.4 * picked[6] * picked[7]
            cohorts = {0: 4, 1: 5}
            for n in np.flatnonzero(picked):
                way, out = ways[n], outs[n]
                if way >= 0:
                    cohorts[n] = 1 + FRAMES[n] if edges[way, 2] >= 0 else cohorts[edges[way, 0]]
                cohort = cohorts.setdefault(n, 0)
                score += problem.scores[n, 0] + problem.scores[n, 1] * (way == BORN)
                score += problem.edge_scores[out] if out >= 0 else problem.scores[n, 2]
                if out < 0 or edges[out, 2] >= 0:
                    score += problem.timing[cohort, FRAMES[n], int(out < 0)]
            found[np.column_stack([ways, outs]).astype(np.int64).tobytes()] = score
    return found


def empty():
    return np.array([[BORN, -1]] * 2 + [[UNUSED, -1]] * 6)


@pytest.mark.parametrize(("seed", "ladder"), [(0, LADDER), (1, LADDER[:1].copy())])
def test_the_frequencies_of_lineages_match_the_exact_posterior(seed, ladder):
    problem, rng = toy(seed), np.random.default_rng(seed)
    exact = lineages(problem)
    states, order = np.stack([empty()] * len(ladder)), np.arange(len(ladder))
    scores, visits = np.full(len(ladder), exact[empty().tobytes()]), Counter()
    for node in rng.integers(8, size=60_000):
        exchange(problem, states, scores, order, ladder, node, rng)
        visits[states[order[0]].tobytes()] += 1
    assert len(exact) > 200
    assert visits.keys() <= exact.keys()
    np.testing.assert_allclose(scores, [exact[state.tobytes()] for state in states], atol=1e-6)
    posterior = np.exp(list(exact.values()))
    frequencies = np.array([visits[state] for state in exact]) / visits.total()
    assert np.abs(frequencies - posterior / posterior.sum()).sum() / 2 < 0.04


@settings(max_examples=10)
@given(st.integers(0, 2**32 - 1))
def test_annealing_finds_nearly_the_best_lineage_and_repeats_itself(seed):
    problem, states = toy(seed), [empty(), empty()]
    for state in states:
        anneal(problem, state, np.tile(np.arange(2, 8), 8), 1.0, np.random.default_rng(seed))
    exact = lineages(problem)
    assert exact[states[0].tobytes()] > max(exact.values()) - 1.5
    np.testing.assert_array_equal(*states)
