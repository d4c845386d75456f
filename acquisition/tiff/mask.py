"""Reads a mask that says where to track."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tifffile import TiffFile

from livelineage.acquisition.readers.errors import InputError, reading
from livelineage.acquisition.stream import check_frame_size
from livelineage.acquisition.tiff.stack import Stack


def read_mask(file: Path) -> NDArray[np.bool_]:
    """A plane or a volume that is True where the file's pixels are not 0."""
    with reading(f"mask {file}"), TiffFile(file) as tif:
        stack = Stack(tif)
        check_frame_size(stack.shape, stack.dtype)
        mask = stack.read([slice(None)] * len(stack.shape)).astype(bool)
        if stack.axes.endswith("S"):  # painted in colour; a fourth sample is opacity
            mask = np.asarray(mask[..., :3].any(axis=-1))
        mask = mask.squeeze()
        if mask.ndim not in {2, 3}:
            raise InputError(f"it must be one plane or one volume, not of shape {mask.shape}")
        if not mask.any():
            raise InputError("it is 0 everywhere, so nothing would be tracked")
        return mask
