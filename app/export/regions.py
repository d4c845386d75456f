"""Each nucleus's voxels: those of its mask, or else an ellipsoid of its radii."""

import math

import numpy as np
from numpy.typing import NDArray

from livelineage.errors import RunError
from livelineage.export.job import Integers, Job
from livelineage.store import FrameRecord
from livelineage.store.grid import Floats, Grid
from livelineage.store.masks import Labels, read_labels
from livelineage.store.overlay import rows_of
from livelineage.store.schema import MASKS
from livelineage.tracker.results import Nuclei

_BATCH_VOXELS = 2**21


def voxels_of(nuclei: Nuclei) -> Floats:
    """Plane, row and column in the frame's own image."""
    return np.column_stack([nuclei[f"{axis}_voxel"] for axis in "zyx"])


def precisions(nuclei: Nuclei, grid: Grid) -> Floats:
    """For each nucleus the matrix P for which d·P·d = 1 on its ellipsoid, with d in voxels."""
    radius = np.fmax(nuclei["radius"], grid.spacing[1:].min() / 2)
    axial = np.where(nuclei["axial_radius"] > 0, nuclei["axial_radius"], radius)
    weights = np.column_stack([axial, radius, radius]) ** -2.0
    steps = grid.places(np.eye(3), (0, 0, 0))
    matrices: Floats = np.einsum("ia,na,ja->nij", steps, weights, steps)
    return matrices


class Regions:
    """Draws a job's frames. Every nucleus gets at least one voxel, and no voxel two nuclei."""

    def __init__(self, job: Job) -> None:
        self._job, self._grid, self._warned = job, Grid(job.info), False
        self.shape = job.info.shape or ()
        self._sizes = np.array((1, *self.shape)[-3:])

    def image(self, frame: FrameRecord, values: Integers | None = None) -> Labels:
        """With a value for each nucleus, by default 1 + its row, and 0 elsewhere."""
        nuclei, flat = frame.nuclei, self._stored(frame)
        values = np.arange(1, len(nuclei) + 1) if values is None else values
        where = np.flatnonzero(flat)
        rows = rows_of(nuclei["id"], flat[where].astype(np.int64) - 1)
        flat[where] = np.append(values, 0)[rows]  # a deleted nucleus is background
        if len(bare := np.setdiff1d(np.arange(len(nuclei)), rows)):
            drawn, owners = self._ellipsoids(nuclei[bare])
            free = flat[drawn] == 0
            flat[drawn[free]] = values[bare[owners[free]]]
            if len(np.unique(owners[free])) < len(bare):
                flat[self._centres(nuclei, frame.t)] = values
        return flat.reshape(self.shape)

    def _stored(self, frame: FrameRecord) -> Labels:
        try:
            labels = read_labels(self._job.run.folder / MASKS, frame.t)
        except (ValueError, RuntimeError, OSError) as error:
            raise RunError(f"the mask of frame {frame.t} is damaged: {error}") from error
        if labels is None and not self._warned:
            self._warned = True
            self._job.notes.append(
                f"The run has no masks from frame {frame.t} on, so nuclei are drawn as "
                "ellipsoids. Track with --masks for their real shapes."
            )
        return np.zeros(math.prod(self.shape), np.uint32) if labels is None else labels.ravel()

    def _nearest(self, nuclei: Nuclei) -> Integers:
        return np.rint(voxels_of(nuclei)).clip(0, self._sizes - 1).astype(np.int64)

    def _ellipsoids(self, nuclei: Nuclei) -> tuple[Integers, Integers]:
        """Voxels, and the row of the nucleus that each lies deepest in."""
        matrices, nearest = precisions(nuclei, self._grid), self._nearest(nuclei)
        extents = np.sqrt(np.diagonal(np.linalg.inv(matrices), axis1=1, axis2=2))
        reaches = np.minimum(extents + 0.5, self._sizes - 1).astype(np.int64)
        shifts = nearest - voxels_of(nuclei)
        found: list[tuple[Integers, Integers, NDArray[np.float32]]] = []
        boxes, kinds = np.unique(reaches, axis=0, return_inverse=True)
        for kind, reach in enumerate(boxes):
            steps = np.indices(2 * reach + 1).reshape(3, -1).T - reach
            alike = np.flatnonzero(kinds.ravel() == kind)
            for rows in np.array_split(alike, len(alike) * len(steps) // _BATCH_VOXELS + 1):
                apart = (steps + shifts[rows, None]).astype(np.float32)
                depth = np.einsum("nvi,nvi->nv", apart @ matrices[rows].astype(np.float32), apart)
                which, step = np.nonzero(depth <= 1)
                places = nearest[rows[which]] + steps[step]
                inside = ((places >= 0) & (places < self._sizes)).all(axis=1)
                flat = np.ravel_multi_index(tuple(places[inside].T), tuple(self._sizes))
                found.append((flat, rows[which[inside]], depth[which, step][inside]))
        voxels, owners, depths = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(voxels << 16 | (depths * 65535).astype(np.int64), kind="stable")
        first = order[np.diff(voxels[order], prepend=-1) > 0]
        return voxels[first], owners[first]

    def _centres(self, nuclei: Nuclei, t: int) -> Integers:
        """A voxel for each nucleus: its centre's, or the next along the row that is free."""
        spare, steps = math.prod(self.shape) - len(nuclei), np.arange(len(nuclei))
        if spare < 0:
            raise RunError(f"frame {t} has more nuclei than voxels")
        wanted = np.ravel_multi_index(tuple(self._nearest(nuclei).T), tuple(self._sizes))
        order, centres = np.argsort(wanted, kind="stable"), np.empty(len(nuclei), np.int64)
        centres[order] = np.maximum.accumulate(wanted[order] - steps).clip(max=spare) + steps
        return centres
