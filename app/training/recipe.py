"""The order in which the models are trained.

What a model sees depends on the decisions made before it. So examples always come from
tracking with the latest models, and the models are trained in turns.
"""

import logging
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from livelineage.classifiers.learning import fit_logistic, untrained
from livelineage.classifiers.network import Network, Table
from livelineage.classifiers.rusboost import fit_rusboost
from livelineage.classifiers.store import Models
from livelineage.tracker.segmentation.candidates import DEBRIS, NUCLEUS
from livelineage.tracker.window.scoring import TERMS
from livelineage.training.episodes import Episode, examples
from livelineage.training.score import fit_score
from livelineage.training.starter import starter_models
from livelineage.training.studio import Studio

_log = logging.getLogger(__name__)
_TRACKS_PER_MOVIE = 700
_WIDTHS = {
    "appearance": (96, 64, 5),
    "node": (32, 32, 4),
    "link": (48, 32, 1),
    "division": (64, 32, 1),
    "end": (32, 16, 1),
    "gap": (32, 16, 2),
    "review": (48, 32, 3),
}


def train(studio: Studio, seeds: range, rng: np.random.Generator) -> Models:
    """Train all models on the movies of these seeds."""
    few, some, half = (seeds[: max(len(seeds) // share, 8)] for share in (16, 5, 2))
    models = starter_models()
    models = learn_appearance(studio.episodes(few, models, "appearance", 1), models, rng)
    models = learn_score(studio.episodes(few, models, "score"), models, 8, rng)
    models = learn_appearance(studio.episodes(seeds, models, "appearance", 0.25), models, rng)
    models = learn_score(studio.episodes(some, models, "score"), models, 8, rng)
    models = learn_score(studio.episodes(seeds, models, "score", 0.05), models, 14, rng)
    models = learn_background(studio.episodes(seeds, credulous(models), "background"), models, rng)
    episodes = studio.episodes(seeds[-len(half) :], models, "review")
    return replace(models, review=_classifier(episodes, "review", rng))


def credulous(models: Models) -> Models:
    """Models that are easily fooled, so that debris gets tracks as it does in unfamiliar images."""
    *hidden, last = models.link.biases
    link = replace(models.link, biases=(*hidden, last + np.float32(1.5)))
    return replace(models, appearance=cast("Network", _Undiscerning(models.appearance)), link=link)


@dataclass(frozen=True)
class _Undiscerning:
    appearance: Network

    def __call__(self, features: Table) -> Table:
        looks = self.appearance(features)
        plausible = (looks[:, DEBRIS] > -3) & (looks[:, NUCLEUS] > -3.5)
        looks[plausible, NUCLEUS] += 5
        looks[plausible, DEBRIS] -= 5
        return looks


def learn_appearance(episodes: list[Episode], models: Models, rng: np.random.Generator) -> Models:
    """Replace the appearance model."""
    return replace(models, appearance=_classifier(episodes, "appearance", rng))


def learn_score(
    episodes: list[Episode], models: Models, epochs: int, rng: np.random.Generator
) -> Models:
    """Refine the terms of the score, or replace the starter rules with them."""
    _log.info("Fitting the score to %d movies", len(episodes))
    movies = [episode.lessons for episode in episodes]
    networks: dict[str, Any] = {name: getattr(models, name) for name in TERMS}
    for name, network in networks.items():
        if not isinstance(network, Network):
            sample = np.concatenate(
                [lesson.evidence.features[name] for m in movies for lesson in m[1::3]]
            )
            networks[name] = untrained(sample.astype(np.float32), _WIDTHS[name], rng)
            networks[name].biases[-1][:] = network.intercepts
    fit_score(networks, movies, epochs, rng)
    return replace(models, **networks)


def learn_background(episodes: list[Episode], models: Models, rng: np.random.Generator) -> Models:
    """Replace the background classifier."""
    features, labels, _ = examples(episodes, "background")
    sizes = np.array([sum(len(pair[0]) for pair in e.examples["background"]) for e in episodes])
    # No movie may dominate. Whole movies are held out, since a track's frames resemble each other.
    kept = rng.random(len(labels)) * np.repeat(sizes, sizes) < _TRACKS_PER_MOVIE
    features, labels = features[kept], labels[kept]
    held_out = np.repeat(np.arange(len(sizes)) % 5 == 0, sizes)[kept]
    _log.info("Boosting on %d tracks, %d of them debris", len(labels), labels.sum())
    background = fit_rusboost(features, labels[:, 0] > 0, held_out, int(rng.integers(2**31)))
    return replace(models, background=background)


def _classifier(episodes: list[Episode], name: str, rng: np.random.Generator) -> Network:
    features, labels, weights = examples(episodes, name)
    _log.info("Fitting the %s model to %d examples", name, len(features))
    network = untrained(features[:: len(features) // 100_000 + 1], _WIDTHS[name], rng)
    fit_logistic(network, features, labels, weights, 150 * len(episodes), rng)
    return network
