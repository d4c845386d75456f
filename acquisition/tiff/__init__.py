"""Reads a movie from TIFF files, one frame at a time."""

from livelineage.acquisition.tiff.errors import InputError
from livelineage.acquisition.tiff.mask import read_mask
from livelineage.acquisition.tiff.movie import TiffMovie

__all__ = ["InputError", "TiffMovie", "read_mask"]
