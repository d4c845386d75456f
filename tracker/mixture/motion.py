"""Predict, fit, and fall back on optical flow: how the tissue moved since the last frame."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from livelineage.tracker.arrays import Floats, Ints, quantile
from livelineage.tracker.mixture.consensus import consensus
from livelineage.tracker.mixture.fit import Fit, Gaussians, fit_mixture
from livelineage.tracker.mixture.flow import optical_flow
from livelineage.tracker.neighbours import nearest
from livelineage.tracker.segmentation import moments
from livelineage.tracker.segmentation.view import View
from livelineage.tracker.settings import Settings

_NEIGHBOURS = 14
_SMALL_CORRECTION = 0.35  # radii; a second fit would give the same supervoxels to each Gaussian


@dataclass(frozen=True)
class Prediction:
    """The last frame's nuclei, carried to the new frame. Lengths are in micrometres."""

    places: Floats
    """Where all the last frame's nodes were."""
    nuclei: Ints
    """Which of them are nuclei. The other fields have a row for each of these."""
    moves: Floats
    covariances: Floats
    peaks: Floats
    volumes: Floats


@dataclass(frozen=True)
class Usual:
    """How well the mixture has fitted lately; before the first fit, perfectly."""

    quality: float = 1.0
    deaths: float = 0.0
    """As a share of the nuclei."""
    frames: int = 0

    def after(self, motion: "Motion") -> "Usual":
        """Take in one more fit."""
        rate = max(1 / (self.frames + 1), 0.2)
        return Usual(
            self.quality + rate * (motion.quality - self.quality),
            self.deaths + rate * (motion.death_share - self.deaths),
            self.frames + 1,
        )


@dataclass(frozen=True)
class Motion:
    """A fit to the new frame, and the displacement field that it implies."""

    prior: Gaussians
    fit: Fit
    field: Floats
    """Displacement of the tissue around each place, in micrometres.

    The nucleus at a place has no say, so its own motion can be judged against the field.
    """
    trust: Floats
    """From 0 to 1: whether a Gaussian found something as bright as itself."""
    quality: float
    """Share of the nuclei that were found again, moving like their neighbours."""
    first_deaths: int
    flow_used: bool = False

    @property
    def death_share(self) -> float:
        """Share of the Gaussians that found nothing."""
        return 1 - float(self.fit.alive.mean()) if len(self.trust) else 0.0


def follow(view: View, prediction: Prediction, usual: Usual, settings: Settings) -> Motion:
    """Fit the prediction to a frame's supervoxels, by way of optical flow if that fails."""
    places = view.local(prediction.places)
    starts = places[prediction.nuclei]
    distances, neighbours = nearest(starts, places, _NEIGHBOURS)
    closeness = (distances > 0.9) / (1 + (distances / 5) ** 2)
    attempt = partial(_fit_twice, view, prediction, starts, neighbours, closeness, settings)
    motion = attempt(prediction.moves / view.radii)
    count, limit = len(starts), settings.flow.deaths
    if limit is None:
        limit = int(count * (usual.deaths + 0.06) + np.sqrt(count * usual.deaths) * 3)
    failed = motion.first_deaths > limit or motion.quality < 0.75 * usual.quality
    if not (failed and settings.flow.enabled and count and len(view.supervoxels.peaks)):
        return motion
    flow = optical_flow(
        view.image.device,
        view.image.response,
        view.image.step / view.radii,
        starts,
        prediction.peaks,
        moments.centres(view.supervoxels.sums),
    )
    moved = attempt(flow)
    if moved.quality < 1.1 * motion.quality + 0.03 + 0.3 / count:
        return motion
    return replace(moved, first_deaths=motion.first_deaths, flow_used=True)


def _fit_twice(
    view: View,
    prediction: Prediction,
    starts: Floats,
    neighbours: Ints,
    closeness: Floats,
    settings: Settings,
    guesses: Floats,
) -> Motion:
    """Fit, correct each guess by the neighbours' errors, and fit again if that matters."""
    nuclei, radii, flat = prediction.nuclei, view.radii, view.image.flat
    # A typical nucleus weighs as much as it has voxels.
    scale = 1 / (0.5 * (1 - settings.detection.trim) * view.population.peak)
    sums = view.supervoxels.sums * scale
    weights = prediction.volumes / view.voxel_volume * prediction.peaks / view.population.peak
    covariances = prediction.covariances / np.outer(radii, radii)
    deaths = []
    for _ in range(2):
        prior = Gaussians(weights, starts + guesses, covariances)
        fit = fit_mixture(view.image.device, sums, prior, flat, settings.mixture)
        inside = (view.margins(starts + guesses) > 0).all(axis=1)
        deaths.append(int((inside & ~fit.alive).sum()))
        gain = np.log(fit.posterior.weights / weights + 1e-3)
        # The light may flicker, but in a blank frame all that Gaussians find is noise.
        gain -= quantile(gain[fit.alive], 0.5).clip(-0.8, 2) if fit.alive.sum() > 4 else 0
        trust = fit.alive * np.exp(-2 * gain**2)
        errors = fit.centroids - starts - guesses
        shared = consensus(neighbours, closeness * np.append(trust, 0)[neighbours], errors, 0.4)
        field = np.vstack([guesses, np.zeros(3)])[neighbours[:, 0]] + shared
        guesses, errors = field[nuclei], errors - shared[nuclei]
        if (np.linalg.norm(shared, axis=1) > _SMALL_CORRECTION).sum() <= 0.02 * len(shared):
            break
    agreement = trust * np.exp(-(errors**2).sum(axis=1) / 0.5)
    quality = float(agreement.sum() / max(inside.sum(), 0.5 * len(starts), 1))
    return Motion(prior, fit, field * radii, trust, quality, deaths[0])
