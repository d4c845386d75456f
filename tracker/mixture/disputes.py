"""Supervoxels in which two tracked nuclei have run together."""

import numpy as np

from livelineage.tracker.mixture.motion import Motion
from livelineage.tracker.neighbours import nearest
from livelineage.tracker.segmentation import moments
from livelineage.tracker.segmentation.supervoxels import Supervoxels

_REACH = 2.2  # radii from a dead Gaussian to a supervoxel that may have swallowed its nucleus


def settle_disputes(supervoxels: Supervoxels, motion: Motion) -> None:
    """Cut a supervoxel between the Gaussian that owns it and one that died beside it."""
    fit, prior = motion.fit, motion.prior
    centres, dead = moments.centres(supervoxels.sums), np.flatnonzero(~fit.alive)
    if not len(centres) or not len(dead):
        return
    distances, found = nearest(centres, prior.means[dead], 3, _REACH)
    # Of the supervoxels near it, a large one is likelier to hold two nuclei than a speck is.
    sizes = np.append(supervoxels.sums[:, moments.VOLUME], 1)[found]
    claims = np.where(fit.owners[found] >= 0, sizes * np.exp(-(distances**2)), 0)
    order = np.argsort(-claims.max(axis=1), kind="stable")[: (claims.max(axis=1) > 0).sum()]
    rows, first = np.unique(found[order, claims.argmax(axis=1)[order]], return_index=True)
    lost, owner = prior.means[dead[order[first]]], prior.means[fit.owners[rows]]
    normals = lost - owner
    offsets = (normals * (lost + owner)).sum(axis=1) / 2
    supervoxels.recut(rows, np.column_stack([normals, offsets]))
