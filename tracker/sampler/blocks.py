"""The part of the lineage that a move tears out. It never depends on the present lineage."""

import numpy as np

from livelineage.tracker.arrays import Ints
from livelineage.tracker.device.kernel import compiled
from livelineage.tracker.sampler.problem import Problem

RELINK = 0  # only edges around a node
TOGGLE = 1  # add or remove it
OUTLINE = 2  # split, merge or update it
START = 3  # the same in earlier frames too, which moves a branch's start
END = 4
BRANCH = 5  # both ways, which adds or removes a branch
KINDS = 6
_MOST = 96  # nodes in a block


@compiled
def listed(lists: Ints, node: int) -> Ints:
    """One node's list."""
    return lists[lists[node] : lists[node + 1]]


@compiled
def block(problem: Problem, node: int, kind: int, length: int) -> tuple[Ints, Ints, Ints]:
    """The nodes whose picks may change, whose ways out may, and all whose terms may."""
    loose = [node][:0]
    if kind == TOGGLE:
        loose.append(node)
    elif kind != RELINK:
        loose.extend(listed(problem.trees, problem.roots[node]))
        if kind in (START, BRANCH):
            _follow(problem, problem.arriving, 0, node, length, loose)
        if kind in (END, BRANCH):
            _follow(problem, problem.leaving, 1, node, length, loose)
    picks = _distinct([each for each in loose[:_MOST] if each >= problem.fixed])

    targets, sources = [node], [node]
    targets.extend(picks)
    if kind == RELINK:
        for edge in listed(problem.leaving, node):
            targets.append(problem.edges[edge, 1])
    sources.extend(picks)
    for target in targets:
        for edge in listed(problem.arriving, target):
            sources.append(problem.edges[edge, 0])
    torn = _distinct(sources)
    for source in torn:
        for edge in listed(problem.leaving, source):
            sources.append(problem.edges[edge, 1])
            sources.append(problem.edges[edge, 1 + (problem.edges[edge, 2] >= 0)])
    return picks, torn, _distinct(sources)


@compiled
def _follow(
    problem: Problem, lists: Ints, port: int, node: int, length: int, loose: list[int]
) -> None:
    """Add the trees along the likeliest track, and the next likeliest in each frame."""
    for _ in range(length):
        first = second = -1
        for edge in listed(lists, node):
            if first < 0 or problem.guides[edge] > problem.guides[first]:
                first, second = edge, first
            elif second < 0 or problem.guides[edge] > problem.guides[second]:
                second = edge
        if first < 0:
            return
        node = problem.edges[first, port]
        loose.extend(listed(problem.trees, problem.roots[node]))
        if second >= 0 and problem.roots[problem.edges[second, port]] != problem.roots[node]:
            loose.extend(listed(problem.trees, problem.roots[problem.edges[second, port]]))


@compiled
def _distinct(nodes: list[int]) -> Ints:
    result, count = np.empty(len(nodes), np.int64), 0
    for node in nodes:
        place = count
        while place and result[place - 1] > node:
            place -= 1
        if not place or result[place - 1] != node:
            for i in range(count, place, -1):
                result[i] = result[i - 1]
            result[place], count = node, count + 1
    return result[:count]
