"""One segmented frame, and where it lies in the specimen."""

import math
from dataclasses import dataclass

import numpy as np

from livelineage.tracker.arrays import Flags, Floats, Ints
from livelineage.tracker.neighbours import nearest_others
from livelineage.tracker.segmentation import moments
from livelineage.tracker.segmentation.filtering import Filtered
from livelineage.tracker.segmentation.population import Population
from livelineage.tracker.segmentation.supervoxels import Supervoxels, find_supervoxels
from livelineage.tracker.settings import Detection


@dataclass(frozen=True)
class Field:
    """The tracked part of an image."""

    voxel_size: Floats
    corner: Floats
    """Its first voxel, in the specimen's micrometres."""
    mask: Flags | None
    """True where nuclei count."""

    def includes(self, places: Floats) -> Flags:
        """Whether places, in micrometres from the corner, lie in the mask."""
        if self.mask is None:
            return np.ones(len(places), bool)
        voxels = np.clip(np.rint(places / self.voxel_size), 0, np.subtract(self.mask.shape, 1))
        return np.asarray(self.mask[tuple(voxels.astype(int).T)])


@dataclass(frozen=True)
class Early:
    """Work that was done ahead, in the view's radii. It saves time and changes no result."""

    sums: Floats
    """Weight and place, by which each supervoxel's two halves and its whole are known."""
    profiles: Floats
    neighbours: tuple[Floats, Ints]


@dataclass(frozen=True)
class View:
    """Supervoxels with their image. Local positions are in radii from the first working voxel."""

    image: Filtered
    supervoxels: Supervoxels
    population: Population
    origin: Floats
    """The first working voxel, in the specimen's micrometres."""
    early: Early | None = None

    @property
    def neighbours(self) -> tuple[Floats, Ints]:
        """Distances to each supervoxel's seven nearest others, and their rows."""
        if self.early:
            return self.early.neighbours
        return nearest_others(moments.centres(self.supervoxels.sums), 7)

    @property
    def radii(self) -> Floats:
        """Micrometres in one local unit, along z, y and x."""
        return self.population.radii

    @property
    def voxel_volume(self) -> float:
        """Volume of a working voxel; in 2D, its area."""
        return float(self.image.step[int(self.image.flat) :].prod())

    @property
    def clarity(self) -> float:
        """Logarithm of the typical peak over the noise, within the range that matters."""
        return math.log(min(max(self.population.peak / self.image.noise, 2), 500))

    def seen_as(self, population: Population, corner: Floats) -> "View":
        """The same in another population's radii, with the first voxel at `corner`."""
        factors = self.radii / population.radii
        factors[0] = 1 if self.image.flat else factors[0]  # a plane is as deep as any nucleus
        supervoxels = self.supervoxels.rescaled(factors)
        early = self.early if np.array_equal(self.radii, population.radii) else None
        return View(self.image, supervoxels, population, corner + self.image.origin, early)

    def local(self, places: Floats) -> Floats:
        """Convert from the specimen's micrometres."""
        return (places - self.origin) / self.radii

    def margins(self, local: Floats) -> Floats:
        """Distance to the nearest edge along z, and in the plane: negative outside, 3 at most."""
        step = self.image.step / self.radii
        inside = np.minimum(
            local + step / 2, np.subtract(self.image.response.shape, 0.5) * step - local
        )
        axial = np.full(len(local), 3.0) if self.image.flat else inside[:, 0]
        return np.stack([axial, np.minimum(inside[:, 1], inside[:, 2])], 1).clip(-3, 3)


def segment(image: Filtered, field: Field, population: Population, settings: Detection) -> View:
    """Find the supervoxels of a filtered frame that lie in the mask."""
    found = find_supervoxels(image, population.radii, population.peak, settings)
    if field.mask is not None:
        places = moments.centres(found.sums) * population.radii + image.origin
        found = found.select(field.includes(places))
    return View(image, found, population, field.corner + image.origin)
