"""Candidate nuclei: the regions of the hierarchy, described and judged by their looks."""

from dataclasses import dataclass

import numpy as np

from livelineage.classifiers.network import Network
from livelineage.tracker.arrays import Flags, Floats, Ints, pick, table
from livelineage.tracker.device.cpu import by_rows
from livelineage.tracker.device.kernel import compiled
from livelineage.tracker.segmentation import moments
from livelineage.tracker.segmentation.hierarchy import Hierarchy, build_hierarchy
from livelineage.tracker.segmentation.profiles import profiles
from livelineage.tracker.segmentation.view import View

# Columns of `Candidates.looks`: log-odds of being these things.
NUCLEUS, MOTHER, DAUGHTER, SEVERAL, DEBRIS = range(5)
# Columns of `Candidates.measures`, all logarithms.
MASS, VOLUME, PEAK, BRIGHTNESS, LIGHT, LONGEST, SHORTEST, ROUGHNESS = range(8)


@dataclass(frozen=True)
class Candidates:
    """One row for each region of a hierarchy. Lengths are in the specimen's micrometres."""

    hierarchy: Hierarchy
    centres: Floats
    covariances: Floats
    axes: Floats
    """Directions of the longest and the shortest axis, in the space of nuclear radii."""
    measures: Floats
    traits: Floats
    """What `Population` follows."""
    margins: Floats
    features: Floats
    looks: Floats


def wholeness(margins: Floats) -> Floats:
    """Less weight for nuclei that the image's edge cuts."""
    return np.where(np.minimum(*margins.T) > 0.9, 1.0, 0.3)


def setting(view: View) -> Floats:
    """What all candidates of a frame have in common."""
    image, typical = view.image, view.population
    step = np.log(image.step / view.radii) * (not image.flat, 1, 1)
    shape = np.log([typical.axial_radius / typical.radius, typical.volume, typical.contrast])
    spreads = np.log([typical.volume_spread, typical.peak_spread])
    return np.array([image.flat, *step[:2], *shape, *spreads, view.clarity])


def find_candidates(view: View, owners: Ints, appearance: Network) -> Candidates:
    """Describe every region in terms free of scale and brightness, and classify it."""
    typical, flat, supervoxels = view.population, view.image.flat, view.supervoxels
    distances, neighbours = view.neighbours
    tree = build_hierarchy(supervoxels, owners, neighbours, distances, flat)
    sums, peaks, dimensions = np.asfortranarray(tree.sums), tree.peaks, 3 - flat
    local, covariances = moments.centres(sums), moments.covariances(sums)
    lengths, directions, levels = profiles(view, tree)
    lengths = np.log(table(lengths))

    voxels = sums[:, moments.VOLUME]
    light = np.maximum(sums[:, moments.LIGHT] / voxels, 1e-3 * peaks**2)
    rim = sums[:, moments.RIM_LIGHT] / (sums[:, moments.RIM_VOXELS] + 1e-9)
    brightness = np.maximum(light - rim, 0.02 * light)
    variance = np.maximum(sums[:, moments.LIGHT_SQUARED] / voxels - light**2, 0)
    roughness = np.log(np.sqrt(variance) / brightness + 0.02)
    volume = np.log(voxels * view.voxel_volume)
    ball = np.log(view.radii[int(flat) :].prod() * (np.pi if flat else 4 / 3 * np.pi))
    extent = np.diagonal(covariances, axis1=1, axis2=2) / moments.ball_variance(flat)
    extent = np.log(table(extent[:, 0], (extent[:, 1] + extent[:, 2]) / 2)) / 2
    traits = table(
        extent + np.log(view.radii[:2]),
        np.log(peaks),
        volume - ball,
        np.log(brightness / peaks**2),
        np.log(brightness / light),
    )
    size = volume - ball - np.log(typical.volume)
    height = np.log(peaks / typical.peak)
    margins = view.margins(local)

    around = table(np.append(supervoxels.peaks, 0)[neighbours])
    around = table(
        around[:, :3].max(axis=1), around.mean(axis=1), distances[:, [0, 2, 5]].clip(0, 9)
    )
    around = pick(around, tree.summits)
    features = table(
        np.abs(size) + np.abs(height),
        size,
        _arcsinh(size / typical.volume_spread),
        height,
        _arcsinh(height / typical.peak_spread),
        np.log(np.minimum(peaks / view.image.noise, 1000)),
        lengths,
        extent,
        np.abs(directions[:, [0, 2], 0]),
        volume - ball - lengths[:, :dimensions].sum(axis=1),
        sums[:, moments.RESPONSE] / voxels / peaks,
        traits[:, 4] - np.log(typical.brightness),
        traits[:, 5] - np.log(typical.contrast),
        roughness,
        levels,
        _kinship(
            tree.parents,
            tree.children,
            tree.saddles,
            tree.pieces,
            peaks,
            voxels,
            np.ascontiguousarray(local),
        ),
        np.log(around[:, :2] / peaks[:, None] + 0.05),
        np.log(around[:, 2:] + 0.1),
        margins,
        setting(view)[None],
    )
    ends = [0, dimensions - 1]
    measures = table(
        volume + np.log(brightness),
        volume,
        np.log(peaks),
        np.log(brightness),
        volume + np.log(light),
        lengths[:, ends] + np.log(typical.radius),
        roughness,
    )
    return Candidates(
        tree,
        local * view.radii + view.origin,
        covariances * np.outer(view.radii, view.radii),
        directions[:, ends],
        measures,
        traits,
        margins,
        features,
        by_rows(appearance, features),
    )


def _arcsinh(values: Floats) -> Floats:
    """NumPy's own has no vector form on most processors."""
    sizes = np.abs(values, dtype=np.float32)
    return np.asarray(np.copysign(np.log(sizes + np.sqrt(sizes**2 + 1)), values))


@compiled
def _kinship(
    parents: Ints,
    children: Ints,
    saddles: Floats,
    pieces: Floats,
    peaks: Floats,
    voxels: Floats,
    centres: Floats,
) -> Floats:
    """How each region's two children meet, and how it meets its own sibling."""
    result = np.zeros((len(parents), 13), np.float32)
    for region in range(len(parents)):
        result[region, 0] = np.log(np.float32(pieces[region]))
        result[region, 1] = pieces[region] == 1
        for column, joint in ((2, region), (7, parents[region])):
            if joint < 0 or children[joint, 0] < 0:
                continue
            own, other = children[joint, 0], children[joint, 1]
            if other == region or (joint == region and peaks[other] > peaks[own]):
                own, other = other, own
            apart = 0.0
            for axis in range(3):
                apart += (centres[own, axis] - centres[other, axis]) ** 2
            result[region, column] = 1
            result[region, column + 1] = min(saddles[joint] / min(peaks[own], peaks[other]), 1)
            result[region, column + 2] = np.log(np.float32(peaks[other] / peaks[own]))
            result[region, column + 3] = np.log(np.float32(voxels[other] / voxels[own]))
            result[region, column + 4] = np.sqrt(apart)
        result[region, 12] = parents[region] >= 0 and parents[parents[region]] >= 0
    return result


def pruned_parents(parents: Ints, kept: Flags) -> Ints:
    """The forest of the kept regions, numbered among themselves."""
    return _kept_ancestors(parents, kept, np.cumsum(kept) - 1)[kept]


@compiled
def _kept_ancestors(parents: Ints, kept: Flags, numbers: Ints) -> Ints:
    above = np.full(len(parents), -1)
    for region in range(len(parents) - 1, -1, -1):
        parent = parents[region]
        if parent >= 0:
            above[region] = numbers[parent] if kept[parent] else above[parent]
    return above
