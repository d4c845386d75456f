"""The specimen's surface in each frame: the convex hull of its nuclei's centres."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.spatial import ConvexHull, KDTree, QhullError

from livelineage.analysis.forest import Flags, Forest, Rows, Values
from livelineage.store import Run
from livelineage.store.grid import Grid

Side = Literal["all", "low-z", "high-z"]
"""Where the outside is: all round, or beyond one face of a sheet."""

_EDGE_RADII = 1.5  # a centre this near the image's edge belongs to a nucleus that may be cut
_STRAY_SPACINGS = 3
_MAX_CORNERS = 1000
_BLEND = 0.1  # radii
_BLOCK = 256  # nuclei whose distances to all faces fit in the processor's cache


@dataclass(frozen=True)
class Depths:
    """Both are NaN in a frame without a surface."""

    side: Side | None
    """None if the outside cannot be told."""
    depths: Values
    """Of each nucleus."""
    normals: Values
    """For each track that divides, the outward normal of the surface nearest its last nucleus."""


class Walls:
    """The edges of the tracked part of a run's images."""

    def __init__(self, run: Run) -> None:
        info = run.info
        self._grid, self._offsets = Grid(info), [frame.offset_um for frame in run.timeline()]
        self._bounds = np.array([[-np.inf] * 3, [np.inf] * 3])
        for axis, size in zip((2, 1, 0), reversed(info.shape or ()), strict=False):
            if size > 1:
                crop = info.settings.get("crop", {}).get("zyx"[axis]) or (0, np.inf)
                self._bounds[:, axis] = np.divide(crop, self._grid.spacing[axis]).clip(0, size - 1)

    def touched(self, forest: Forest, t: int) -> Flags:
        """For each nucleus of a frame, whether it is at the low and the high wall of each axis."""
        rows = forest.frames[t]
        voxels = self._grid.voxels(forest.centres[rows].astype(float), self._offsets[t])
        gaps = np.stack([voxels - self._bounds[0], self._bounds[1] - voxels], 1)
        touched: Flags = gaps * self._grid.spacing < _EDGE_RADII * typical_radius(forest, rows)
        return touched


def typical_radius(forest: Forest, rows: slice) -> float:
    """The median radius of some nuclei."""
    return float(np.median(np.nan_to_num(forest.radii[rows])))


def is_flat(forest: Forest) -> bool:
    """Whether the movie is 2D."""
    return not len(forest) or not np.ptp(forest.centres[:, 0])


def fullest_frame(forest: Forest) -> int:
    """The first frame with the most nuclei."""
    return max(forest.frames, key=lambda t: forest.frames[t].stop - forest.frames[t].start)


def find_depths(forest: Forest, walls: Walls, side: Side | None = None) -> Depths:
    """Measure every nucleus. Without `side`, it is told from the specimen's shape."""
    depths = np.full(len(forest), np.nan, np.float32)
    normals = np.full((len(forest.firsts), 3), np.nan)
    axes = slice(int(is_flat(forest)), 3)
    side = "all" if axes.start else side or _outside(forest, walls)
    for t, rows in forest.frames.items() if side else ():
        # Centred, so that single precision is enough.
        points = forest.centres[rows, axes] - forest.centres[rows, axes].mean(axis=0)
        faces = _faces(points, walls.touched(forest, t), side).astype(np.float32)
        if not len(faces):
            continue
        lifted, heights = np.column_stack([points, np.ones_like(points[:, 0])]), []
        for start in range(0, len(points), _BLOCK):
            heights.append((lifted[start : start + _BLOCK] @ faces.T).max(axis=1))
        depths[rows] = (-np.concatenate(heights)).clip(0)
        mothers = forest.children[rows] > 1
        outward = _normals(lifted[mothers] @ faces.T, faces[:, :-1], typical_radius(forest, rows))
        normals[forest.tracks[rows][mothers]] = np.pad(outward, ((0, 0), (axes.start, 0)))
    return Depths(side, depths, normals)


def _normals(heights: Values, normals: Values, radius: float) -> Values:
    """Blend the faces that are about equally near, as all are that meet at a nucleus."""
    weights = np.exp((heights - heights.max(axis=1, keepdims=True)) / (_BLEND * radius + 1e-3))
    blend = weights @ normals
    unit: Values = blend / np.linalg.norm(blend, axis=1, keepdims=True).clip(1e-9)
    return unit


def _outside(forest: Forest, walls: Walls) -> Side | None:
    """A patch of tissue that fills the view has its outside where it bulges."""
    t = fullest_frame(forest)
    points = forest.centres[forest.frames[t]].astype(float)
    if walls.touched(forest, t)[:, :, 1:].sum(axis=0).min() < max(2, len(points) / 200):
        return "all"
    y, x = (points[:, 1:] - points[:, 1:].mean(axis=0)).T
    terms = np.column_stack([y * y, x * x, y * x, y, x, np.ones_like(x)])
    weights = np.linalg.lstsq(terms, points[:, 0])[0]
    sag = weights[:2] @ terms[:, :2].max(axis=0)
    scatter = np.std(points[:, 0] - terms @ weights)
    if abs(sag) <= max(typical_radius(forest, forest.frames[t]), scatter):
        return None
    return "low-z" if sag > 0 else "high-z"


def _faces(points: Values, touched: Flags, side: Side | None) -> Values:
    """Rows of an outward normal and an offset, without the faces that the image's edge made."""
    with suppress(QhullError):  # too few nuclei, or all in one plane
        corners = _corners(points)
        hull = ConvexHull(points[corners])
        at_wall = touched[corners].sum(axis=(1, 2)) > 0
        real = ~at_wall[hull.simplices].all(axis=1)
        if side != "all":
            real = hull.equations[:, 0] * (1 if side == "high-z" else -1) > 0.5
        faces: Values = hull.equations[real]
        return faces
    return np.empty((0, points.shape[1] + 1))


def _corners(points: Values) -> Rows:
    """The rows that span the hull, leaving out specks that lie far from all other nuclei."""
    rows: Rows = np.arange(len(points))
    if len(points) > 20:
        tree = KDTree(points, balanced_tree=False, compact_nodes=False)
        gaps = tree.query(points, [3])[0][:, 0]
        rows = rows[gaps <= _STRAY_SPACINGS * np.median(gaps)]
    rows = rows[ConvexHull(points[rows]).vertices]
    if len(rows) > _MAX_CORNERS:  # so that a nucleus costs the same however many there are
        directions = even_directions(_MAX_CORNERS)[:, -points.shape[1] :] / points[rows].std(axis=0)
        extremes: Rows = (directions @ points[rows].T).argmax(axis=1)
        rows = rows[np.unique(extremes)]
    return np.asarray(rows)


def even_directions(count: int) -> Values:
    """Unit vectors spread over the sphere on a Fibonacci spiral."""
    height, turn = 1 - (2 * np.arange(count) + 1) / count, np.pi * (3 - 5**0.5) * np.arange(count)
    ring = np.sqrt(1 - height**2)
    return np.column_stack([height, ring * np.cos(turn), ring * np.sin(turn)])
