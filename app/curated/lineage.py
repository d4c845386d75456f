"""The table that every curated lineage is read into."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livelineage import sulston
from livelineage.errors import RunError
from livelineage.store.overlay import rows_of

Lineage = NDArray[np.void]
Columns = dict[str, NDArray[Any]]
MAX_ROWS = 100_000_000
MAX_NAME = 200
_SUMMARY = re.compile(r"((grand|sub) ?)?totals?:?|(sum|mean|average):?", re.IGNORECASE)
_MEASURES = ("z", "y", "x", "radius", "time_s", "expression", "confidence")


class LineageError(RunError):
    """A file that cannot be read as a lineage."""


def parent_rows(nuclei: NDArray[np.void]) -> NDArray[np.int64]:
    """The row of each nucleus's parent, or -1."""
    return rows_of(nuclei["id"], nuclei["parent_id"])


def assemble(columns: Columns) -> Lineage:
    """Move the columns into one table and check it. Without ids, names give the links."""
    size = len(columns["t"])
    if not size:
        raise LineageError("it has no nuclei")
    order = np.argsort(columns["t"], kind="stable")
    for key in columns:  # one at a time, here and below, so that a large table is held only once
        columns[key] = columns[key][order]
    spelled, cell = np.unique(columns.get("name", np.full(size, "")), return_inverse=True)
    names = np.array([sulston.canonical(name) or name for name in spelled.tolist()])
    fields = [(key, "i8") for key in ("id", "parent_id", "t")] + [(key, "f8") for key in _MEASURES]
    table = np.empty(size, [*fields, ("name", names.dtype), ("scored", "?")])
    table["t"], table["name"] = columns.pop("t"), names[cell]
    table["scored"] = columns.get("scored", 1) != 0
    for key in _MEASURES:
        table[key] = columns.pop(key, np.nan)
    if "id" in columns:
        table["id"], table["parent_id"] = columns.pop("id"), columns.pop("parent_id")
        _check_links(table)
    else:
        table["id"], table["parent_id"] = np.arange(size), _link_by_name(table)
    return table


def _check_links(table: Lineage) -> None:
    ids, counts = np.unique(table["id"], return_counts=True)
    if counts.max() > 1:
        raise LineageError(f"id {ids[counts.argmax()]} is on several rows; each needs its own")
    if ids[0] < 0:
        raise LineageError(f"id {ids[0]} is negative")
    parents = parent_rows(table)
    table["parent_id"][parents < 0] = -1  # the table may be an excerpt
    late = table["id"][(parents >= 0) & (table["t"][parents] >= table["t"])]
    if len(late):
        raise LineageError(f"the parent of id {late[0]} is not in an earlier frame")


def _link_by_name(table: Lineage) -> NDArray[np.int64]:
    """A nucleus continues its own name in the time point before, or else its mother's."""
    names, cell = np.unique(table["name"], return_inverse=True)
    if not names[0]:
        raise LineageError(f"a nucleus at t = {table['t'][cell == 0][0]} has no name to link it by")
    if summary := [name for name in names.tolist() if _SUMMARY.fullmatch(name)]:
        raise LineageError(f"the row named {summary[0]!r} is not a nucleus; remove it")
    frame = np.unique(table["t"], return_inverse=True)[1]
    keys = frame * len(names) + cell
    twice = np.flatnonzero(rows_of(keys, keys) != np.arange(len(keys)))
    if len(twice):
        name, t = table[["name", "t"]][twice[0]].tolist()
        raise LineageError(f"{name} is listed twice at t = {t}")
    mothers = rows_of(names, np.array([sulston.mother(name) for name in names.tolist()]))[cell]
    same = rows_of(keys, keys - len(names))
    born = np.where(mothers >= 0, rows_of(keys, (frame - 1) * len(names) + mothers), -1)
    return np.where(same >= 0, same, born)
