"""A specimen that moves and divides as a given lineage did, one frame at a time."""

import numpy as np
from numpy.typing import NDArray

from livelineage.acquisition.simulation.habitat import unit
from livelineage.acquisition.simulation.specimen import Biology, Specimen

_STRAYING = 12.0  # frames for which a cell keeps its offset from the script


class Reenactment(Specimen):
    """The `script`'s ids are row numbers. Cells stray from it by `jostle`, and die at a rate."""

    def __init__(
        self,
        biology: Biology,
        rng: np.random.Generator,
        *,
        script: NDArray[np.void],
        jostle: float,
        deaths: float,
    ) -> None:
        super().__init__(biology, rng)
        self._script, self._jostle = script, jostle * np.array([script["z"].any(), 1, 1])
        self._places = np.stack([script[axis] for axis in "zyx"], 1)
        parents, count = script["parent_id"], len(script)
        self._families = np.bincount(parents + 1, minlength=count + 1)[1:]
        self._dying = rng.random(count) < deaths
        # For each row: the frames left to its cell, and the axis along which that divides.
        self._waits = np.where((self._families == 0) & (script["t"] == script["t"][-1]), 1e3, 0.5)
        self._spindles = np.zeros((count, 3))
        for row in np.flatnonzero(parents >= 0)[::-1]:
            if self._families[parents[row]] == 1:
                self._waits[parents[row]] = self._waits[row] + 1
                self._spindles[parents[row]] = self._spindles[row]
            else:
                self._spindles[parents[row]] = self._places[row] - self._spindles[parents[row]]
        self._rows = np.flatnonzero(script["t"] == 0)
        self.cells["age"], self.cells["radius"] = 1e3, script["radius"][self._rows]
        self.cells["velocity"] = rng.normal(size=(len(self._rows), 3))
        self._place()
        self._newcomer = self.cells[:1].copy()
        self._newcomer["ancestor"] = -1

    def advance(self, seconds: float) -> None:
        """Go on to the script's next frame."""
        self.time += 1
        rows = np.flatnonzero(self._script["t"] == self.time)
        parents = self._script["parent_id"][rows]
        homes = np.full(len(self._script) + 1, -1)
        homes[self._rows] = np.where(self._dying[self._rows], -1, np.arange(len(self._rows)))
        alive = (homes[parents] >= 0) | (parents < 0)
        self._rows, parents = rows[alive], parents[alive]
        cells = self.cells = np.append(self.cells, self._newcomer)[homes[parents]]
        born = (self._families[parents] > 1) & (parents >= 0)
        daughters = cells[born]
        self._begin_life(daughters)
        daughters["age"] = self._rng.uniform(-0.9, 0, len(self._script))[parents[born]]
        daughters["radius"] *= 0.85
        cells[born] = daughters
        cells["age"] += 1
        cells["radius"] += 0.1 * (self._script["radius"][self._rows] - cells["radius"])
        kept = np.exp(-1 / _STRAYING)
        kicks = self._rng.normal(0, np.sqrt(1 - kept**2), (len(cells), 3))
        cells["velocity"] = kept * cells["velocity"] + kicks
        spindles = cells["spindle"].copy()
        self._orient(1.0)
        cells["spindle"] = spindles
        self._place()

    def _place(self) -> None:
        cells, rows = self.cells, self._rows
        cells["position"] = self._places[rows] + self._jostle * cells["velocity"]
        cells["lifetime"] = cells["age"] + self._waits[rows]
        cells["doomed"] = ~self._spindles[rows].any(axis=1)
        due = ~cells["doomed"] & (cells["age"] > self._waits[rows])
        cells["spindle"][due] = unit(self._spindles[rows[due]])
