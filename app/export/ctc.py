"""Label images in which a track keeps its number: Cell Tracking Challenge, and OME-Zarr."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile

from livelineage.errors import RunError
from livelineage.export.csv import csv_table
from livelineage.export.job import Job, Linked
from livelineage.export.regions import Regions
from livelineage.export.text import lines
from livelineage.store.masks import Labels, LabelWriter


def write_ctc(job: Job, folder: Path) -> None:
    """maskT.tif for each frame, and res_track.txt with each track's span and mother."""
    count = sum(nuclei - links + 2 * divisions for nuclei, links, divisions in job.counts.values())
    dtype = np.uint16 if count < 2**16 else np.uint32
    if dtype is np.uint32:
        job.notes.append(f"With {count} tracks the masks have 32 bits, not the challenge's 16.")
    first, last, mothers = np.zeros((3, count + 1), np.int64)
    digits, tracks = max(3, len(str(job.stop))), 0
    for linked, image in _images(job, folder):
        t, born = linked.frame.t, linked.labels[linked.begins]
        if (tracks := tracks + len(born)) > count:
            raise RunError("the run was edited during the export; export it again")
        first[born], mothers[born], last[linked.labels] = t, linked.parent_labels[linked.begins], t
        file = folder / f"mask{t:0{digits}}.tif"
        tifffile.imwrite(
            file,
            image.astype(dtype),
            photometric="minisblack",
            compression="zlib",
            compressionargs={"level": 1},
        )
    known = np.arange(1, tracks + 1)
    text = lines(known, " ", first[known], " ", last[known], " ", mothers[known], "\n")
    (folder / "res_track.txt").write_bytes(text)


def write_labels(job: Job, folder: Path) -> None:
    """One OME-Zarr label image."""
    writer = LabelWriter(folder, job.info, job.info.shape or ())
    for linked, image in _images(job, folder):
        writer.write(linked.frame.t, image)


def _images(job: Job, folder: Path) -> Iterator[tuple[Linked, Labels]]:
    """Also writes nuclei.csv, which tells what each label stands for."""
    folder.mkdir(exist_ok=True)
    regions = Regions(job)
    with csv_table(job, folder / "nuclei.csv", "label") as table:
        for linked in job.linked():
            table.add(linked.frame, linked.labels)
            yield linked, regions.image(linked.frame, linked.labels)
