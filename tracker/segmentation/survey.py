"""Finding the size of the nuclei in a frame, with nothing known before."""

from dataclasses import dataclass, replace

import numpy as np

from livelineage.classifiers.network import Network
from livelineage.tracker.arrays import Floats, sigmoid, weighted_median
from livelineage.tracker.device.base import Device
from livelineage.tracker.segmentation import moments
from livelineage.tracker.segmentation.blobs import blob_spectrum
from livelineage.tracker.segmentation.candidates import NUCLEUS, find_candidates, wholeness
from livelineage.tracker.segmentation.filtering import band_pass
from livelineage.tracker.segmentation.population import Population
from livelineage.tracker.segmentation.resampling import Frame
from livelineage.tracker.segmentation.view import Field, segment
from livelineage.tracker.settings import Detection

_BLOB_TO_RADIUS = 0.75
_PATCH = 12  # radii to each side of the place where a size is tried
_ROUNDS = 3
_DECISIVE = 0.8  # merit after which no other size is tried


@dataclass(frozen=True)
class Trial:
    """How well one size of nucleus accounts for a patch of the frame."""

    population: Population
    explained: float
    """Share of the foreground that looks like nuclei."""
    count: float
    """The number of those nuclei."""

    @property
    def merit(self) -> float:
        """A few large blobs are more often clusters than nuclei, so numbers count too."""
        return min(self.explained, 1) * self.count / (self.count + 3)


def survey(
    device: Device, frame: Frame, field: Field, settings: Detection, appearance: Network
) -> list[Trial]:
    """Try the sizes that the frame's blobs suggest; none if nothing stands out from the noise.

    The strongest blobs may be clusters or chromatin grains, so sizes around theirs are tried too.
    """
    radii, strengths, places = blob_spectrum(device, frame, field, settings.background)
    if not strengths.any():
        return []
    best = int(strengths.argmax())
    trials: list[Trial] = []
    for step in (0,) if settings.radius_um else (0, -2, -4, 3, -6):
        i = best + step
        if 0 <= i < len(radii) and strengths[i] > 0.03 * strengths[best]:
            radius = settings.radius_um or float(_BLOB_TO_RADIUS * radii[i])
            patch = _patch(frame, field, places[i], radius)
            trials += filter(None, [_settle(device, *patch, radius, settings, appearance)])
        if any(trial.merit > _DECISIVE for trial in trials):
            break
    return trials


def _patch(frame: Frame, field: Field, place: Floats, radius: float) -> tuple[Frame, Field]:
    full = np.array(frame.pixels.shape)
    size = np.minimum(np.ceil(2 * _PATCH * radius / frame.voxel_size), full).astype(int)
    size = np.maximum(size, np.minimum(full, 24))
    first = np.clip(np.rint(place / frame.voxel_size - size / 2), 0, full - size).astype(int)
    box = tuple(slice(int(a), int(a + n)) for a, n in zip(first, size, strict=True))
    mask = None if field.mask is None else field.mask[box]
    return replace(frame, pixels=frame.pixels[box].copy()), replace(field, mask=mask)


def _settle(
    device: Device,
    frame: Frame,
    field: Field,
    radius: float,
    settings: Detection,
    appearance: Network,
) -> Trial | None:
    """Segment and measure in turn."""
    device = device.holder(frame.pixels.size)
    flat, trial = frame.pixels.shape[0] == 1, None
    population = Population(max(radius, frame.voxel_size[0]), radius, 0.0).overridden(
        settings, flat
    )
    for turn in range(_ROUNDS + 1):
        image = band_pass(device, frame, population.radii, settings.background)
        view = segment(image, field, population, settings)
        sums, peaks = view.supervoxels.sums, view.supervoxels.peaks
        if not len(peaks):
            return None
        masses = sums[:, moments.WEIGHT]
        if turn == 0:
            # The classifier needs a rough idea of the peaks and of the extent along z.
            extent = np.diagonal(moments.covariances(sums), axis1=1, axis2=2)
            depth = np.sqrt(2 * extent[:, 0] / (extent[:, 1] + extent[:, 2]))
            peak, stretch = weighted_median(np.stack([peaks, depth], 1), masses)
            axial = population.axial_radius * stretch**1.3
            population = Population(float(axial), radius, float(peak)).overridden(settings, flat)
            continue
        found = find_candidates(view, np.full(len(peaks), -1), appearance)
        beliefs = sigmoid(found.looks[:, NUCLEUS]).astype(np.float64)
        explained = beliefs**2 @ found.hierarchy.sums[:, moments.WEIGHT] / masses.sum()
        weights = beliefs**2 * wholeness(found.margins) * np.sqrt(found.hierarchy.peaks)
        population = population.after(found.traits, weights / max(weights.max(), 1e-30), 1.0)
        population = population.overridden(settings, flat)
        trial = Trial(population, float(explained), float(beliefs @ beliefs))
    return trial
