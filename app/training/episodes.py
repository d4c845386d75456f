"""Running the tracker on a simulated movie, and keeping what it saw with the right answers."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livelineage.classifiers.network import Table
from livelineage.classifiers.store import Models
from livelineage.tracker.arrays import Flags, Floats, Ints, table
from livelineage.tracker.device.cpu import Cpu
from livelineage.tracker.intake import Geometry
from livelineage.tracker.mixture.motion import Motion
from livelineage.tracker.neighbours import nearest
from livelineage.tracker.results import FinalFrame
from livelineage.tracker.segmentation.candidates import Candidates
from livelineage.tracker.segmentation.view import View
from livelineage.tracker.settings import Debris, Detection, Settings
from livelineage.tracker.tracker import Tracker
from livelineage.tracker.window.background import track_features
from livelineage.tracker.window.layer import Layer
from livelineage.tracker.window.review import SOON, review_features
from livelineage.tracker.window.scoring import Evidence
from livelineage.training.labels import Lineage, match


@dataclass(frozen=True)
class Recording:
    """A rendered movie."""

    images: NDArray[np.uint16]
    truth: NDArray[np.void]
    voxel_size: tuple[float, ...]


@dataclass
class Lesson:
    """One frame's terms of the score, and which of them the true lineage picks."""

    evidence: Evidence
    parents: Ints
    gaps: Ints
    nuclei: Ints
    partners: Ints
    picked: Flags
    right: dict[str, Flags]


@dataclass
class Episode:
    """What one movie teaches. `examples` pairs features with labels, by the model's name."""

    lessons: list[Lesson] = field(default_factory=list)
    examples: dict[str, list[tuple[Table, Table]]] = field(default_factory=dict)


def play(recording: Recording, models: Models, radius: float | None = None) -> Episode:
    """Track a movie, optionally at a set nuclear radius."""
    settings = Settings(debris=Debris(enabled=False), detection=Detection(radius_um=radius))
    pupil = _Pupil(Lineage.of(recording.truth), recording.voxel_size, settings, models)
    for image in recording.images:
        pupil.step(image)
        pupil.note_review(pupil.layers[-2:], share=0.3)
    pupil.finish()
    _drop_idle_stand_ins(pupil.episode.lessons)
    return pupil.episode


class _Pupil(Tracker):
    def __init__(
        self, lineage: Lineage, voxel_size: tuple[float, ...], settings: Settings, models: Models
    ) -> None:
        super().__init__(voxel_size, settings=settings, device=Cpu(threads=1), models=models)
        self.episode, self.layers = Episode(), self._memory.layers
        self._lineage, self._rng = lineage, np.random.default_rng(0)
        self._stray: dict[int, Flags] = {}

    def _note(self, name: str, features: Floats, labels: Floats | Flags) -> None:
        pair = np.array(features, np.float32, order="C"), np.asarray(labels, np.float32)
        self.episode.examples.setdefault(name, []).append(pair)

    def _add_layer(
        self, view: View, found: Candidates, motion: Motion, pace: float, offset: Floats
    ) -> Evidence:
        evidence = super()._add_layer(view, found, motion, pace, offset)
        layer, lineage, lessons = self.layers[-1], self._lineage, self.episode.lessons
        matched = match(view, found, lineage, layer.t)
        self._note("appearance", found.features, matched.looks)
        regions = layer.nodes.regions
        nuclei, partners = (np.append(a, -1)[regions] for a in (matched.nuclei, matched.partners))
        stray = np.append(matched.stray, False)[regions]
        right = {name: np.zeros(len(edges), bool) for name, edges in evidence.edges.items()}
        if lessons:
            gap_edges = evidence.edges["gap"]
            stray[gap_edges[:, 1]] = self._stray[layer.t - 1][gap_edges[:, 0]]
            _label_stand_ins(lineage, layer, lessons[-1], gap_edges, nuclei, partners)
            sources = _true_sources(lineage, lessons[-1], nuclei)
            family = np.bincount(sources + 1, minlength=len(lessons[-1].nuclei) + 1)[1:]
            for name, edges in evidence.edges.items():
                source, first, second = edges.T
                right[name] = (sources[first] == source) & ((second < 0) | (sources[second] == source))
                if name != "division":
                    # If the true division was not proposed, the link to one daughter is the best left.
                    right[name] &= family[source] <= 2
            _keep_one_way_out(evidence.edges, right, len(family))
        self._stray[layer.t] = stray
        gaps = layer.nodes.gaps
        lessons.append(Lesson(evidence, layer.nodes.parents, gaps, nuclei, partners, nuclei >= 0, right))
        return evidence

    def _commit(self, geometry: Geometry) -> FinalFrame:
        layer = self.layers[1]
        rows = np.flatnonzero(layer.picked)
        if len(rows):
            self._note("background", track_features(self.layers[1:], rows), self._stray[layer.t][rows, None])
        self.note_review(self.layers, share=1)
        return super()._commit(geometry)

    def note_review(self, layers: list[Layer], share: float) -> None:
        """Judge the decoded nuclei of `layers[1]` as a user would: by the true nuclei nearest them."""
        lineage, (before, layer) = self._lineage, layers[:2]
        rows = np.flatnonzero(layer.picked & (self._rng.random(len(layer.nodes)) < share))
        if not len(rows):
            return
        own = self._identify(layer)[rows]
        source = layer.sources[rows]
        parent = np.append(self._identify(before), -1)[source]
        true_parent, known = lineage.parents[own], own >= 0
        sister_stood_in = (lineage.sisters[true_parent] == parent) & (lineage.ages[own] <= 1)
        linked = (parent >= 0) & ((parent == true_parent) | sister_stood_in)
        alone = (source < 0) & ~np.isin(true_parent, np.setdiff1d(self._identify(before), -1))
        divided = np.append(layer.graph.edges[:, 2] >= 0, False)[np.maximum(layer.ways[rows], -1)]
        soon = lineage.waits[own] <= SOON
        labels = table(
            known & (linked | alone),
            np.where(divided, known & linked & (lineage.ages[own] <= 1), np.nan),
            np.where(layer.t + SOON <= lineage.t[-1], known & soon, np.nan),
        )
        self._note("review", review_features(before, layers[1:], rows), labels)

    def _identify(self, layer: Layer) -> Ints:
        """For each picked node the true nucleus that it lies in and is nearest to, or -1."""
        lineage, result = self._lineage, np.full(len(layer.nodes), -1)
        rows, nodes = np.flatnonzero(lineage.t == layer.t), np.flatnonzero(layer.picked)
        if len(rows) and len(nodes):
            stretch = np.array([min(layer.radii[1] / layer.radii[0], 1), 1, 1])
            distances, near = nearest(lineage.centres[rows] * stretch, layer.nodes.centres[nodes] * stretch, 1)
            near = rows[near[:, 0]]
            allowed = lineage.radii[near] * np.where(layer.nodes.margins[nodes].min(axis=1) < 0.9, 1.4, 1)
            order = np.argsort(distances[:, 0], kind="stable")
            first = order[np.unique(near[order], return_index=True)[1]]
            first = first[distances[first, 0] < allowed[first]]
            result[nodes[first]] = near[first]
        return result


def _true_sources(lineage: Lineage, before: Lesson, nuclei: Ints) -> Ints:
    """For each node that is a true nucleus, the node of its parent, or -1."""
    homes = {int(n): node for ids in (before.partners, before.nuclei) for node, n in enumerate(ids)}
    homes[-1] = -1
    parents = np.where(nuclei >= 0, lineage.parents[nuclei], -1)
    return np.array([homes.get(int(parent), -1) for parent in parents], np.int64)


def _label_stand_ins(
    lineage: Lineage, layer: Layer, before: Lesson, edges: Ints, nuclei: Ints, partners: Ints
) -> None:
    """A stand-in is right if its source's nucleus lives on near it and no candidate is that nucleus."""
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
    taken = np.zeros(sources, bool)
    for name in ("division", "link", "gap"):
        rows = np.flatnonzero(right[name] & ~taken[edges[name][:, 0]])
        source, first = np.unique(edges[name][rows, 0], return_index=True)
        right[name] = np.isin(np.arange(len(right[name])), rows[first])
        taken[source] = True


def _drop_idle_stand_ins(lessons: list[Lesson]) -> None:
    """A stand-in belongs to the true lineage only between two sightings."""
    previous: Any = None
    for lesson in lessons:
        arrived = np.zeros(len(lesson.picked), bool)
        for name, edges in lesson.evidence.edges.items():
            if previous is not None:
                lesson.right[name] &= previous.picked[edges[:, 0]]
            arrived[edges[lesson.right[name], 1]] = True
        lesson.picked &= arrived | (lesson.gaps == 0)
        previous = lesson
    for lesson, later in reversed(list(zip(lessons, lessons[1:], strict=False))):
        left = np.zeros(len(lesson.picked), bool)
        for name, edges in later.evidence.edges.items():
            left[edges[later.right[name], 0]] = True
        lesson.picked &= left | (lesson.gaps == 0)
        lesson.right["gap"] &= lesson.picked[lesson.evidence.edges["gap"][:, 1]]
