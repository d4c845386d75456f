"""What nuclei look like: lumpy, textured bodies that change shape around mitosis."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from livelineage.acquisition.simulation.habitat import Floats
from livelineage.acquisition.simulation.specimen import Specimen

_GRAIN_SIZE = 48


@dataclass(frozen=True)
class Marker:
    """How the fluorescent label shows a nucleus."""

    texture: float = 0.2
    """Standard deviation of the logarithm of the brightness inside a nucleus."""
    grain: float = 0.3
    """Size of the texture's grains, in radii."""
    lumpiness: float = 0.06
    """Departure of the outline from an ellipsoid, in radii."""
    nucleoli: float = 0.0
    """Contrast of the nucleoli: -1 is black, and positive values are bright."""
    nucleolus_size: float = 0.3
    dome: float = 0.0
    """Brightness of the centre over the rim's, less one."""
    plate: float = 0.55
    """Share of its thickness that the chromatin loses on the metaphase plate."""
    plate_width: float = 0.9
    chromosome: float = 0.3
    """Width of a chromosome, in radii."""
    packing: float = 1.0
    """Brightness grows as this power of the chromatin's compaction: at 1, mass is conserved."""
    density: float = 0.3
    """Small nuclei are brighter, by this power of the radius."""
    fade: float = 0.0
    """Share of the label that leaves the chromatin in mitosis: 0 for a histone."""
    ragged: float = 0.3
    """From 0 to 1: how far a mitotic nucleus falls apart into chromosomes."""


@dataclass(frozen=True)
class Body:
    """One glowing object."""

    centre: Floats
    axis: Floats
    along: float
    across: float
    brightness: float
    texture: float
    look: Floats
    ragged: float = 0.0


def nuclei(specimen: Specimen, marker: Marker, positions: Floats) -> Iterator[Body]:
    """Give each cell its present shape and brightness."""
    biology = specimen.biology
    for cell, centre, radius, level in zip(
        specimen.cells, positions, specimen.radii, specimen.condensation, strict=True
    ):
        lit = (
            min(specimen.time - cell["lit"][0], cell["lit"][1] - specimen.time) / biology.telophase
        )
        if lit <= 0:
            continue
        newborn = cell["age"] < cell["lifetime"] / 2
        dying = cell["doomed"] and not newborn
        flat = level if newborn else np.clip(1.6 * level - 0.5, 0, 1)
        stretch = cell["elongation"] ** max(1 - 2.5 * flat, 0)
        thin = 1 - marker.plate * flat
        width = 0.5 if dying else min(marker.plate_width, 1.05) if newborn else marker.plate_width
        narrow = 1 - (1 - width) * level
        brightness = cell["glow"] * (biology.radius / radius) ** marker.density * min(2 * lit, 1)
        brightness *= (1 - marker.fade * min(1.5 * level, 1)) / (thin * narrow**2) ** marker.packing
        ragged = marker.ragged * (0.3 * level if newborn else min(3 * level, 1.4 - 0.8 * level, 1))
        yield Body(
            centre,
            cell["spindle"] if flat > 0.3 else cell["axis"],
            along=radius * stretch ** (2 / 3) * thin,
            across=radius * stretch ** (-1 / 3) * narrow,
            brightness=brightness * (1 - 0.6 * level * dying),
            texture=marker.texture,
            look=cell["look"],
            ragged=ragged,
        )


@cache
def _grains() -> NDArray[np.float32]:
    """A periodic random field of unit variance, with grains about six cells across."""
    noise = np.random.default_rng(0).normal(size=(_GRAIN_SIZE,) * 3)
    field = ndimage.gaussian_filter(noise, 2, mode="wrap")
    return np.asarray(field / field.std(), np.float32)


def paint(light: NDArray[np.float32], voxel: Floats, body: Body, marker: Marker) -> None:
    """Add a body to a volume whose first voxel lies at the origin."""
    axis, look = body.axis.tolist(), body.look.tolist()
    reach = np.sqrt(body.across**2 + (body.along**2 - body.across**2) * body.axis**2)
    lumpiness = float(marker.lumpiness + 0.1 * body.ragged)
    reach = reach * (1.1 + 2.5 * lumpiness) + voxel / 2
    low = np.maximum(np.ceil((body.centre - reach) / voxel), 0).astype(int)
    high = np.minimum(np.floor((body.centre + reach) / voxel) + 1, light.shape).astype(int)
    if (high <= low).any():
        return
    # Thick planes gather light from their whole depth.
    slices = int(np.clip(np.ceil(3 * voxel[0] / reach[0]), 1, 3)) if len(light) > 1 else 1
    steps = [np.arange(a, b, dtype=np.float32) for a, b in zip(low, high, strict=True)]
    steps[0] = (steps[0][:, None] + (np.arange(slices) + 0.5) / slices - 0.5).ravel()
    size = (body.along * body.across**2) ** (1 / 3)
    z, y, x = np.ix_(
        *(((steps[i] * voxel[i] - body.centre[i]) / size).astype(np.float32) for i in range(3))
    )
    along = z * axis[0] + y * axis[1] + x * axis[2]
    squared = (z * z + y * y + x * x - along**2) * float(size / body.across) ** 2
    squared += (along * float(size / body.along)) ** 2
    bumps = np.sin(2.3 * y + 2 * look[0]) * np.sin(2.3 * x + 2 * look[1])
    bumps = bumps + np.sin(2.3 * z + 1.5 * x + 2 * look[2]) * np.sin(1.7 * y + 2 * look[3])
    outline = np.sqrt(np.abs(squared)) + 1.4 * lumpiness * bumps
    edge = max(0.12, float(voxel[2] / size))
    value = np.clip((1 - outline) / edge + 0.5, 0, 1)
    value *= 1 + marker.dome * (0.5 - np.minimum(squared, 1))

    def grains(width: float, shifts: list[float]) -> NDArray[np.float32]:
        places = (4 * u / width + shift for u, shift in zip((z, y, x), shifts, strict=True))
        cells = tuple(np.floor(place).astype(int) % _GRAIN_SIZE for place in places)
        return np.asarray(_grains()[cells])

    texture = float(body.texture)
    value *= np.exp(texture * grains(marker.grain, [6 * v for v in look[4:7]]) - texture**2 / 2)
    if body.ragged > 0.02:
        chromosomes = grains(marker.chromosome, [25 * v for v in look[19:22]])
        value *= 1 + float(body.ragged) * np.clip(3 * chromosomes, -1, 1)
    for i in (7, 11, 15) if marker.nucleoli else ():
        spot = [0.55 * float(np.tanh(v)) for v in look[i : i + 3]]
        distance = ((z - spot[0]) * (len(light) > 1)) ** 2 + (y - spot[1]) ** 2 + (x - spot[2]) ** 2
        width = marker.nucleolus_size * float(np.exp(0.3 * look[i + 3]))
        value *= 1 + marker.nucleoli * np.exp(-((distance / width**2) ** 2))
    box = tuple(slice(a, b) for a, b in zip(low, high, strict=True))
    light[box] += body.brightness * value.reshape(-1, slices, *value.shape[1:]).mean(axis=1)
