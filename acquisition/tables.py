"""Structured arrays as bytes, on the wire and in a run."""

import io
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

# For a small table, describing the columns takes longer than all the rest.
_describe = lru_cache(maxsize=64)(np.lib.format.dtype_to_descr)


def pack(table: NDArray[Any]) -> memoryview:
    """An array in NumPy's .npy format, which names its own columns."""
    buffer = io.BytesIO()
    # Version 1 is what other languages read, but a channel's name may need version 3's UTF-8.
    if "".join(table.dtype.names or ()).isascii() and not table.dtype.hasobject:
        header = {"descr": _describe(table.dtype), "fortran_order": False, "shape": table.shape}
        np.lib.format.write_array_header_1_0(buffer, header)
        buffer.write(table.tobytes())
    else:
        np.lib.format.write_array(buffer, table, (3, 0), allow_pickle=False)
    return buffer.getbuffer()


def unpack(blob: bytes | memoryview) -> NDArray[Any]:
    """The inverse of `pack`."""
    table: NDArray[Any] = np.load(io.BytesIO(blob), allow_pickle=False)
    return table
