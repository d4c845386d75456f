"""AceTree's zip of nuclei, and its pixel coordinates."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np

from livelineage.curated.lineage import MAX_NAME, Columns, Lineage, LineageError, assemble

_MEMBER = re.compile(r"(?:^|/)t(\d{1,6})-nuclei$")
_MAX_BYTES = 2**30
_PER_FRAME = 10**7  # an id is the time point times this, plus the nucleus's index
# The fields of a line. The reporter's level is its raw mean less the "blot" background.
_INDEX, _VALID, _PREDECESSOR, _X, _Y, _Z, _SIZE, _NAME, _RAW, _BLOT = 0, 1, 2, 5, 6, 7, 8, 9, 15, 18
_KEYS = ("id", "parent_id", "t", "z", "y", "x", "size", "expression", "name")


def read_zip(path: Path, voxel_size: Sequence[float] | None) -> Lineage:
    """Read the nuclei that were not deleted."""
    rows = []
    with ZipFile(path) as archive:
        members = [(m, int(t[1])) for m in archive.infolist() if (t := _MEMBER.search(m.filename))]
        if not members:
            raise LineageError("it is not an AceTree zip: it has no file like nuclei/t001-nuclei")
        if sum(member.file_size for member, _ in members) > _MAX_BYTES:
            raise LineageError(f"it unpacks to more than {_MAX_BYTES >> 30} GiB")
        for member, time in members:
            number = 0
            try:
                text = io.TextIOWrapper(archive.open(member), "utf-8-sig", "replace", newline="")
                for number, fields in enumerate(csv.reader(text, skipinitialspace=True), 1):  # noqa: B007
                    if "".join(fields).strip() and int(fields[_VALID]) > 0:
                        rows.append(_nucleus(fields, time))
            except (ValueError, IndexError, RuntimeError, csv.Error) as error:
                reason = "too few fields" if isinstance(error, IndexError) else error
                raise LineageError(f"{member.filename}, line {number}: {reason}") from error
    if not rows:
        raise LineageError("it has no nuclei")
    columns = dict(zip(_KEYS, map(np.array, zip(*rows, strict=True)), strict=True))
    return assemble(from_pixels(columns, path, voxel_size))


def from_pixels(columns: Columns, path: Path, voxel_size: Sequence[float] | None) -> Columns:
    """Convert to micrometres and frames from 0. AceTree counts planes and time points from 1."""
    scale = np.array(_stated_scale(path) if voxel_size is None else voxel_size, float)
    if scale.shape != (3,) or not (np.isfinite(scale) & (scale > 0)).all():
        raise LineageError(f"the voxel size must be three positive numbers, not {scale.tolist()}")
    return columns | {
        "t": columns["t"] - 1,
        "z": (columns["z"] - 1) * scale[0],
        "y": columns["y"] * scale[1],
        "x": columns["x"] * scale[2],
        "radius": columns.get("size", np.full(len(columns["t"]), np.nan)) * scale[2] / 2,
    }


def _nucleus(fields: list[str], time: int) -> tuple[object, ...]:
    index, before = int(fields[_INDEX]), int(fields[_PREDECESSOR])
    place = [float(fields[column]) for column in (_Z, _Y, _X, _SIZE)]
    name = fields[_NAME].strip()
    if not 0 <= index < _PER_FRAME > before or not np.isfinite(place).all():
        raise ValueError("its index or position is out of range")
    if len(name) > MAX_NAME:
        raise ValueError(f"its name is longer than {MAX_NAME} characters")
    measured = len(fields) > _BLOT and fields[_RAW] and fields[_BLOT]
    level = float(fields[_RAW]) - float(fields[_BLOT]) if measured else np.nan
    parent = (time - 1) * _PER_FRAME + before if before > 0 else -1
    return time * _PER_FRAME + index, parent, time, *place, level, name


def _stated_scale(path: Path) -> tuple[float, float, float]:
    stem = re.sub(r"(\.csv)?(\.gz|\.zip)?$", "", path.name, count=1, flags=re.IGNORECASE)
    series = stem.removeprefix("CD").removesuffix("-edit")
    beside = [path.with_name(f"{name}.xml") for name in (stem, series)]
    config = next(filter(Path.is_file, beside), None)
    if config is None:
        raise LineageError(
            f"it counts in pixels, and there is no {beside[0].name} beside it to give their size; "
            "state the voxel size in micrometres (--voxel-size Z Y X, in EPIC 1 0.09 0.09)"
        )
    try:
        [stated] = ElementTree.parse(config).iter("resolution")
        plane, pixel = float(stated.attrib["zRes"]), float(stated.attrib["xyRes"])
    except (ElementTree.ParseError, ValueError, KeyError) as error:
        raise LineageError(f'{config} has no valid <resolution xyRes="…" zRes="…"/>') from error
    return plane, pixel, pixel
