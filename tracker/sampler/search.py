"""Spending a budget of moves on the window's decoded lineage."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from livelineage.classifiers.priors import DEATH, DIVISION, Priors
from livelineage.tracker.arrays import Floats, Ints
from livelineage.tracker.organism.clock import Clock
from livelineage.tracker.organism.pedigree import BIRTH, DATED
from livelineage.tracker.sampler.annealing import LADDER, ROUNDS, anneal
from livelineage.tracker.sampler.moves import OUT, WAY
from livelineage.tracker.sampler.problem import Problem, problem_of
from livelineage.tracker.window.decoding import BORN, UNUSED
from livelineage.tracker.window.graph import Graph
from livelineage.tracker.window.layer import Layer

_SURE = 0.02  # doubt below which a node gets no moves
_MARGIN = 3.0  # gain for which the decoded lineage, which averages over outlines, is given up


def search(layers: Sequence[Layer], moves: int, priors: Priors | None, clock: Clock) -> None:
    """Change the layers' `ways` where a better lineage is found. The frame number is the seed."""
    if not moves:
        return
    doubts = np.concatenate([np.zeros(len(layers[0].nodes)), *map(_doubts, layers[1:])])
    count = min(-(-moves // (ROUNDS * len(LADDER))), 2 * int(np.count_nonzero(doubts)))
    rng = np.random.default_rng([layers[0].t + 1, len(layers)])
    problem = _problem(layers, priors, clock)
    firsts = np.cumsum([0, *(len(layer.graph.edges) for layer in layers[1:])])
    state = np.full((len(doubts), 2), -1)
    state[:, WAY] = np.concatenate(
        [
            np.where(layers[0].picked, BORN, UNUSED),
            *(x.ways + first * (x.ways >= 0) for x, first in zip(layers[1:], firsts, strict=False)),
        ]
    )
    used = state[state[:, WAY] >= 0, WAY]
    state[problem.edges[used, 0], OUT] = used
    sites = np.searchsorted(np.cumsum(doubts), doubts.sum() * (1 - rng.random(count)) * (1 - 1e-9))
    anneal(problem, state, sites, _MARGIN, rng)
    for frame, (layer, first) in enumerate(zip(layers[1:], firsts, strict=False), 1):
        ways = state[problem.frames == frame, WAY]
        layer.ways = ways - first * (ways >= 0)


def _doubts(layer: Layer) -> Floats:
    """How far each node's decoded way in is from certain."""
    graph, ways = layer.graph, layer.ways
    chosen = np.append(graph.edge_beliefs, 0)[np.maximum(ways, -1)]
    doubts = np.select(
        [ways == UNUSED, ways == BORN], [graph.beliefs[:, 0], 1 - graph.beliefs[:, 1]], 1 - chosen
    )
    return np.where(doubts > _SURE, doubts, 0)


def _problem(layers: Sequence[Layer], priors: Priors | None, clock: Clock) -> Problem:
    cohorts = np.zeros(len(layers[0].nodes), np.int64)
    pairs: list[Ints] = [np.zeros((0, 2), np.int64)]
    penalties: list[Floats] = [np.zeros(0)]
    times, first = np.zeros(len(layers)), 0
    births = times[:0]
    for frame, layer in enumerate(layers):
        if prior := layer.prior:
            times[frame] = prior.elapsed
            if frame:
                pairs.append(prior.pairs + first)
                penalties.append(prior.penalties)
            else:
                births, cohorts = np.unique(prior.pedigree[:, BIRTH], return_inverse=True)
                cohorts = (1 + len(layers) + cohorts) * (prior.pedigree[:, DATED] > 0.5)
        first += len(layer.nodes)
    timing = np.zeros((1 + len(layers) + len(births), len(layers), 2))
    if priors:
        born = clock.stage_at(np.concatenate([times, births]))
        for frame, stage in enumerate(clock.stage_at(times[1:])):
            timing[1:, frame] = priors.timeliness(born, stage, clock.doubt)
    graphs = [_plain(*pair) for pair in zip([None, *layers], layers, strict=False)]
    return problem_of(graphs, np.concatenate(pairs), np.concatenate(penalties), cohorts, timing)


def _plain(before: Layer | None, layer: Layer) -> Graph:
    """A layer's graph without the averages of the terms that the sampler takes exactly."""
    graph, prior = layer.graph, layer.prior
    if prior:
        odds, ends = (
            graph.odds * np.exp(prior.crowding),
            graph.ends / np.exp(prior.timing[:, DEATH]),
        )
        graph = replace(graph, odds=odds, ends=ends)
    if before and before.prior:
        timing = before.prior.timing[graph.edges[:, 0], DIVISION] * (graph.edges[:, 2] >= 0)
        graph = replace(graph, edge_odds=graph.edge_odds / np.exp(timing))
    return graph
