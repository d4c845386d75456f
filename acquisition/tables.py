"""Structured arrays as bytes, on the wire and in a run."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray


def pack(table: NDArray[Any]) -> memoryview:
    """An array in NumPy's .npy format, which names its own columns."""
    buffer = io.BytesIO()
    # Version 1 is what other languages read, but a channel's name may need version 3's UTF-8.
    version = (1, 0) if "".join(table.dtype.names or ()).isascii() else (3, 0)
    np.lib.format.write_array(buffer, table, version, allow_pickle=False)
    return buffer.getbuffer()


def unpack(blob: bytes | memoryview) -> NDArray[Any]:
    """The inverse of `pack`."""
    table: NDArray[Any] = np.load(io.BytesIO(blob), allow_pickle=False)
    return table
