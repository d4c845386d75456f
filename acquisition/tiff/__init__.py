"""Reads TIFF files, a few pages at a time."""

from livelineage.acquisition.readers.errors import InputError
from livelineage.acquisition.tiff.mask import read_mask

__all__ = ["InputError", "read_mask"]
