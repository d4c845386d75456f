"""Reads curated lineages: AceTree zips, `CD*.csv` tables, and tables of linked nuclei."""

import zipfile
import zlib
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from livelineage.curated.acetree import read_zip
from livelineage.curated.lineage import Lineage, LineageError, parent_rows
from livelineage.curated.tables import read_table

__all__ = ["Lineage", "LineageError", "parent_rows", "read_lineage"]


def read_lineage(file: str | PathLike[str], voxel_size: Sequence[float] | None = None) -> Lineage:
    """Read a lineage as a structured array sorted by `t`, or raise LineageError.

    Its fields are `id`, `parent_id` (-1 for none), `t`, `z`, `y`, `x` and `radius` in
    micrometres, `time_s`, `name`, `expression`, `confidence` and `scored`. What the file does not
    state is NaN, an empty name, or True for `scored`.

    AceTree zips and `CD*.csv` tables count in pixels and planes. `voxel_size` (z, y, x) converts
    them; without it, the scale comes from AceTree's XML file of the same name. Their first time
    point becomes `t` 0, and their first plane `z` 0.
    """
    path = Path(file)
    try:
        reader = read_zip if path.suffix.lower() == ".zip" else read_table
        return reader(path, voxel_size)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or error
        raise LineageError(f"cannot read {path}: {reason}") from error
    except LineageError as error:
        raise LineageError(f"{path}: {error}") from None
