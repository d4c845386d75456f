"""TGMM's result: an XML of Gaussians and an .svb of supervoxels for each frame."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from livelineage.export.csv import csv_table
from livelineage.export.job import Job, Linked
from livelineage.export.regions import Regions, precisions, voxels_of
from livelineage.export.text import attributes, join, lines
from livelineage.store.grid import Floats, Grid
from livelineage.store.masks import Labels

_SURE = 0.9
_PRIOR_NU = 4
# Unpadded, and so as long as five of the voxel indices that follow it.
_SUPERVOXEL = np.dtype([("frame", "<i4"), ("bytes", "<u8"), ("sizes", "<u8", 3), ("count", "<u4")])


def write_tgmm(job: Job, folder: Path) -> None:
    """Each nucleus is one supervoxel. nuclei.csv has the columns that the XML has no place for."""
    folder.mkdir()
    regions, grid = Regions(job), Grid(job.info)
    with csv_table(job, folder / "nuclei.csv", "tgmm_id") as table:
        for linked in job.linked():
            frame, count = linked.frame, len(linked.nuclei)
            stem = folder / f"GMEMfinalResult_frame{frame.t:04}"
            stem.with_suffix(".xml").write_bytes(_xml(linked, grid))
            stem.with_suffix(".svb").write_bytes(_svb(regions.image(frame), frame.t, count))
            table.add(frame, np.arange(count))


def _xml(linked: Linked, grid: Grid) -> bytes:
    nuclei, rows = linked.nuclei, np.arange(len(linked.nuclei))
    # The covariance is the inverse of nu·W, and viewers draw the ellipsoid at two sigma.
    precision = 4 * precisions(nuclei, grid)[:, ::-1, ::-1].reshape(-1, 9)
    weight = np.where(nuclei["intensity"] > 0, nuclei["intensity"], 1)
    mean = _listed(voxels_of(nuclei)[:, ::-1])
    values = {
        "id": rows,
        "lineage": linked.lineages,
        "parent": linked.parents,
        "dims": "3",
        "splitScore": np.where(nuclei["confidence"] >= _SURE, 3, 0),
        "scale": f"1 1 {grid.spacing[0] / grid.spacing[2]:g} ",
        "nu": weight,
        "beta": weight,
        "alpha": weight,
        "m": mean,
        "W": _listed(precision / weight[:, None]),
        "nuPrior": str(_PRIOR_NU),
        "betaPrior": "-1",
        "alphaPrior": "0",
        "distMRFPrior": "0",
        "mPrior": mean,
        "WPrior": _listed(precision / _PRIOR_NU),
        "svIdx": join(rows, " "),
    }
    body = lines("<GaussianMixtureModel", *attributes(values), ">\n</GaussianMixtureModel>\n")
    return b'<?xml version="1.0" encoding="utf-8"?>\n<document>\n' + body + b"</document>\n"


def _listed(values: Floats) -> pa.Array:
    return join(*(part for column in values.T for part in (column, " ")))


def _svb(image: Labels, t: int, count: int) -> bytes:
    voxels = np.flatnonzero(image)
    rows = image.ravel()[voxels] - 1
    headers = np.zeros(count, _SUPERVOXEL)
    headers["frame"], headers["bytes"] = t, 4 * image.size
    headers["sizes"] = (*image.shape[::-1], 1)[:3]
    headers["count"] = counts = np.bincount(rows, minlength=count)
    grouped = voxels[np.argsort(rows, kind="stable")].astype("<u8")
    words = np.insert(grouped, np.repeat(np.cumsum(counts) - counts, 5), headers.view("<u8"))
    return count.to_bytes(4, "little") + words.tobytes()
