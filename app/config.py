"""Loads the TOML settings file."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from livelineage.acquisition.tiff import InputError, read_mask
from livelineage.classifiers.preset import Preset
from livelineage.errors import ConfigError
from livelineage.toml_file import load_toml
from livelineage.tracker.settings import Settings


class Mask(BaseModel):
    """An image that says where to track."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    file: str | None = None
    """A TIFF of one plane or one frame, not 0 where to track. Relative to the settings file."""


class ConfigFile(Settings):
    """The tables of the file: the tracker's settings, and those that name other files."""

    mask: Mask = Mask()


@dataclass(frozen=True)
class Config:
    """The `settings`, `mask` and `preset` arguments of a `Tracker`."""

    settings: Settings = field(default_factory=Settings)
    mask: NDArray[np.bool_] | None = None
    preset: Preset | None = None


def load_config(file: str | PathLike[str]) -> Config:
    """Read a settings file and the mask it names, or raise ConfigError saying what is wrong."""
    path = Path(file)
    stated = load_toml(path, ConfigFile)
    settings = Settings.model_validate(stated.model_dump(exclude={"mask"}, exclude_unset=True))
    if stated.mask.file is None:
        return Config(settings)
    try:
        return Config(settings, read_mask(path.parent / Path(stated.mask.file).expanduser()))
    except InputError as error:
        raise ConfigError(f"{path}: {error}") from None
