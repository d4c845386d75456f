"""One reversible jump: tear a block out of the lineage, grow it again, and accept or undo.

Regrowth goes through the block in a fixed order, so each outcome has one path and a known
probability. Replaying the old lineage through it gives the probability of the reverse move.
"""

import numpy as np

from livelineage.tracker.arrays import Floats, Ints
from livelineage.tracker.device.kernel import compiled
from livelineage.tracker.sampler.blocks import listed
from livelineage.tracker.sampler.problem import BIRTH, END, PICK, Problem
from livelineage.tracker.window.decoding import BORN, UNUSED

WAY, OUT = range(2)  # columns of a state: the edge in, `BORN` or `UNUSED`; the edge out, or -1
_LOOSE = -3  # the way of a node that regrowth may pick


@compiled
def jump(
    problem: Problem,
    state: Ints,
    picks: Ints,
    torn: Ints,
    touched: Ints,
    coldness: float,
    draws: Floats,
) -> float:
    """Try one move, and return the gain in score. It uses up to `2 * len(torn) + 1` draws."""
    saved, outs = state[touched], state[torn]
    before = local_score(problem, state, touched)
    back = _regrow(problem, state, picks, torn, outs, draws)
    forth = _regrow(problem, state, picks, torn, outs[:0], draws)
    gain = local_score(problem, state, touched) - before
    if np.log(draws[-1]) < coldness * gain + back - forth:
        return gain
    for i, node in enumerate(touched):
        state[node, WAY], state[node, OUT] = saved[i, WAY], saved[i, OUT]
    return 0.0


@compiled
def _regrow(
    problem: Problem, state: Ints, picks: Ints, torn: Ints, wanted: Ints, draws: Floats
) -> float:
    """Grow the `wanted` states of the torn nodes, or else new ones; return the log-probability."""
    for node in torn:
        _attach(problem, state, state[node, OUT], BORN)
        state[node, OUT] = -1
    for node in picks:
        state[node, WAY] = _LOOSE
    total = 0.0
    for i, node in enumerate(torn):
        if state[node, WAY] == _LOOSE:
            chance = problem.hunches[node, 0] * _open(problem, state, node)
            born = wanted[i, WAY] == BORN if len(wanted) else draws[2 * i] < chance
            state[node, WAY] = BORN if born else UNUSED
            total += np.log(chance if born else 1 - chance)
        if state[node, WAY] == UNUSED:
            continue
        # One pass draws among the open edges and ending, each in proportion to its weight.
        chosen, draw = -1, draws[2 * i + 1]
        weight = weights = problem.hunches[node, 1]
        for edge in listed(problem.leaving, node):
            first, second = problem.edges[edge, 1], problem.edges[edge, 2]
            if _open(problem, state, first) and (second < 0 or _open(problem, state, second)):
                weights += problem.guides[edge]
                share = problem.guides[edge] / weights
                if wanted[i, OUT] == edge if len(wanted) else draw < share:
                    chosen, weight = edge, problem.guides[edge]
                draw = draw / share if draw < share else (draw - share) / (1 - share)
        state[node, OUT] = chosen
        _attach(problem, state, chosen, chosen)
        total += np.log(weight / weights)
    return total


@compiled
def _attach(problem: Problem, state: Ints, edge: int, way: int) -> None:
    if edge >= 0:
        state[problem.edges[edge, 1], WAY] = way
        if problem.edges[edge, 2] >= 0:
            state[problem.edges[edge, 2], WAY] = way


@compiled
def _open(problem: Problem, state: Ints, node: int) -> bool:
    """Whether a node is picked and has no parent, or may be picked."""
    if state[node, WAY] != _LOOSE:
        return bool(state[node, WAY] == BORN)
    for entry in range(problem.rivals[node], problem.rivals[node + 1]):
        if problem.penalties[entry] == np.inf and state[problem.rivals[entry], WAY] >= BORN:
            return False
    return True


@compiled
def local_score(problem: Problem, state: Ints, nodes: Ints) -> float:
    """The sum of all terms in which these sorted nodes take part."""
    total = 0.0
    for node in nodes:
        way, out = state[node, WAY], state[node, OUT]
        if way == UNUSED:
            continue
        total += problem.scores[node, PICK] + problem.scores[node, BIRTH] * (way == BORN)
        total += problem.edge_scores[out] if out >= 0 else problem.scores[node, END]
        for entry in range(problem.rivals[node], problem.rivals[node + 1]):
            rival = problem.rivals[entry]
            if state[rival, WAY] != UNUSED:
                total -= problem.penalties[entry] * (0.5 if _among(nodes, rival) else 1)
        total += _event_score(problem, state, nodes, node)
    return total


@compiled
def _event_score(problem: Problem, state: Ints, nodes: Ints, node: int) -> float:
    """The timing of the end of a node's branch, unless a later one of `nodes` counts it."""
    last = node
    while state[last, OUT] >= 0 and problem.edges[state[last, OUT], 2] < 0:
        last = problem.edges[state[last, OUT], 1]
        if _among(nodes, last):
            return 0.0
    while state[node, WAY] >= 0 and problem.edges[state[node, WAY], 2] < 0:
        node = problem.edges[state[node, WAY], 0]
    cohort = (1 + problem.frames[node]) * (state[node, WAY] >= 0)
    if node < problem.fixed:
        cohort = problem.cohorts[node]
    return float(problem.timing[cohort, problem.frames[last], int(state[last, OUT] < 0)])


@compiled
def _among(nodes: Ints, node: int) -> bool:
    place = np.searchsorted(nodes, node)
    return bool(place < len(nodes) and nodes[place] == node)
