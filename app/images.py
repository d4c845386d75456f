"""Finds a run's images again."""

from collections.abc import Sequence

from livelineage.acquisition.readers import InputError, Movie, open_movie
from livelineage.acquisition.stream import ReadAs
from livelineage.store import RunInfo


def open_images(info: RunInfo, position: int, inputs: Sequence[str] = ()) -> Movie:
    """Open them as they were when they were tracked, or at `inputs` if they have moved."""
    read_as = info.read_as or ReadAs()
    if not (inputs := inputs or [*filter(None, [read_as.pattern or info.images])]):
        raise InputError("the run does not say where its images are")
    size = info.voxel_size or ((1.0, 1.0, 1.0) if info.affine else None)  # else 2D, in pixels
    channel = read_as.channel if info.read_as else None
    return open_movie(inputs, size, info.interval_s, read_as.axes, channel, position or None)
