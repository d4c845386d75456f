"""AceTree's zip of nuclei, and the XML that opens it."""

from itertools import chain, pairwise
from pathlib import Path
from xml.sax.saxutils import quoteattr
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from pyarrow import compute

from livelineage.acquisition.stream import intensity_column
from livelineage.export.job import Integers, Job, Linked
from livelineage.export.staging import SIGNATURE
from livelineage.export.text import Part, lines, names_of
from livelineage.store.grid import Floats, Grid

_LEAST_DIGITS = 3


def write_acetree(job: Job, file: Path) -> None:
    """The reporter is the first of the other channels."""
    z, y, x = Grid(job.info).spacing.tolist()
    if not np.isclose(y, x, rtol=0.01) or job.info.affine:
        job.notes.append("AceTree takes pixels as square and stacks as upright; these are not.")
    reporter = next(map(intensity_column, job.info.channels), None)
    with ZipFile(file, "x", ZIP_DEFLATED, compresslevel=1) as archive:
        for now, after in pairwise(chain(job.linked(), [None])):
            if now is not None:
                name = f"nuclei/t{now.frame.t + 1:0{_LEAST_DIGITS}}-nuclei"
                archive.writestr(name, _nuclei(now, after, x, reporter))
        archive.writestr("parameters/livelineage-parameters", "")
    if file.suffix.lower() == ".xml":
        return
    planes = (1, *(job.info.shape or ()))[-3]
    file.with_suffix(".xml").write_text(
        f'<?xml version="1.0" encoding="utf-8"?>\n<!-- {SIGNATURE} -->\n<embryo>\n'
        f"<nuclei file={quoteattr('./' + file.name)}/>\n"
        f"<image file={quoteattr(job.info.images or '')}/>\n"
        f'<end index="{job.stop}"/>\n<naming method="2"/>\n'
        f'<resolution xyRes="{x:g}" zRes="{z:g}" planeEnd="{planes}"/>\n</embryo>\n',
        "utf-8",
        "replace",
    )


def _nuclei(now: Linked, after: Linked | None, pixel: float, reporter: str | None) -> bytes:
    nuclei, count = now.nuclei, len(now.nuclei)
    first, last = np.full((2, count + 1), -1)  # the spare one takes those without a parent
    if after is not None:
        children = np.arange(1, len(after.parents) + 1)
        np.maximum.at(last, after.parents, children)
        first[:] = last
        np.minimum.at(first, after.parents, children)
    # A name ends at a comma, and AceTree keeps one only if it is given as assigned too.
    names = compute.replace_substring_regex(
        names_of(nuclei, "Nuc", "track_id"), r'[,"\x00-\x1f]', "_"
    )
    named = nuclei["name"] != "" if "name" in (nuclei.dtype.names or ()) else np.zeros(count, bool)
    level = _whole(nuclei[reporter]) if reporter else "0"
    fields: list[Part] = [
        np.arange(1, count + 1), "1", np.where(now.parents < 0, -1, now.parents + 1),
        first[:-1], np.where(last > first, last, -1)[:-1],
        _whole(nuclei["x_voxel"]), _whole(nuclei["y_voxel"]), nuclei["z_voxel"].round(2) + 1,
        _whole(2 * nuclei["radius"] / pixel), names, _whole(nuclei["intensity"]),
        level, "0", "0", compute.if_else(named, names, ""), level, "0", "0", "0", "0",
    ]  # fmt: skip
    return lines(*(part for field in fields for part in (field, ", ")), "\n")


def _whole(values: Floats) -> Integers:
    return np.asarray(np.rint(np.nan_to_num(values).clip(-(2**31), 2**31 - 1)), np.int64)
