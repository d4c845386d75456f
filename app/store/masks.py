"""Label images as OME-Zarr, one frame at a time."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.core.sync import sync

from livelineage.errors import PausedError
from livelineage.store.grid import Grid
from livelineage.store.schema import MASKS, RunInfo

Labels = NDArray[np.uint32]
BLOSC: Any = {"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1}
_CHUNK = (16, 512, 512)
_VERSION = "0.4"  # the newest that Fiji reads


class LabelWriter:
    """Makes the label image, or goes on with the one that is there."""

    def __init__(self, folder: Path, info: RunInfo, shape: tuple[int, ...]) -> None:
        group = zarr.open_group(folder, mode="a", zarr_format=2)
        group.attrs.update(_attributes(info, len(shape)))
        if "0" not in group:
            group.create_array(
                "0",
                shape=(0, *shape),
                chunks=(1, *map(min, shape, _CHUNK[-len(shape) :])),
                dtype=np.uint32,
                fill_value=0,
                chunk_key_encoding={"name": "v2", "separator": "/"},
                compressors=BLOSC,
            )
        self._array = zarr.open_array(folder / "0", mode="r+", zarr_format=2)

    def write(self, t: int, labels: Labels) -> None:
        """Make this the last frame, in place of any that were written from `t` on."""
        # Looking for chunks to delete takes longer the longer the movie is.
        shrinks, shape = t + 1 < self._array.shape[0], (t + 1, *self._array.shape[1:])
        sync(self._array.async_array.resize(shape, delete_outside_chunks=shrinks))
        self._array[t] = labels


def store_mask(run: Path, info: RunInfo, t: int, labels: Labels, ids: NDArray[np.int64]) -> None:
    """Store the tracker's labels as 1 + each nucleus's id, which no later edit changes."""
    try:
        writer = LabelWriter(run / MASKS, info, labels.shape)
        writer.write(t, np.append(0, ids + 1).astype(np.uint32)[labels])
    except OSError as error:
        raise PausedError(f"cannot write to {run}: {error}") from error


def read_labels(folder: Path, t: int) -> Labels | None:
    """One frame, or None if it was not written."""
    if not (folder / "0" / ".zarray").is_file():
        return None
    array = zarr.open_array(folder / "0", mode="r", zarr_format=2)
    return np.asarray(array[t]) if t < array.shape[0] else None


def _attributes(info: RunInfo, dimensions: int) -> dict[str, Any]:
    length = {"unit": "micrometer"} if info.length_unit == "um" else {}
    time = {"unit": "second"} if info.interval_s else {}
    space = [{"name": name, "type": "space"} | length for name in "zyx"[-dimensions:]]
    scale = [info.interval_s or 1.0, *Grid(info).spacing[-dimensions:].tolist()]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": scale}]}
    axes = [{"name": "t", "type": "time"} | time, *space]
    return {
        "multiscales": [{"version": _VERSION, "name": "nuclei", "axes": axes, "datasets": [level]}],
        "image-label": {"version": _VERSION},
    }
