"""Loads the TOML settings file."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from livelineage.acquisition.readers.tgmm import is_tgmm_config
from livelineage.acquisition.tiff import InputError, read_mask
from livelineage.classifiers.preset import Preset
from livelineage.errors import ConfigError
from livelineage.tgmm_settings import read_tgmm_settings
from livelineage.toml_file import MAX_BYTES, load_toml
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
    """The `settings`, `mask`, `preset` and `masks` arguments of a `Tracker`."""

    settings: Settings = field(default_factory=Settings)
    mask: NDArray[np.bool_] | None = None
    preset: Preset | None = None
    masks: bool = False
    notes: tuple[str, ...] = ()
    """What the user should know about the file."""


def load_config(file: str | PathLike[str]) -> Config:
    """Read a settings file and the mask it names, or raise ConfigError saying what is wrong."""
    path = Path(file)
    if is_tgmm_config(path) and not _is_toml(path):
        settings, notes = read_tgmm_settings(path)
        return Config(settings, notes=tuple(notes))
    stated = load_toml(path, ConfigFile)
    settings = Settings.model_validate(stated.model_dump(exclude={"mask"}, exclude_unset=True))
    if stated.mask.file is None:
        return Config(settings)
    try:
        return Config(settings, read_mask(path.parent / Path(stated.mask.file).expanduser()))
    except InputError as error:
        raise ConfigError(f"{path}: {error}") from None


def _is_toml(path: Path) -> bool:
    """Notepad adds .txt to any name. Every setting here is in a table, and TGMM has none."""
    with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as text:
        return bool(re.search(r"^\s*(\[|\w+\.\w+\s*=|\w+\s*=\s*\{)", text.read(MAX_BYTES), re.M))
    return True
