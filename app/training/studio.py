"""Rendering the training movies, and tracking them on all cores."""

from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

from livelineage.acquisition.simulation import random_movie
from livelineage.classifiers.store import Models
from livelineage.tracker.window.scoring import Evidence
from livelineage.training.episodes import Episode, Recording, play

Subject = Literal["appearance", "score", "review", "background"]


@dataclass(frozen=True)
class Studio:
    """Renders each movie from its seed, once, into a folder."""

    folder: Path
    frames: int = 24

    def recording(self, seed: int) -> Recording:
        """The movie of this seed."""
        path, movie = self.folder / f"{seed}-{self.frames}.npz", random_movie(seed, self.frames)
        if not path.exists():
            images, truth = zip(*movie, strict=True)
            np.savez(path.with_suffix(".part.npz"), images=images, truth=np.concatenate(truth))
            path.with_suffix(".part.npz").replace(path)
        with np.load(path) as arrays:
            condensed = int(np.ceil(0.7 * movie.biology.prophase))
            return Recording(arrays["images"], arrays["truth"], movie.voxel_size, condensed)

    def episodes(
        self, seeds: Iterable[int], models: Models, subject: Subject, misjudged: float = 0.0
    ) -> list[Episode]:
        """Track movies, a share of them at a `misjudged` radius; keep what the subject needs."""
        with ProcessPoolExecutor() as pool:
            return list(pool.map(partial(self._episode, models, subject, misjudged), seeds))

    def _episode(self, models: Models, subject: Subject, misjudged: float, seed: int) -> Episode:
        threadpool_limits(1)
        recording, rng = self.recording(seed), np.random.default_rng(seed)
        if subject == "appearance":  # looks change slowly, so half a movie will do
            recording = replace(recording, images=recording.images[: self.frames // 2])
        radius = None
        if rng.random() < misjudged:
            radius = float(
                np.median(recording.truth["radius"])
                * rng.lognormal(0.1, rng.choice([0.25, 0.25, 0.7]))
            )
        if subject in ("score", "review") and rng.random() < 0.4:
            models = _unsettled(models, rng)
        episode = play(recording, models, radius)
        episode.examples = {subject: episode.examples.get(subject, [])}
        episode.lessons = episode.lessons if subject == "score" else []
        for lesson in episode.lessons:
            halved = {
                n: f.astype(np.float16, order="C") for n, f in lesson.evidence.features.items()
            }
            lesson.evidence = Evidence(halved, lesson.evidence.edges)
        return episode


def _unsettled(models: Models, rng: np.random.Generator) -> Models:
    """Disturb the appearance model as unfamiliar images do, for later models to allow for."""
    first, *rest = models.appearance.weights
    noise = rng.normal(0, rng.uniform(0.05, 0.25) * first.std(), first.shape).astype(np.float32)
    return replace(models, appearance=replace(models.appearance, weights=(first + noise, *rest)))
