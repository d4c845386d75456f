"""Lines of text from columns, without a Python step for each nucleus."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

_NOT_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]"
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}
_ESCAPES |= {space: f"&#{ord(space)};" for space in "\t\n\r"}

Part: TypeAlias = str | NDArray[Any] | pa.Array


def join(*parts: Part) -> pa.Array:
    """Each row's parts in a string. A str is the same in every row."""
    return compute.binary_join_element_wise(*map(_text, parts), "")


def lines(*parts: Part) -> bytes:
    """The rows' strings, one after another."""
    rows = join(*parts)
    whole = pa.ListArray.from_arrays([0, len(rows)], rows)
    return bytes(compute.binary_join(whole, "")[0].as_buffer())


def attributes(values: Mapping[str, Part]) -> list[Part]:
    """The parts of XML attributes, each after a space. Text must be `escaped` already."""
    return [part for key, value in values.items() for part in (f' {key}="', value, '"')]


def escaped(text: pa.Array) -> pa.Array:
    """Fit for an XML attribute."""
    for character, escape in _ESCAPES.items():
        text = compute.replace_substring(text, character, escape)
    return compute.replace_substring_regex(text, _NOT_XML, "\ufffd")


def names_of(nuclei: NDArray[np.void], prefix: str, number: str) -> pa.Array:
    """Each nucleus's name, or else a prefix and one of its numbers."""
    numbered = join(prefix, nuclei[number])
    if "name" not in (nuclei.dtype.names or ()):
        return numbered
    names = pa.array(np.ascontiguousarray(nuclei["name"]))
    return compute.if_else(compute.equal(names, ""), numbered, names)


def _text(part: Part) -> Any:
    if not isinstance(part, np.ndarray):
        return part
    # Single precision has the seven digits that matter, and Java reads only this NaN.
    numbers = part.astype(np.float32 if part.dtype.kind == "f" else np.int64)
    return pa.array(numbers, from_pandas=True).cast(pa.string()).fill_null("NaN")
