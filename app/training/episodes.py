"""Running the tracker on a simulated movie, and keeping what it saw with the right answers."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from livelineage.classifiers.network import Table
from livelineage.classifiers.preset import Preset
from livelineage.classifiers.store import Models
from livelineage.tracker.arrays import Flags, Floats, Ints, table
from livelineage.tracker.device.cpu import Cpu
from livelineage.tracker.intake import Geometry
from livelineage.tracker.mixture.motion import Motion
from livelineage.tracker.neighbours import nearest
from livelineage.tracker.results import FinalFrame
from livelineage.tracker.segmentation.candidates import Candidates
from livelineage.tracker.segmentation.view import View
from livelineage.tracker.settings import Debris, Detection, Settings, Window
from livelineage.tracker.tracker import Tracker
from livelineage.tracker.window.background import track_features
from livelineage.tracker.window.layer import Layer
from livelineage.tracker.window.review import SOON, review_features
from livelineage.tracker.window.scoring import Evidence
from livelineage.training.labels import LONGEST_WAIT, Lineage, match
from livelineage.training.lessons import Lesson, drop_idle_stand_ins, lesson_of


@dataclass(frozen=True)
class Recording:
    """A rendered movie."""

    images: NDArray[np.uint16]
    truth: NDArray[np.void]
    voxel_size: tuple[float, ...]
    condensed: int = 0
    """Frames before a division in which the chromatin is plainly condensed, if that is known."""


@dataclass
class Episode:
    """What one movie teaches. `examples` pairs features with labels, by the model's name."""

    lessons: list[Lesson] = field(default_factory=list)
    examples: dict[str, list[tuple[Table, Table]]] = field(default_factory=dict)
    nuclei: int = 0
    """How many the tracker reported."""


def examples(episodes: list[Episode], name: str) -> tuple[Table, Table, Table]:
    """Features, labels and weights. A movie's total weight grows as the root of its size."""
    movies = [episode.examples[name] for episode in episodes]
    sizes = np.array([sum(len(features) for features, _ in movie) for movie in movies])
    features, labels = (
        np.concatenate([pair[i] for movie in movies for pair in movie]) for i in (0, 1)
    )
    return features, labels, np.repeat(1 / np.sqrt(sizes + 1000, dtype=np.float32), sizes)


def play(
    recording: Recording, models: Models, radius: float | None = None, preset: Preset | None = None
) -> Episode:
    """Track a movie, optionally at a set nuclear radius or with a preset."""
    settings = Settings(
        debris=Debris(enabled=False), detection=Detection(radius_um=radius), window=Window(moves=0)
    )
    pupil = _Pupil(recording, settings, models, preset)
    for image in recording.images:
        pupil.step(image)
        pupil.note_review(pupil.layers[-2:], share=0.8)
    pupil.finish()
    drop_idle_stand_ins(pupil.episode.lessons)
    return pupil.episode


class _Pupil(Tracker):
    def __init__(
        self, recording: Recording, settings: Settings, models: Models, preset: Preset | None
    ) -> None:
        device = Cpu(threads=1)
        super().__init__(
            recording.voxel_size, settings=settings, device=device, models=models, preset=preset
        )
        self._soon = min(max(recording.condensed, SOON), LONGEST_WAIT)
        self.episode, self.layers = Episode(), self._memory.layers
        self._lineage, self._rng = Lineage.of(recording.truth), np.random.default_rng(0)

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
        before = lessons[-1] if lessons else None
        lessons.append(lesson_of(layer, evidence, matched, lineage, before))
        return evidence

    def _commit(self, geometry: Geometry) -> FinalFrame:
        layer = self.layers[1]
        rows, lesson = np.flatnonzero(layer.picked), self.episode.lessons[layer.t]
        self.episode.nuclei += len(rows)
        if len(rows):
            # Slivers of nuclei are neither debris nor examples of a nucleus.
            sliver = layer.nodes.traits[:, 3] < -1.5
            clear = (lesson.stray | (lesson.nuclei >= 0) | ~sliver)[rows]
            features = track_features(self.layers[1:], rows)[clear]
            self._note("background", features, lesson.stray[rows[clear], None])
        self.note_review(self.layers, share=1)
        return super()._commit(geometry)

    def note_review(self, layers: list[Layer], share: float) -> None:
        """Judge the decoded nuclei of `layers[1]` by the true nuclei nearest them."""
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
        soon = lineage.waits[own] <= self._soon
        labels = table(
            known & (linked | alone),
            np.where(divided, known & linked & (lineage.ages[own] <= 1), np.nan),
            np.where(layer.t + self._soon <= lineage.t[-1], known & soon, np.nan),
        )
        self._note("review", review_features(before, layers[1:], rows), labels)

    def _identify(self, layer: Layer) -> Ints:
        """For each picked node the true nucleus that it lies in and is nearest to, or -1."""
        lineage, result = self._lineage, np.full(len(layer.nodes), -1)
        rows, nodes = np.flatnonzero(lineage.t == layer.t), np.flatnonzero(layer.picked)
        if len(rows) and len(nodes):
            stretch = np.array([min(layer.radii[1] / layer.radii[0], 1), 1, 1])
            distances, near = nearest(
                lineage.centres[rows] * stretch, layer.nodes.centres[nodes] * stretch, 1
            )
            near = rows[near[:, 0]]
            allowed = lineage.radii[near] * np.where(
                layer.nodes.margins[nodes].min(axis=1) < 0.9, 1.4, 1
            )
            order = np.argsort(distances[:, 0], kind="stable")
            first = order[np.unique(near[order], return_index=True)[1]]
            first = first[distances[first, 0] < allowed[first]]
            result[nodes[first]] = near[first]
        return result
