"""What `livelineage train` learns from: curated lineages and corrected runs, with their images."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from livelineage.acquisition.readers import InputError, Movie, open_movie
from livelineage.curated import Lineage, LineageError, read_lineage
from livelineage.curated.lineage import assemble
from livelineage.images import ImageSource, RunImages
from livelineage.store import Run

LEAST_FRAMES = 5
MOST_FRAMES = 1_000_000


@dataclass(frozen=True)
class Source:
    """A lineage, and how to open its images if it has any."""

    lineage: Lineage
    images: Callable[[], AbstractContextManager[Movie | RunImages]] | None = None


def read_source(
    path: Path,
    images: ImageSource,
    voxel_size: Sequence[float] | None,
    interval_s: float | None,
    notes: list[str],
) -> Source:
    """Read a lineage's file or a run's folder, and check that it can teach something."""
    source = _of_run(path, images, notes) if path.is_dir() else None
    if source is None and images.inputs:
        choices = images.axes, images.channel, images.position
        opening = partial(open_movie, images.inputs, voxel_size, interval_s, *choices)
        with opening() as movie:
            scale = voxel_size or movie.info.matrix.diagonal().tolist()
            source = Source(read_lineage(path, scale), opening)
            if (last := source.lineage["t"][-1]) >= len(movie) or source.lineage["t"][0] < 0:
                raise LineageError(f"{path} reaches t = {last}, but has {len(movie)} image(s)")
            interval_s = movie.info.interval_s
    source = source or Source(read_lineage(path, voxel_size))
    rows = source.lineage
    frames = np.unique(rows["t"])
    if not LEAST_FRAMES <= len(frames) == np.ptp(frames) + 1 <= MOST_FRAMES:
        raise LineageError(
            f"{path} has nuclei in {len(frames)} of the frames {frames[0]} to {frames[-1]}; "
            f"training needs {LEAST_FRAMES} to {MOST_FRAMES:,} frames, with none left out"
        )
    if (rows["parent_id"] >= 0).mean() < 0.5 or len(rows) < 2 * len(frames):
        raise LineageError(f"{path} has too few linked nuclei to learn from")
    if interval_s and np.isnan(rows["time_s"]).any():
        rows["time_s"] = rows["t"] * interval_s
    return source


def _of_run(folder: Path, named: ImageSource, notes: list[str]) -> Source:
    """With its edits, and placed as in its images, whatever the stage did."""
    run = Run(folder)
    rows, timeline = run.nuclei(), run.timeline()
    if not len(rows):
        raise LineageError(f"{folder} has no nuclei")
    kept = {"id", "parent_id", "t", "radius", "name"}.intersection(rows.dtype.names or ())
    columns = {key: rows[key] for key in kept}
    columns["time_s"] = np.array([frame.time_s for frame in timeline], float)[rows["t"]]
    offsets = np.array([frame.offset_um for frame in timeline])[rows["t"]]
    columns |= {axis: rows[axis] - offsets[:, i] for i, axis in enumerate("zyx")}
    try:
        if run.info.affine:
            raise InputError("its stacks are skewed")
        with RunImages(run, named) as images:
            images[int(rows["t"][-1])]
    except InputError as error:
        if named.inputs:
            raise InputError(f"the images of {folder} cannot be used: {error}") from None
        notes.append(f"Only the lineage of {folder} is used, without its images: {error}")
        return Source(assemble(columns))
    return Source(assemble(columns), partial(RunImages, run, named))
