"""Structured arrays as bytes, on the wire and in a run."""

import io
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

_describe = lru_cache(maxsize=64)(np.lib.format.dtype_to_descr)


def pack(table: NDArray[Any]) -> bytes:
    """An array in NumPy's .npy format, which names its own columns."""
    if header := _header(table.dtype, table.shape):
        return header + table.tobytes()
    np.lib.format.write_array(buffer := io.BytesIO(), table, (3, 0), allow_pickle=False)
    return buffer.getvalue()


@lru_cache(maxsize=512)  # for a small table, the header takes longer than all the rest
def _header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes | None:
    """Version 1 is what other languages read, but a channel's name may need version 3's UTF-8."""
    if dtype.hasobject or not "".join(dtype.names or ()).isascii():
        return None
    header = {"descr": _describe(dtype), "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    return buffer.getvalue()


def unpack(blob: bytes | memoryview) -> NDArray[Any]:
    """The inverse of `pack`."""
    table: NDArray[Any] = np.load(io.BytesIO(blob), allow_pickle=False)
    return table
