"""Which nodes and edges of each frame's graph the true lineage picks."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from livelineage.tracker.arrays import Flags, Ints
from livelineage.tracker.window.layer import Layer
from livelineage.tracker.window.scoring import Evidence
from livelineage.training.labels import Lineage, Match


@dataclass
class Lesson:
    """One frame's terms of the score, and which of them the true lineage picks."""

    evidence: Evidence
    parents: Ints
    gaps: Ints
    nuclei: Ints
    partners: Ints
    stray: Flags
    picked: Flags
    right: dict[str, Flags]

    @property
    def endless(self) -> Ints:
        """Above 0 for the nodes at which no track can end: stand-ins, without an organism."""
        return self.gaps * (not self.evidence.offsets)


def lesson_of(
    layer: Layer, evidence: Evidence, matched: Match, lineage: Lineage, before: Lesson | None
) -> Lesson:
    """Label the newest layer."""
    regions = layer.nodes.regions
    nuclei, partners = (np.append(a, -1)[regions] for a in (matched.nuclei, matched.partners))
    stray = np.append(matched.stray, False)[regions]
    right = {name: np.zeros(len(edges), bool) for name, edges in evidence.edges.items()}
    if before:
        gap_edges = evidence.edges["gap"]
        stray[gap_edges[:, 1]] = before.stray[gap_edges[:, 0]]
        if evidence.offsets:
            _keep_hosts(lineage, layer, before, nuclei, partners)
        _label_stand_ins(lineage, layer, before, gap_edges, nuclei, partners)
        sources = _true_sources(lineage, before, nuclei)
        for name, edges in evidence.edges.items():
            source, first, second = edges.T
            right[name] = (sources[first] == source) & ((second < 0) | (sources[second] == source))
        _keep_one_way_out(evidence.edges, right, len(before.nuclei))
    nodes = layer.nodes
    return Lesson(evidence, nodes.parents, nodes.gaps, nuclei, partners, stray, nuclei >= 0, right)


def _true_sources(lineage: Lineage, before: Lesson, nuclei: Ints) -> Ints:
    """For each node that is a true nucleus, the node of its parent, or -1."""
    homes = {int(n): node for ids in (before.partners, before.nuclei) for node, n in enumerate(ids)}
    homes[-1] = -1
    parents = np.where(nuclei >= 0, lineage.parents[nuclei], -1)
    return np.array([homes.get(int(parent), -1) for parent in parents], np.int64)


def _keep_hosts(
    lineage: Lineage, layer: Layer, before: Lesson, nuclei: Ints, partners: Ints
) -> None:
    """A region that holds two nuclei stays with the one that it stood for a frame ago."""
    shown = before.nuclei[(before.nuclei >= 0) & (before.gaps == 0)]
    rows = np.flatnonzero((lineage.t == layer.t) & np.isin(lineage.parents, shown))
    emerged = np.flatnonzero((nuclei >= 0) & (partners < 0) & ~np.isin(nuclei, rows))
    for row in np.setdiff1d(rows, np.append(nuclei, partners)):
        misses = np.linalg.norm(
            (layer.nodes.centres[emerged] - lineage.centres[row]) / layer.radii, axis=1
        )
        if len(emerged) and misses.min() < 1:
            nuclei[emerged[misses.argmin()]], emerged = row, np.delete(emerged, misses.argmin())


def _label_stand_ins(
    lineage: Lineage, layer: Layer, before: Lesson, edges: Ints, nuclei: Ints, partners: Ints
) -> None:
    """A stand-in is right if its source's nucleus lives on near it, unseen."""
    rows = np.flatnonzero(lineage.t == layer.t)
    seen = set(nuclei) | set(partners)
    for source, node, _ in edges[before.nuclei[edges[:, 0]] >= 0]:
        mothers = lineage.parents[rows]
        heirs = rows[(mothers == before.nuclei[source]) | (mothers == before.partners[source])]
        if len(heirs) in (1, 2) and seen.isdisjoint(heirs):
            miss = (lineage.centres[heirs].mean(axis=0) - layer.nodes.centres[node]) / layer.radii
            if np.linalg.norm(miss) < 2:
                nuclei[node], partners[node] = heirs[0], heirs[1] if len(heirs) > 1 else -1


def _keep_one_way_out(edges: dict[str, Ints], right: dict[str, Flags], sources: int) -> None:
    """Where the true division was not proposed, the link to one daughter is the best left."""
    taken = np.zeros(sources, bool)
    for name in ("division", "link", "gap"):
        rows = np.flatnonzero(right[name] & ~taken[edges[name][:, 0]])
        source, first = np.unique(edges[name][rows, 0], return_index=True)
        right[name] = np.isin(np.arange(len(right[name])), rows[first])
        taken[source] = True


def drop_idle_stand_ins(lessons: list[Lesson]) -> None:
    """A true stand-in follows a sighting and, unless it may end, leads to another."""
    previous: Lesson | None = None
    for lesson in lessons:
        arrived = np.zeros(len(lesson.picked), bool)
        for name, edges in lesson.evidence.edges.items():
            if previous is not None:
                lesson.right[name] &= previous.picked[edges[:, 0]]
            arrived[edges[lesson.right[name], 1]] = True
        lesson.picked &= arrived | (lesson.gaps == 0)
        previous = lesson
    for lesson, later in reversed(list(pairwise(lessons))):
        left = np.zeros(len(lesson.picked), bool)
        for name, edges in later.evidence.edges.items():
            left[edges[later.right[name], 0]] = True
        lesson.picked &= left | (lesson.endless == 0)
        lesson.right["gap"] &= lesson.picked[lesson.evidence.edges["gap"][:, 1]]
