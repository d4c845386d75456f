"""GEFF, the graph exchange format. Its own library would want the whole graph in memory."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import zarr
from numpy.typing import NDArray

from livelineage.export.job import Job
from livelineage.export.tables import BATCH_ROWS, batches, table_of
from livelineage.store.masks import BLOSC

_VERSION = "1.1"
_EDGE_PROPERTIES = ("confidence",)
_LENGTHS = ("z", "y", "x", "radius", "axial_radius")


def write_geff(job: Job, folder: Path) -> None:
    """Nuclei are nodes, and edges lead from parent to child."""
    empty = table_of(job).append_column("lineage_id", pa.array([], pa.int64()))
    names = [name for name in empty.column_names if name not in ("id", "parent_id")]
    if job.info.time_unit == "frame":
        names.remove("time_s")
    root = zarr.open_group(folder, mode="w-", zarr_format=2)
    arrays = {
        path: root.create_array(
            path,
            shape=part.shape,
            chunks=(BATCH_ROWS, *part.shape[1:]),
            dtype=part.dtype,
            compressors=BLOSC,
        )
        for path, part in _parts(job, empty, names)
    }
    tables = (
        table_of(job, linked.frame).append_column("lineage_id", pa.array(linked.lineages))
        for linked in job.linked()
    )
    for batch in batches(tables):
        for path, part in _parts(job, batch, names):
            if len(part):
                arrays[path].append(part)
    length = "micrometer" if job.info.length_unit == "um" else "pixel"
    units = dict.fromkeys(_LENGTHS, length) | {"t": "frame", "time_s": "second"}

    def described(name: str) -> tuple[str, dict[str, Any]]:
        dtype = arrays[f"nodes/props/{_safe(name)}/values"].dtype
        kind = "str" if dtype.kind == "U" else dtype.name
        return _safe(name), {
            "identifier": _safe(name),
            "dtype": kind,
            "unit": units.get(name),
            "name": name,
        }

    space = "yx" if job.info.shape and len(job.info.shape) == 2 else "zyx"
    root.attrs["geff"] = {
        "geff_version": _VERSION,
        "directed": True,
        "axes": [
            {"name": name, "type": "time" if name == "t" else "space", "unit": units[name]}
            for name in ("t", *space)
        ],
        "node_props_metadata": dict(map(described, names)),
        "edge_props_metadata": dict(map(described, _EDGE_PROPERTIES)),
        "sphere": "radius",
        "track_node_props": {"tracklet": "track_id", "lineage": "lineage_id"},
        "extra": {"livelineage": job.info.model_dump(mode="json")},
    }


def _parts(job: Job, table: pa.Table, names: list[str]) -> Iterator[tuple[str, NDArray[Any]]]:
    ids, parents = table["id"].to_numpy(), table["parent_id"].to_numpy()
    yield "nodes/ids", ids.astype(np.uint64)
    yield "edges/ids", np.column_stack([parents, ids])[parents >= 0].astype(np.uint64)
    for name in _EDGE_PROPERTIES:
        yield f"edges/props/{name}/values", table[name].to_numpy()[parents >= 0]
    for name in names:
        values = table[name].to_numpy()
        path = f"nodes/props/{_safe(name)}"
        yield f"{path}/values", values.astype(job.dtype[name]) if values.dtype == object else values
        if name.startswith("intensity"):
            yield f"{path}/missing", np.isnan(values)


def _safe(name: str) -> str:
    """A property is a folder, so a channel's name must be one on every system."""
    return re.sub(r'[%/\\:*?"<>|]|[. ]$', lambda match: f"%{ord(match[0]):02X}", name)
