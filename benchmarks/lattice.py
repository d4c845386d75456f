"""Movies of any size whose lineage is plain: nuclei circle about the points of a lattice.

As a script it tracks three frames of `huge` or `crowd` at a number of eighths of their full size,
and prints the outcome as JSON.
"""

import json
import math
import os
import sys
import time
from dataclasses import dataclass

import numpy as np
from harness import memory
from numpy.typing import NDArray

from livelineage import Tracker
from livelineage.tracker import select_device, warm_up
from livelineage.tracker.results import Nuclei

PERIOD = 40  # frames


@dataclass(frozen=True)
class Lattice:
    """One block of `cells` is rendered, and then repeated. Lengths are in micrometres."""

    voxel_size: tuple[float, float, float]
    radius: float
    cell: tuple[int, int, int]
    """In voxels."""
    cells: tuple[int, int, int]
    repeats: tuple[int, int, int] = (1, 1, 1)

    def centres(self, t: int) -> NDArray[np.float64]:
        """The first block's nuclei, as an array of the shape of `cells` by 3."""
        rng, size = np.random.default_rng(0), np.multiply(self.cell, self.voxel_size)
        homes = (np.moveaxis(np.indices(self.cells), 0, -1) + 0.5) * size
        angles = rng.uniform(0, 2 * np.pi, homes.shape) + 2 * np.pi * t / PERIOD
        swing = 0.4 * self.radius * np.sin(angles) * np.greater(self.cell, 1)
        return np.asarray(homes - np.divide(self.voxel_size, 2) + swing)

    def image(self, t: int) -> NDArray[np.uint8]:
        """Frame `t`."""
        voxels = np.indices(np.multiply(self.cell, self.cells).tolist())
        own = self.centres(t)[tuple(axis // n for axis, n in zip(voxels, self.cell, strict=True))]
        squared = ((np.moveaxis(voxels, 0, -1) * self.voxel_size - own) ** 2).sum(axis=-1)
        light = 10 + 120 * np.exp(-((squared / self.radius**2) ** 2))
        return np.tile(np.random.default_rng(t).poisson(light).astype(np.uint8), self.repeats)

    def errors(self, rows: Nuclei, frames: int) -> int:
        """Nuclei that are missed, false or out of place, and links that are missed or false."""
        points = np.stack([rows[axis] for axis in "zyx"], 1)
        size, grid = np.multiply(self.cell, self.voxel_size), np.multiply(self.cells, self.repeats)
        cell = ((points + np.divide(self.voxel_size, 2)) // size).astype(int).clip(0, grid - 1)
        truth = np.array([self.centres(t) for t in range(frames)])[
            rows["t"], *(cell % self.cells).T
        ]
        truth += cell // self.cells * self.cells * size
        placed = np.linalg.norm(points - truth, axis=1) < 0.5 * self.radius
        nucleus = np.ravel_multi_index(tuple(cell.T), grid)
        found = len(np.unique((nucleus * frames + rows["t"])[placed]))
        by_id = np.full(rows["id"].max(initial=0) + 2, -1)
        by_id[rows["id"]] = nucleus
        unlinked = by_id[rows["parent_id"]] != np.where(rows["t"] > 0, nucleus, -1)
        return int(grid.prod() * frames + len(rows) - 2 * found + unlinked.sum())


STREAM = Lattice((1, 1, 1), 9, (1, 51, 51), (1, 10, 10))


def sized(name: str, eighths: int) -> Lattice:
    """Over 2³¹ voxels, or over 200,000 nuclei, if `eighths` is 8."""
    if name == "huge":
        return Lattice((0.4, 0.4, 0.4), 3.3, (40, 64, 64), (1, 4, 4), (13, 8, eighths))
    return Lattice((2, 1, 1), 3.3, (6, 12, 12), (4, 8, 8), (10, 10, eighths))


def main() -> None:
    """Track, and leave the rendering out of the time."""
    lattice, device = sized(sys.argv[1], int(sys.argv[2])), select_device("cpu")
    warm_up(device)
    tracker, seconds = Tracker(lattice.voxel_size, device=device), 0.0
    for t in range(3):
        image, began = lattice.image(t), time.perf_counter()
        tracker.step(image)
        seconds += time.perf_counter() - began
        del image
    began = time.perf_counter()
    rows = np.concatenate([frame.nuclei for frame in tracker.finish()])
    nuclei = math.prod(lattice.cells + lattice.repeats)
    outcome = {"voxels": nuclei * math.prod(lattice.cell), "nuclei": nuclei}
    outcome["errors"] = lattice.errors(rows, 3)
    outcome["peak"] = memory(os.getpid(), "VmHWM")  # `wait4` would count the parent's peak too
    print(json.dumps(outcome | {"seconds": (seconds + time.perf_counter() - began) / 3}))


if __name__ == "__main__":
    main()
