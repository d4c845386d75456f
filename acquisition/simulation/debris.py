"""Things that glow and are not nuclei: yolk, granules and specks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from livelineage.acquisition.simulation.chromatin import Body
from livelineage.acquisition.simulation.habitat import Floats, unit
from livelineage.acquisition.simulation.specimen import Biology


@dataclass(frozen=True)
class Clutter:
    """Amount and kind of debris. Sizes are in nuclear radii, and a nucleus has brightness 1."""

    granules: int = 0
    size: float = 0.6
    brightness: float = 0.5
    depth: float = 4.0
    """Distance of granules and yolk beneath the tissue."""
    jitter: float = 0.3
    """Standard deviation of a granule's place."""
    flicker: float = 0.2
    memory: float = 0.5
    """Correlation of a granule's place and look between images."""
    turnover: float = 0.05
    """Share of granules that are replaced between images."""
    texture: float = 0.3
    specks: int = 0
    """Small steady spots anywhere, such as micronuclei and dirt."""
    smears: int = 0
    """Faint steady shapes anywhere, from a nucleus's size up: fibres, reflections, dead matter."""
    smear_brightness: float = 0.1
    yolk: float = 0.0
    """Brightness of a mottled cloud inside the specimen."""
    mottle: float = 0.15


class Debris:
    """The debris of one specimen, which changes from image to image."""

    def __init__(
        self, clutter: Clutter, biology: Biology, extent: Floats, rng: np.random.Generator
    ) -> None:
        self._clutter, self._biology, self._rng = clutter, biology, rng
        self._homes = self._scatter(clutter.granules)
        self._looks = rng.normal(size=(clutter.granules, 33))
        self._specks = biology.habitat.scatter(rng, clutter.specks)
        self._speck_looks = rng.normal(size=(clutter.specks, 26))
        self._smears = rng.random((clutter.smears, 3)) * extent
        self._smear_looks = rng.normal(size=(clutter.smears, 30))
        self._mottles = rng.normal(size=(2, 24, 24, 24))

    def _scatter(self, count: int) -> Floats:
        habitat, radius = self._biology.habitat, self._biology.radius
        surface = habitat.scatter(self._rng, count)
        depth = radius * self._clutter.depth * self._rng.uniform(0.85, 1.3, (count, 1))
        return surface + depth * habitat.inward(surface) * (habitat.kind != "dish")

    def bodies(self, shift: Floats) -> Iterator[Body]:
        """Change the granules and yield them with the other shapes, all moved by `shift`."""
        clutter, radius, rng = self._clutter, self._biology.radius, self._rng
        fresh = rng.normal(size=self._looks.shape)
        self._looks = clutter.memory * self._looks + np.sqrt(1 - clutter.memory**2) * fresh
        replaced = rng.random(clutter.granules) < clutter.turnover
        self._homes[replaced] = self._scatter(int(replaced.sum()))
        free = np.array([self._biology.habitat.kind != "dish", 1, 1])
        for home, look in zip(self._homes, self._looks, strict=True):
            along, across = radius * clutter.size * np.exp(0.25 * look[24:26])
            centre = home + shift + radius * clutter.jitter * look[26:29] * free
            brightness = clutter.brightness * np.exp(clutter.flicker * look[29])
            yield Body(centre, unit(look[30:]), along, across, brightness, clutter.texture, look)
        for centre, look in zip(self._specks, self._speck_looks, strict=True):
            size = 0.22 * radius * np.exp(0.25 * look[24])
            yield Body(centre + shift, unit(look[:3]), size, size, np.exp(0.5 * look[25]), 0, look)
        for centre, look in zip(self._smears, self._smear_looks, strict=True):
            across = radius * 1.15 * np.exp(0.5 * look[24])
            along = across * (1 + 4 * max(look[25], 0))
            # The closer a shape is to a nucleus's, the fainter it has to be to count as debris.
            faint = 0.2 * np.exp(-3 * self._biology.glow_spread - abs(look[26]))
            brightness = max(clutter.smear_brightness * min((along / radius / 3) ** 2, 1), faint)
            yield Body(centre + shift, unit(look[27:] * free), along, across, brightness, 0.3, look)

    def yolk(self, shape: tuple[int, ...], voxel: Floats, origin: Floats) -> NDArray[np.float32]:
        """Light of the cloud in a volume whose first voxel lies at `origin`."""
        clutter, habitat, radius = self._clutter, self._biology.habitat, self._biology.radius
        coarse = np.minimum(np.ceil(shape * voxel / (0.8 * radius)).astype(int) + 1, shape)
        spans = (np.linspace(0, (shape[i] - 1) * voxel[i], coarse[i]) for i in range(3))
        points = np.stack(np.meshgrid(*spans, indexing="ij"), axis=-1).reshape(-1, 3) + origin
        surface = habitat.confine(points)
        depth = ((points - surface) * habitat.inward(surface)).sum(axis=1) / radius
        level = np.clip((depth - clutter.depth) / 2 + 0.7, 0, 1)
        if habitat.kind in ("dish", "solid"):
            level = np.exp(-np.linalg.norm(points - surface, axis=1) / radius)
        self._mottles[1] = 0.8 * self._mottles[1] + 0.6 * self._rng.normal(size=(24, 24, 24))
        cells = points.T / (1.5 * radius)
        mottle = ndimage.map_coordinates(
            self._mottles.sum(axis=0), cells, order=1, mode="grid-wrap"
        )
        cloud = (clutter.yolk * level * np.exp(clutter.mottle * mottle)).reshape(coarse)
        return enlarge(cloud.astype(np.float32), shape)


def enlarge(volume: NDArray[np.float32], shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Interpolate linearly to a larger shape, one axis at a time."""
    for axis in (2, 1, 0):
        place = np.linspace(0, volume.shape[axis] - 1, shape[axis], dtype=np.float32)
        below = volume.take(np.floor(place).astype(int), axis)
        above = volume.take(np.ceil(place).astype(int), axis)
        volume = below + (above - below) * (place % 1).reshape(-1, *(1,) * (2 - axis))
    return volume
