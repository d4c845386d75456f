"""Cells that move, crowd each other, divide and die. Micrometres and seconds throughout."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from livelineage.acquisition.simulation.habitat import Current, Floats, Habitat, unit

CELL = np.dtype(
    [
        ("label", np.int64),  # changes at division
        ("ancestor", np.int64),  # free for the caller, and handed down to daughters
        ("position", np.float64, 3),
        ("velocity", np.float64, 3),
        ("axis", np.float64, 3),
        ("spindle", np.float64, 3),  # for a daughter, points away from her sister
        ("radius", np.float64),  # when grown
        ("elongation", np.float64),
        ("glow", np.float64),
        ("age", np.float64),
        ("lifetime", np.float64),
        ("lit", np.float64, 2),  # the times between which its label shines
        ("doomed", np.bool_),  # dies, instead of dividing, at the end of its lifetime
        ("look", np.float64, 24),  # standard normal numbers that shape outline and texture
    ]
)


@dataclass(frozen=True)
class Biology:
    """How the cells behave."""

    habitat: Habitat
    count: int
    radius: float = 3.0
    size_spread: float = 0.1
    """Standard deviation of the logarithm of the radius; likewise for the other spreads."""
    giants: float = 0.0
    """Share of cells that are up to 1.6 times as large."""
    glow_spread: float = 0.2
    latecomers: float = 0.0
    """Share of cells whose label only comes on at some time within `onset`."""
    onset: tuple[float, float] = (0.0, 3600.0)
    leavers: float = 0.0
    """Share of cells whose label goes out within that time."""
    elongation: float = 1.2
    clumps: int = 0
    """Cells start in this many tight colonies; with 0, anywhere."""
    columnar: bool = False
    """Long axes stand on the tissue's surface, as in an epithelium."""
    spacing: float = 1.25
    """Distance that neighbours keep, over the sum of their radii."""
    cycle: float = 3600.0
    cycle_spread: float = 0.15
    synchrony: float = 0.0
    """0: ages are spread over the whole cycle at the start. 1: all are about to divide."""
    prophase: float = 180.0
    """Chromatin condenses for this long before separation."""
    anaphase: float = 30.0
    """Time constant of the daughters' separation."""
    telophase: float = 150.0
    """Time constant of their return to a resting nucleus."""
    separation: float = 1.3
    """How far each daughter travels, in radii of the mother."""
    shrink: float = 1.0
    """Grown radius of a daughter over her mother's: 0.8 in cleavage."""
    newborn: float = 0.79
    """Radius of a new daughter over her mother's."""
    regrowth: float = 600.0
    """Time constant of her growth."""
    doomed: float = 0.0
    """Share of cells that die."""
    flow: float = 0.005
    wavelength: float = 150.0
    wander: float = 0.003
    """Speed of each cell's own motion along each axis."""
    wander_spread: float = 0.0
    hops: float = 0.0
    """Rate at which a cell darts by a radius or two."""
    persistence: float = 120.0
    """Time over which a cell keeps its direction."""
    restlessness: float = 1200.0
    """Time over which outline, texture and orientation change."""
    drift: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """Velocity of the specimen as a whole."""


class Specimen:
    """A population of cells that can be advanced by any time."""

    def __init__(self, biology: Biology, rng: np.random.Generator) -> None:
        self.biology, self._rng = biology, rng
        self.time = 0.0
        self.divisions: list[tuple[float, int]] = []
        """Time of each separation so far, and the mother's label."""
        self._current = Current(rng, biology.wavelength)
        count = self._labels = biology.count
        cells = self.cells = np.zeros(count, CELL)
        cells["label"] = np.arange(count)
        cells["position"] = biology.habitat.scatter(rng, count)
        if biology.clumps:
            homes = cells["position"][rng.integers(min(biology.clumps, count), size=count)]
            width = 0.4 * biology.radius * (count / biology.clumps) ** 0.4
            cells["position"] = homes + rng.normal(0, width, (count, 3))
        cells["radius"] = biology.radius * rng.lognormal(0, biology.size_spread, count)
        cells["radius"] *= np.where(
            rng.random(count) < biology.giants, rng.uniform(1.2, 1.6, count), 1
        )
        switching = rng.random((count, 2)) < (biology.latecomers, biology.leavers)
        cells["lit"] = np.where(
            switching, rng.uniform(*biology.onset, (count, 2)), (-np.inf, np.inf)
        )
        cells["glow"] = rng.lognormal(0, biology.glow_spread, count)
        cells["axis"] = cells["spindle"] = self._directions(cells["position"])
        self._begin_life(cells)
        cells["age"] = cells["lifetime"] * rng.uniform(0.97 * biology.synchrony, 1, count)
        for _ in range(40):
            self._make_room(0.5)
        self._orient(0.0)

    @property
    def positions(self) -> Floats:
        """Where the nuclei are, drift included."""
        moved: Floats = self.cells["position"] + np.multiply(self.biology.drift, self.time)
        return moved

    @property
    def condensation(self) -> Floats:
        """From 0 in a resting nucleus to 1 at separation."""
        cells, biology = self.cells, self.biology
        before = np.clip(1 - (cells["lifetime"] - cells["age"]) / biology.prophase, 0, 1)
        level: Floats = np.maximum(before, np.exp(-cells["age"] / biology.telophase))
        return level

    @property
    def radii(self) -> Floats:
        """Present radii: daughters start small."""
        cells, biology = self.cells, self.biology
        missing = max(1 - biology.newborn / biology.shrink, 0) * np.exp(
            -cells["age"] / biology.regrowth
        )
        radii: Floats = cells["radius"] * (1 - missing)
        return radii

    def advance(self, seconds: float) -> None:
        """Let time pass."""
        steps = int(np.clip(np.ceil(seconds / self.biology.anaphase), 2, 6))
        for _ in range(steps):
            self.time += seconds / steps
            self.cells["age"] += seconds / steps
            self._divide()
            self._move(seconds / steps)
            self._make_room(1 - np.exp(-seconds / steps / self.biology.persistence))
        self._orient(seconds)

    def _directions(self, positions: Floats) -> Floats:
        """Random directions that lie in the tissue."""
        habitat = self.biology.habitat
        directions = unit(self._rng.normal(size=positions.shape))
        if habitat.kind != "solid":
            normal = habitat.inward(positions)
            directions -= normal * (directions * normal).sum(axis=1, keepdims=True)
        return unit(directions)

    def _begin_life(self, cells: NDArray[np.void]) -> None:
        biology, rng, count = self.biology, self._rng, len(cells)
        cells["lifetime"] = biology.cycle * rng.lognormal(0, biology.cycle_spread, count)
        cells["doomed"] = rng.random(count) < biology.doomed
        cells["elongation"] = biology.elongation ** rng.uniform(0.5, 1.4, count)
        cells["look"] = rng.normal(size=cells["look"].shape)

    def _divide(self) -> None:
        cells, biology = self.cells, self.biology
        due = cells["age"] >= cells["lifetime"]
        mothers = cells[due & ~cells["doomed"]]
        daughters = np.repeat(mothers, 2)
        daughters["age"] -= daughters["lifetime"]
        self.divisions += zip(
            (self.time - daughters["age"][::2]).tolist(), mothers["label"].tolist(), strict=True
        )
        daughters["spindle"][1::2] *= -1
        daughters["position"] += 0.55 * daughters["spindle"] * daughters["radius"][:, None]
        daughters["radius"] *= biology.shrink * self._rng.lognormal(0, 0.05, len(daughters))
        daughters["glow"] *= self._rng.lognormal(0, 0.08, len(daughters))
        daughters["label"] = self._labels + np.arange(len(daughters))
        self._labels += len(daughters)
        self._begin_life(daughters)
        self.cells = np.concatenate([cells[~due], daughters])

    def _move(self, seconds: float) -> None:
        cells, biology = self.cells, self.biology
        kept = np.exp(-seconds / biology.persistence)
        kicks = self._rng.normal(0, biology.wander * np.sqrt(1 - kept**2), (len(cells), 3))
        kicks *= np.exp(biology.wander_spread * cells["look"][:, -1:])
        cells["velocity"] = kept * cells["velocity"] + kicks
        flow = biology.flow * self._current(cells["position"], self.time / biology.restlessness)
        ages = np.maximum(cells["age"] - [[seconds], [0]], 0)
        parting = -np.diff(np.exp(-ages / biology.anaphase), axis=0)[0]
        parting *= (biology.separation - 0.55) * cells["radius"] / biology.shrink
        cells["position"] += seconds * (cells["velocity"] + flow)
        darting = np.flatnonzero(self._rng.random(len(cells)) < biology.hops * seconds)
        darts = biology.radius * self._rng.uniform(0.8, 2.5, (len(darting), 1))
        cells["position"][darting] += darts * self._directions(cells["position"][darting])
        cells["position"] += parting[:, None] * cells["spindle"]

    def _make_room(self, strength: float) -> None:
        """Push neighbours apart: gently to their usual spacing, firmly out of each other."""
        cells, biology = self.cells, self.biology
        if not len(cells):
            return
        points = cells["position"]
        radii = self.radii * (1 - 0.4 * np.exp(-cells["age"] / biology.anaphase))
        radii *= cells["elongation"] ** (-1 / 3 if biology.columnar else 0.1)
        reach = 2 * biology.spacing * radii.max()
        first, second = cKDTree(points).query_pairs(reach, output_type="ndarray").T
        apart, touching = points[first] - points[second], radii[first] + radii[second]
        distance = np.linalg.norm(apart, axis=1)
        push = 0.3 * strength * np.maximum(biology.spacing * touching - distance, 0)
        push = np.maximum(push, 0.35 * (0.95 * touching - distance))[:, None] * unit(apart)
        np.add.at(points, first, push)
        np.add.at(points, second, -push)
        cells["position"] = biology.habitat.confine(points)

    def _orient(self, seconds: float) -> None:
        cells, biology = self.cells, self.biology
        kept = np.exp(-seconds / biology.restlessness)
        change = np.sqrt(1 - kept**2)
        cells["look"] = kept * cells["look"] + change * self._rng.normal(size=cells["look"].shape)
        cells["glow"] **= kept**0.2
        cells["glow"] *= self._rng.lognormal(0, 0.45 * change * biology.glow_spread, len(cells))
        fresh = self._directions(cells["position"])
        if biology.columnar:
            cells["axis"] = unit(biology.habitat.inward(cells["position"]) + 0.1 * fresh)
        else:
            cells["axis"] = unit(cells["axis"] + 0.6 * change * fresh)
        resting = self.condensation < 0.02
        cells["spindle"][resting] = fresh[resting]
