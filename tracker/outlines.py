"""The voxels of a frame's nodes, kept until the frame is final, and the label image they give."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from livelineage.tracker.arrays import Floats, Ints
from livelineage.tracker.device.kernel import compiled
from livelineage.tracker.intake import Geometry
from livelineage.tracker.segmentation.hierarchy import Hierarchy
from livelineage.tracker.segmentation.moments import ball_variance
from livelineage.tracker.segmentation.view import View
from livelineage.tracker.window.nodes import Nodes

Labels = NDArray[np.uint32]


@dataclass(frozen=True)
class Outlines:
    """The foreground of the working grid, in stretches that belong to one node."""

    shape: Ints
    voxels: NDArray[np.unsignedinteger]
    heights: NDArray[np.uint8]
    """Each voxel's response, with its supervoxel's peak at 255."""
    edge: float
    """The height at which a nucleus ends."""
    owners: Ints
    """The smallest node that holds each stretch."""
    lengths: Ints


def outline(view: View, tree: Hierarchy, nodes: Nodes) -> Outlines:
    """Note which voxels lie in which node."""
    device, supervoxels, response = view.image.device, view.supervoxels, view.image.response
    source = supervoxels.voxels
    voxels, starts = map(device.download, (source.basins.voxels, source.basins.starts))
    heights = device.download(response.reshape(-1)[source.basins.voxels])
    holders = np.full(len(tree.parents), -1)
    holders[nodes.regions] = np.arange(len(nodes))
    _inherit(tree.parents, holders)
    whole = np.flatnonzero(tree.pieces == 1)
    parts = np.where(tree.children[whole] >= 0, tree.children[whole], whole[:, None])
    shape = np.array(response.shape)
    owners, shares = _assign(
        voxels,
        starts,
        heights,
        source.members,
        supervoxels.spans,
        supervoxels.peaks,
        supervoxels.cuts * (*source.step, 1),
        holders[parts],
        shape,
    )
    kept = owners >= 0
    owners = owners[kept]
    firsts = np.flatnonzero(np.diff(owners, prepend=-1))
    return Outlines(
        shape,
        voxels[kept].astype(np.min_scalar_type(shape.prod())),
        shares[kept],
        255 * source.trim,
        owners[firsts],
        np.diff(firsts, append=len(owners)),
    )


def draw_labels(
    outlines: Outlines, nodes: Nodes, chosen: Ints, offset: Floats, geometry: Geometry
) -> Labels:
    """An image of the frame's shape, in which the `chosen` nodes are numbered from 1.

    Every one gets at least a voxel. One that was not seen is an ellipsoid on the background.
    """
    numbers = np.full(len(nodes), -1)
    numbers[chosen] = np.arange(len(chosen))
    _inherit(nodes.parents, numbers)
    coarse, heights = np.zeros(outlines.shape, np.uint32), np.zeros(outlines.shape, np.uint8)
    coarse.reshape(-1)[outlines.voxels] = np.repeat(numbers[outlines.owners] + 1, outlines.lengths)
    heights.reshape(-1)[outlines.voxels] = outlines.heights * (coarse.flat[outlines.voxels] > 0)

    labels = np.zeros(geometry.shape, np.uint32)
    tracked = labels.reshape(-1, *labels.shape[-2:])[geometry.box]
    sizes = np.zeros(len(chosen) + 1, np.int64)
    z, y, x = map(_between, outlines.shape, tracked.shape)
    _enlarge(coarse, heights, outlines.edge, *z, *y, *x, tracked, sizes)
    unseen = np.flatnonzero(sizes[1:] == 0)
    step = geometry.voxel_size
    centres = (nodes.centres[chosen[unseen]] - offset - geometry.corner) / step
    shapes = nodes.covariances[chosen[unseen]] / np.outer(step, step) / ball_variance(geometry.flat)
    reaches = np.sqrt(np.diagonal(shapes, axis1=1, axis2=2))
    _add_ellipsoids(unseen + 1, centres, np.linalg.inv(shapes), reaches, tracked, sizes)
    return labels


def _between(cells: int, length: int) -> tuple[Ints, Floats]:
    """Where the pixels after each coarse cell's centre begin, and how far beyond it each lies."""
    places = ((np.arange(length) + 0.5) * cells / length - 0.5).clip(0, cells - 1)
    return np.searchsorted(places, np.arange(cells + 1)), places % 1


@compiled
def _inherit(parents: Ints, values: Ints) -> None:
    """Give each member of a forest that has no value (-1) its parent's."""
    for node in range(len(parents) - 1, -1, -1):
        if values[node] < 0 and parents[node] >= 0:
            values[node] = values[parents[node]]


@compiled
def _assign(
    voxels: Ints,
    starts: Ints,
    heights: Floats,
    members: Ints,
    spans: Ints,
    peaks: Floats,
    cuts: Floats,
    holders: Ints,
    shape: Ints,
) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    owners, shares = np.full(len(voxels), -1, np.int32), np.zeros(len(voxels), np.uint8)
    for item in range(len(spans)):
        for member in range(spans[item, 0], spans[item, 1]):
            for i in range(starts[members[member]], starts[members[member] + 1]):
                line, x = divmod(voxels[i], shape[2])
                z, y = divmod(line, shape[1])
                beyond = z * cuts[item, 0] + y * cuts[item, 1] + x * cuts[item, 2] > cuts[item, 3]
                owners[i] = holders[item, int(beyond)]
                shares[i] = int(255 * heights[i] / peaks[item])
    return owners, shares


@compiled
def _enlarge(
    coarse: Labels,
    heights: NDArray[np.uint8],
    edge: float,
    z_firsts: Ints,
    z_beyond: Floats,
    y_firsts: Ints,
    y_beyond: Floats,
    x_firsts: Ints,
    x_beyond: Floats,
    labels: Labels,
    sizes: Ints,
) -> None:
    """Where the interpolated height passes the edge, take the label that adds most to it."""
    nz, ny, nx = coarse.shape
    owners, levels = np.zeros(8, np.uint32), np.zeros(8)
    for k, j, i in np.ndindex(coarse.shape):
        highest = 0.0
        for c in range(8):
            corner = min(k + c // 4, nz - 1), min(j + c // 2 % 2, ny - 1), min(i + c % 2, nx - 1)
            owners[c], levels[c] = coarse[corner], heights[corner]
            highest = max(highest, levels[c])
        if highest <= edge:
            continue
        for z in range(z_firsts[k], z_firsts[k + 1]):
            for y in range(y_firsts[j], y_firsts[j + 1]):
                for x in range(x_firsts[i], x_firsts[i + 1]):
                    total, most, owner = 0.0, 0.0, owners[0]
                    for c in range(8):
                        share = levels[c] * (z_beyond[z] if c // 4 else 1 - z_beyond[z])
                        share *= y_beyond[y] if c // 2 % 2 else 1 - y_beyond[y]
                        share *= x_beyond[x] if c % 2 else 1 - x_beyond[x]
                        total += share
                        if share > most:
                            most, owner = share, owners[c]
                    if total > edge:
                        labels[z, y, x] = owner
                        sizes[owner] += 1


@compiled
def _add_ellipsoids(
    numbers: Ints, centres: Floats, forms: Floats, reaches: Floats, labels: Labels, sizes: Ints
) -> None:
    """Fill the background in each. If there is none, take the most central voxel to be spared."""
    nz, ny, nx = labels.shape
    for n, number in enumerate(numbers):
        w, v, u = centres[n]
        k, j, i = min(max(w, 0), nz - 1), min(max(v, 0), ny - 1), min(max(u, 0), nx - 1)
        least, spare, form = np.inf, (0, 0, 0), forms[n]
        for z in range(max(int(k - reaches[n, 0]) - 1, 0), min(int(k + reaches[n, 0]) + 2, nz)):
            for y in range(max(int(j - reaches[n, 1]) - 1, 0), min(int(j + reaches[n, 1]) + 2, ny)):
                for x in range(
                    max(int(i - reaches[n, 2]) - 1, 0), min(int(i + reaches[n, 2]) + 2, nx)
                ):
                    a, b, c, owner = (z - w) * (nz > 1), y - v, x - u, labels[z, y, x]
                    squared = a * a * form[0, 0] + b * b * form[1, 1] + c * c * form[2, 2]
                    squared += 2 * (a * b * form[0, 1] + a * c * form[0, 2] + b * c * form[1, 2])
                    if owner == 0 and squared < 1:
                        labels[z, y, x] = number
                        sizes[number] += 1
                    elif squared < least and (owner == 0 or sizes[owner] > 1):
                        least, spare = squared, (z, y, x)
        if sizes[number] == 0 and least < np.inf:
            sizes[labels[spare]] -= 1
            labels[spare], sizes[number] = number, 1
