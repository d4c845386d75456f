"""A time-lapse of a simulated specimen, with its true lineage."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from livelineage.acquisition.simulation.chromatin import Marker, nuclei, paint
from livelineage.acquisition.simulation.debris import Clutter, Debris
from livelineage.acquisition.simulation.habitat import Current, Habitat, unit
from livelineage.acquisition.simulation.optics import Optics
from livelineage.acquisition.simulation.specimen import Biology, Specimen

TRUTH = np.dtype(
    [(name, np.int64) for name in ("id", "parent_id", "t")]
    + [(name, np.float64) for name in ("z", "y", "x", "radius")]
)


@dataclass(frozen=True)
class Mishaps:
    """What goes wrong during a recording."""

    jumps: tuple[int, ...] = ()
    """Frames before which the specimen jumps and bends."""
    jump_um: float = 12.0
    bend_um: float = 2.0
    blanks: tuple[int, ...] = ()
    """Frames taken with the light off."""
    shake_um: float = 0.0
    """Standard deviation of the stage's position."""
    flicker: float = 0.0
    bleaching: float = 0.0
    """Logarithm of the loss of signal in each frame."""


@dataclass(frozen=True)
class Movie:
    """Yields each frame's image with its `TRUTH` rows, which include cells out of view."""

    biology: Biology
    optics: Optics
    frames: int
    interval_s: float = 60.0
    marker: Marker = field(default_factory=Marker)
    clutter: Clutter = field(default_factory=Clutter)
    mishaps: Mishaps = field(default_factory=Mishaps)
    seed: int = 0
    cast: Callable[[Biology, np.random.Generator], Specimen] = Specimen

    @property
    def shape(self) -> tuple[int, ...]:
        """Shape of each image: (z, y, x), or (y, x) for one plane."""
        return self.optics.shape[self.optics.shape[0] == 1 :]

    @property
    def voxel_size(self) -> tuple[float, ...]:
        """Micrometres along each axis of the image."""
        return self.optics.voxel_size[-len(self.shape) :]

    def __len__(self) -> int:
        return self.frames

    def __iter__(self) -> Iterator[tuple[NDArray[np.uint16], NDArray[np.void]]]:
        rng, mishaps = np.random.default_rng(self.seed), self.mishaps
        specimen = self.cast(self.biology, rng)
        voxel, free = (
            np.array(self.optics.voxel_size),
            np.array([0.3 * (len(self.shape) - 2), 1, 1]),
        )
        debris = Debris(self.clutter, self.biology, voxel * np.subtract(self.optics.shape, 1), rng)
        specimen.cells["ancestor"] = -1
        jump, bend, rows = np.zeros(3), None, 0
        for t in range(self.frames):
            if t:
                specimen.advance(self.interval_s)
            if t in mishaps.jumps:
                jump = mishaps.jump_um * unit(rng.normal(size=3) * free)
                bend = Current(rng, self.biology.wavelength)
            shift = jump + rng.normal(0, mishaps.shake_um, 3) * free
            positions = specimen.positions + shift
            if bend:
                positions += mishaps.bend_um * bend(positions) * free
            shift += np.multiply(self.biology.drift, specimen.time)

            light = np.zeros(self.optics.shape, np.float32)
            for body in nuclei(specimen, self.marker, positions):
                paint(light, voxel, body, self.marker)
            for body in debris.bodies(shift):
                paint(light, voxel, body, replace(self.marker, nucleoli=0))
            if self.clutter.yolk:
                light += debris.yolk(light.shape, voxel, -shift)
            exposure = rng.lognormal(-mishaps.bleaching * t, mishaps.flicker)
            light *= exposure * (t not in mishaps.blanks)

            truth = np.zeros(len(positions), TRUTH)
            truth["id"], truth["t"] = rows + np.arange(len(truth)), t
            truth["parent_id"], truth["radius"] = specimen.cells["ancestor"], specimen.radii
            truth["z"], truth["y"], truth["x"] = positions.T
            specimen.cells["ancestor"], rows = truth["id"], rows + len(truth)
            yield self.optics.record(light, rng).reshape(self.shape), truth


def demo_movie(seed: int = 0, frames: int = 40, *, flat: bool = False) -> Movie:
    """A small growing embryo, or with `flat` a colony of cells in 2D."""
    if flat:
        dish = Habitat("dish", (0, 64, 64), (1, 42, 42))
        colony = Biology(dish, count=14, radius=4.5, cycle=3000, flow=0.004, wander=0.005)
        return Movie(colony, Optics((1, 192, 192), (1, 0.67, 0.67)), frames, seed=seed)
    egg = Habitat("solid", (23, 40, 50), (14, 30, 40))
    embryo = Biology(egg, count=36, radius=3.6, spacing=1.6, cycle=2700, shrink=0.92)
    optics = Optics((32, 160, 200), (1.5, 0.5, 0.5), attenuation=(0.6, 0, 0))
    return Movie(embryo, optics, frames, seed=seed)
