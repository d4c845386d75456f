"""Lineages in delimited text, with one row for each nucleus and frame."""

import codecs
import csv
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv as arrow_csv

from livelineage.curated.acetree import from_pixels
from livelineage.curated.lineage import (
    MAX_NAME,
    MAX_ROWS,
    Columns,
    Lineage,
    LineageError,
    assemble,
)

_HEAD = 2**16  # bytes in which the header must lie
_MICROMETRES = ("id", "parent_id", "t", "z", "y", "x", "radius", "time_s", "name", "expression")
_LAYOUTS = (  # our name for each heading, and the headings that must be there
    (
        {key: key for key in (*_MICROMETRES, "confidence", "scored")},
        [{"id", "parent_id", "t", "y", "x"}, {"name", "t", "z", "y", "x"}],
    ),
    (
        {"cell": "name", "time": "t", "blot": "expression"} | {k: k for k in (*"zyx", "size")},
        [{"cell", "time", "z", "y", "x"}],
    ),
)
_REQUIRED, _WHOLE = ("id", "t", "z", "y", "x"), ("id", "parent_id", "t")
_MISSING = pa.array(["", "na", "n/a", "#n/a", "nan", "null", "none", "-"])
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$"


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    headings: list[str]
    columns: dict[str, int]
    """Where each of our columns is."""


def read_table(path: Path, voxel_size: Sequence[float] | None) -> Lineage:
    """Read a table with ids, one with names, or AceTree's `CD*.csv`."""
    with path.open("rb") as file:
        compression = "gzip" if file.read(2) == b"\x1f\x8b" else None
    with pa.input_stream(path, compression) as stream:
        head = stream.read(_HEAD)
    encoding = json.detect_encoding(head)
    header = _find_header(head.decode(encoding, "replace"))
    decode = codecs.getincrementaldecoder(encoding)("replace").decode
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        ragged.append(row)
        return "error" if row.text.strip(f" \t\x1a{header.delimiter}") else "skip"

    places = [str(place) for place in header.columns.values()]
    reading = arrow_csv.ReadOptions(
        use_threads=False,
        skip_rows=header.line,
        column_names=list(map(str, range(len(header.headings)))),
    )
    parsing = arrow_csv.ParseOptions(
        delimiter=header.delimiter, ignore_empty_lines=False, invalid_row_handler=on_ragged
    )
    as_text = dict.fromkeys(places, pa.string())
    converting = arrow_csv.ConvertOptions(column_types=as_text, include_columns=places)
    parts, line = [], header.line + 1
    try:
        with pa.input_stream(path, compression) as stream:
            text = pa.TransformInputStream(stream, lambda data: decode(bytes(data)).encode())
            for batch in arrow_csv.open_csv(text, reading, parsing, converting):
                parts.append(_convert(batch, header, line))
                if (line := line + len(batch)) > MAX_ROWS:
                    raise LineageError(f"it has more than {MAX_ROWS:,} rows")
    except pa.ArrowInvalid as error:
        if ragged and "columns, got" in str(error):
            row = ragged[-1]
            raise LineageError(
                f"line {row.number} has {row.actual_columns} fields, "
                f"but the header has {row.expected_columns}"
            ) from error
        raise LineageError("it has no nuclei" if "Empty CSV" in str(error) else error) from error
    if not parts:
        raise LineageError("it has no nuclei")
    columns = {key: np.concatenate([part.pop(key) for part in parts]) for key in header.columns}
    columns.setdefault("z", np.zeros(len(columns["t"])))
    in_pixels = header.headings[header.columns["t"]] == "time"
    return assemble(from_pixels(columns, path, voxel_size) if in_pixels else columns)


def _find_header(head: str) -> _Header:
    for number, line in enumerate(re.split(r"\r\n?|\n", head), 1):
        for delimiter in ",;\t|":
            fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            headings = [re.sub(r"[\s-]+", "_", field.strip().lower()) for field in fields]
            for ours, choices in _LAYOUTS:
                if any(needed.issubset(headings) for needed in choices):
                    return _Header(number, delimiter, headings, _locate(headings, ours))
    raise LineageError(
        "it has no header of a lineage; the columns must include id, parent_id, t, y, x, "
        "or name, t, z, y, x, or AceTree's cell, time, z, y, x"
    )


def _locate(headings: list[str], ours: dict[str, str]) -> dict[str, int]:
    if twice := [heading for heading in ours if headings.count(heading) > 1]:
        raise LineageError(f"it has two columns called {twice[0]}")
    columns = {ours[heading]: i for i, heading in enumerate(headings) if heading in ours}
    if not {"id", "parent_id"} <= columns.keys():
        columns = {key: i for key, i in columns.items() if key not in ("id", "parent_id")}
    if channels := [i for i, heading in enumerate(headings) if heading.startswith("intensity_")]:
        columns.setdefault("expression", channels[0])
    return columns


def _convert(batch: pa.RecordBatch, header: _Header, first_line: int) -> Columns:
    texts = {key: pc.utf8_trim_whitespace(batch[str(i)]) for key, i in header.columns.items()}
    lengths = {key: pc.utf8_length(text).to_numpy() for key, text in texts.items()}
    filled = np.any(list(lengths.values()), axis=0)
    lines, columns = first_line + np.flatnonzero(filled), {}
    for key, text in texts.items():
        text = text.filter(filled)
        if key == "name":
            bad, wanted = lengths[key][filled] > MAX_NAME, f"at most {MAX_NAME} characters"
        else:
            values, bad = _numbers(text, key, header.delimiter)
            wanted = "a whole number" if key in _WHOLE else "a number"
        if bad.any():
            row, heading = int(bad.argmax()), header.headings[header.columns[key]]
            found = text[row].as_py()[:40]
            raise LineageError(f"line {lines[row]}: {heading} must be {wanted}, not {found!r}")
        if key == "name":
            coded = text.dictionary_encode()
            values = np.array(coded.dictionary.to_pylist(), str)[coded.indices.to_numpy()]
        columns[key] = np.nan_to_num(values, nan=-1).astype(np.int64) if key in _WHOLE else values
    return columns


def _numbers(text: pa.Array, key: str, delimiter: str) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The values, NaN where missing, and which of them are not allowed."""
    text = pc.replace_substring(pc.utf8_lower(text), "\N{MINUS SIGN}", "-")
    if key == "scored":
        for words, digit in (("^(true|yes|y)$", "1"), ("^(false|no|n)$", "0")):
            text = pc.replace_substring_regex(text, words, digit)
    if delimiter != "," and key not in _WHOLE:  # spreadsheets with decimal commas avoid it
        text = pc.replace_substring(text, ",", ".")
    readable = pc.match_substring_regex(text, _NUMBER)
    values = pc.if_else(readable, text, "nan").cast(pa.float64()).to_numpy()
    bad = ~np.isfinite(values)
    if key not in _REQUIRED:
        bad &= ~pc.is_in(text, _MISSING).to_numpy(zero_copy_only=False)
    if key in _WHOLE:
        bad |= (np.abs(values - values.round()) > 0) | (np.abs(values) >= 2**53)
    return values, bad
