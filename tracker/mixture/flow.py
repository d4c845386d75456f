"""Sparse optical flow: where each patch of the last frame's nuclei lies in the new image.

A patch is a nucleus with its neighbours. It is tried on every supervoxel within reach, and
neighbouring patches then settle on displacements that agree, which allows bending.
"""

import numpy as np
from numpy import float32

from livelineage.tracker.arrays import Floats, Ints
from livelineage.tracker.device.base import Device
from livelineage.tracker.device.kernel import Array, compiled, kernel, team, teams
from livelineage.tracker.mixture.consensus import consensus
from livelineage.tracker.neighbours import nearest, nearest_others
from livelineage.tracker.segmentation.interpolation import interpolate

_PATCH = 14  # nuclei
_PATCHES = 600  # all nuclei up to this many; beyond it, one in six
_TRIALS = 250  # supervoxels tried for each patch
_FINALISTS = 8
_UNSEEN = 0.4  # the match of a nucleus that would lie outside the image


def optical_flow(
    device: Device, response: Array, step: Floats, nuclei: Floats, peaks: Floats, targets: Floats
) -> Floats:
    """Displacement of each nucleus. Lengths, `step` of a voxel included, are in nuclear radii."""
    count = len(nuclei)
    chosen = np.linspace(0, count - 1, max(min(count, _PATCHES), count // 6)).astype(int)
    anchors = nuclei[chosen]
    patches = nearest(nuclei, anchors, min(_PATCH, count))[1]
    trials = targets[nearest(targets, anchors, min(_TRIALS, len(targets)))[1]] - anchors[:, None]
    matches = device.xp.zeros(trials.shape[:2])
    tables = map(device.upload, (nuclei / step, peaks, patches, trials / step))
    device.run(
        _match,
        trials.shape[0] * trials.shape[1],
        response.reshape(-1),
        *response.shape,
        *tables,
        matches,
    )

    scores = device.download(matches) - 0.004 * np.linalg.norm(trials, axis=2)
    best = np.argsort(-scores, axis=1, kind="stable")[:, :_FINALISTS]
    trials = np.take_along_axis(trials, best[:, :, None], 1)
    distances, neighbours = nearest_others(anchors, 16)
    support = _agree(trials, np.take_along_axis(scores, best, 1), neighbours, distances)
    moves = trials[np.arange(len(trials)), support.argmax(axis=1)]

    distances, neighbours = nearest(anchors, nuclei, 8)
    trust = support.max(axis=1) ** 2
    weights = 10 * trust[neighbours] / (1 + (distances / 3) ** 2)
    return consensus(neighbours, weights, moves, 0.5)


@kernel
def _match(
    start: int,
    stop: int,
    response: Array,
    nz: int,
    ny: int,
    nx: int,
    nuclei: Array,
    peaks: Array,
    patches: Array,
    trials: Array,
    matches: Array,
) -> None:
    """The mean likeness, from 0 to 1, of each moved nucleus's peak and the new response there."""
    for item in range(start + team(), stop, teams()):
        patch = item // trials.shape[1]
        trial = item % trials.shape[1]
        total = 0.0
        for member in range(patches.shape[1]):
            k = patches[patch, member]
            z = nuclei[k, 0] + trials[patch, trial, 0]
            y = nuclei[k, 1] + trials[patch, trial, 1]
            x = nuclei[k, 2] + trials[patch, trial, 2]
            if min(min(z, y), x) < -1 or z > nz or y > ny or x > nx:
                total += _UNSEEN
            else:
                ratio = (
                    interpolate(response, nz, ny, nx, float32(z), float32(y), float32(x)) / peaks[k]
                )
                total += max(ratio, 0.0) if ratio < 1 else 1 / ratio
        matches[patch, trial] = total / patches.shape[1]


@compiled
def _agree(trials: Floats, scores: Floats, neighbours: Ints, distances: Floats) -> Floats:
    """Each trial's own match plus the support of the neighbouring patches, by mean field."""
    support = scores.copy()
    shares = np.empty_like(scores)
    for _ in range(5):
        for patch in range(len(trials)):
            shares[patch] = np.exp(10 * (support[patch] - support[patch].max()))
            shares[patch] /= shares[patch].sum()
        for patch in range(len(trials)):
            for trial in range(trials.shape[1]):
                backing = 0.0
                for j in range(neighbours.shape[1]):
                    other = neighbours[patch, j]
                    if other >= 0:
                        slack = (0.5 + 0.1 * distances[patch, j]) ** 2
                        for rival in range(trials.shape[1]):
                            apart = 0.0
                            for axis in range(3):
                                apart += (
                                    trials[patch, trial, axis] - trials[other, rival, axis]
                                ) ** 2
                            backing += shares[other, rival] / (1 + apart / slack) ** 2
                support[patch, trial] = scores[patch, trial] + backing / neighbours.shape[1]
    return support
