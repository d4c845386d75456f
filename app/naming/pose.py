"""How an embryo lies: the map from its micrometres to the atlas's."""

import numpy as np
from scipy.spatial import KDTree

from livelineage.tracker.arrays import Floats

# In square micrometres, against the nuclei's summed squares. A few nuclei get a rigid map, and
# hundreds an affine one, which takes out the squeeze of the coverslip.
_STIFFNESS = 300.0
_NEIGHBOURS, _REACH, _SHRINKAGE = 12, 6.0, 0.7


def align(
    points: Floats, places: Floats, weights: Floats, hand: float, stiffness: float = _STIFFNESS
) -> Floats:
    """The pose that puts points on places: three rows of a matrix, and a shift.

    `hand` is -1 for a mirror image of the atlas, and otherwise 1.
    """
    here, there = (np.einsum("n,ni->i", weights, each) / weights.sum() for each in (points, places))
    points, places = points - here, places - there
    cross = np.einsum("ni,nj->ij", weights[:, None] * places, points)
    spread = np.einsum("ni,nj->ij", weights[:, None] * places, places)
    left, sizes, right = np.linalg.svd(cross)
    signs = np.array([1, 1, hand * np.sign(np.linalg.det(left @ right))])
    rigid = (left * signs) @ right * (sizes @ signs + 1e-6) / (np.trace(spread) + 1e-6)
    # The atlas is the regressor, being the one without noise.
    forward = np.linalg.solve(spread + stiffness * np.eye(3), cross + stiffness * rigid)
    matrix = np.linalg.inv(forward + 1e-9 * np.eye(3))
    return np.vstack([matrix, there - here @ matrix])


def apply(pose: Floats, points: Floats) -> Floats:
    """The points in the atlas's space."""
    return np.asarray(np.einsum("ni,ij->nj", points, pose[:3]) + pose[3])


def local_shifts(points: Floats, errors: Floats, weights: Floats) -> Floats:
    """How far each nucleus's neighbours lie from their places in the atlas, on average."""
    count = min(_NEIGHBOURS + 1, len(points))
    distances, near = KDTree(points).query(points, np.arange(1, count + 1))
    shares = (weights[near] * np.exp(-0.5 * (distances / _REACH) ** 2))[:, 1:]
    total = np.einsum("nk,nki->ni", shares, errors[near[:, 1:]])
    return np.asarray(total / (shares.sum(axis=1, keepdims=True) + _SHRINKAGE))
