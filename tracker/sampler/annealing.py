"""Local replica exchange: around each doubtful node, replicas cool and the best lineage stays."""

import numpy as np

from livelineage.tracker.arrays import Floats, Ints
from livelineage.tracker.device.kernel import compiled
from livelineage.tracker.sampler.blocks import BRANCH, KINDS, block
from livelineage.tracker.sampler.moves import jump
from livelineage.tracker.sampler.problem import Problem

LADDER = np.array([1.0, 0.5, 0.25])  # each replica's inverse temperature
ROUNDS = 12  # at one site; each makes a move in every replica
_COOLING = np.geomspace(0.5, 3, ROUNDS)
_REACH = 3.0  # mean frames that a move reaches beyond its node


@compiled
def exchange(
    problem: Problem,
    states: Ints,
    scores: Floats,
    order: Ints,
    ladder: Floats,
    node: int,
    rng: np.random.Generator,
) -> Ints:
    """Make a move at a node in each replica, then offer neighbouring temperatures a swap.

    `order` lists the replicas from the coldest. Returns the nodes that may have changed.
    """
    length = 1 + int(-_REACH * np.log(1 - rng.random()))
    picks, torn, touched = block(problem, node, int(KINDS * rng.random()), length)
    for rung, replica in enumerate(order):
        draws = rng.random(2 * len(torn) + 1)
        scores[replica] += jump(problem, states[replica], picks, torn, touched, ladder[rung], draws)
    for rung in range(len(order) - 2, -1, -1):
        cold, warm = order[rung], order[rung + 1]
        if np.log(rng.random()) < (ladder[rung] - ladder[rung + 1]) * (scores[warm] - scores[cold]):
            order[rung], order[rung + 1] = warm, cold
    return touched


@compiled
def anneal(
    problem: Problem, state: Ints, sites: Ints, margin: float, rng: np.random.Generator
) -> None:
    """Change a state around each site in turn, where that gains more than the margin."""
    states = np.empty((len(LADDER), len(state), 2), np.int64)
    for replica in range(len(LADDER)):
        for node in range(len(state)):
            _copy(state, states[replica], node)
    for site in sites:
        around = block(problem, site, BRANCH, 2)[0]
        scores, order, best = np.zeros(len(LADDER)), np.arange(len(LADDER)), margin
        changed = [site]
        for cooling in _COOLING:
            node = around[int(len(around) * rng.random())] if rng.random() < 0.5 else site
            changed.extend(exchange(problem, states, scores, order, cooling * LADDER, node, rng))
            leader = scores.argmax()
            if scores[leader] > best:
                best = scores[leader]
                for node in changed:
                    _copy(states[leader], state, node)
        for replica in range(len(LADDER)):
            for node in changed:
                _copy(state, states[replica], node)


@compiled
def _copy(source: Ints, target: Ints, node: int) -> None:
    target[node, 0], target[node, 1] = source[node, 0], source[node, 1]
