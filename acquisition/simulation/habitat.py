"""Where cells can be, and the currents that carry them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def unit(vectors: Floats) -> Floats:
    """Scale each row to length one."""
    result: Floats = vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)
    return result


@dataclass(frozen=True)
class Habitat:
    """An ellipsoid that cells fill (`solid`) or line (`shell`), or a `sheet` or `dish` across it.

    A sheet is a dome whose top is the centre and whose rim lies one z semi-axis deeper.
    """

    kind: Literal["solid", "shell", "sheet", "dish"]
    centre: tuple[float, float, float]
    semi_axes: tuple[float, float, float]

    def scatter(self, rng: np.random.Generator, count: int) -> Floats:
        """Draw places at random."""
        directions = rng.normal(size=(count, 3))
        dimensions = 3
        if self.kind in ("sheet", "dish"):
            directions[:, 0], dimensions = 0, 2
        inside = unit(directions) * rng.random((count, 1)) ** (1 / dimensions)
        return self.confine(self.centre + inside * self.semi_axes)

    def confine(self, points: Floats) -> Floats:
        """Move points back to where cells can be."""
        scaled = (points - self.centre) / self.semi_axes
        if self.kind == "shell":
            scaled = unit(scaled)
        elif self.kind == "solid":
            scaled /= np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1)
        else:
            scaled[:, 0] = (scaled[:, 1:] ** 2).sum(axis=1) * (self.kind == "sheet")
        confined: Floats = self.centre + scaled * self.semi_axes
        return confined

    def inward(self, points: Floats) -> Floats:
        """Unit vectors from the tissue's surface into the specimen."""
        scaled = (points - self.centre) / self.semi_axes
        if self.kind in ("solid", "shell"):
            return unit(-scaled / self.semi_axes)
        slope = -2 * scaled * (self.kind == "sheet")
        slope[:, 0] = 1
        return unit(slope / self.semi_axes)


class Current:
    """A smooth field of about unit length, made of shear waves that travel slowly."""

    def __init__(self, rng: np.random.Generator, wavelength: float) -> None:
        count = 6
        directions = unit(rng.normal(size=(count, 3)))
        self._waves = directions * rng.uniform(3, 9, (count, 1)) / wavelength
        self._shear = unit(np.cross(directions, rng.normal(size=(count, 3)))) * (2 / count) ** 0.5
        self._phase = rng.uniform(0, 2 * np.pi, count)
        self._rate = rng.normal(size=count)

    def __call__(self, points: Floats, progress: float = 0.0) -> Floats:
        """Evaluate the field; it is a different one after `progress` has grown by about 1."""
        field: Floats = np.cos(points @ self._waves.T + self._phase + self._rate * progress)
        return np.asarray(field @ self._shear)
