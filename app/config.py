"""Loads the TOML settings file."""

import json
import tomllib
from dataclasses import dataclass, field
from difflib import get_close_matches
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from livelineage.acquisition.tiff import InputError, read_mask
from livelineage.errors import ConfigError
from livelineage.tracker.settings import Settings

MAX_CONFIG_BYTES = 2**20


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
    """The `settings` and `mask` arguments of a `Tracker`."""

    settings: Settings = field(default_factory=Settings)
    mask: NDArray[np.bool_] | None = None


def load_config(file: str | PathLike[str]) -> Config:
    """Read a settings file and the mask it names, or raise ConfigError saying what is wrong."""
    path = Path(file)
    try:
        # Strict JSON mode takes a list for a pair and 4 for 4.0, but not true or "4".
        stated = ConfigFile.model_validate_json(json.dumps(_read(path), default=str), strict=True)
    except ValidationError as error:
        raise ConfigError(f"{path}: " + "; ".join(map(_describe, error.errors()[:10]))) from None
    settings = Settings.model_validate(stated.model_dump(exclude={"mask"}, exclude_unset=True))
    if stated.mask.file is None:
        return Config(settings)
    try:
        return Config(settings, read_mask(path.parent / Path(stated.mask.file).expanduser()))
    except InputError as error:
        raise ConfigError(f"{path}: {error}") from None


def _read(path: Path) -> dict[str, object]:
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise ConfigError(f"{path}: over 1 MiB, which is too large for a settings file")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(
            f"{path}: not valid TOML: {error}. Write numbers like 2.5, switches as true or false, "
            "and paths in 'single quotes'"
        ) from None


def _describe(fault: ErrorDetails) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] != "extra_forbidden":
        return f"{key}: {fault['msg'].removeprefix('Value error, ')}"
    tables = ConfigFile().model_dump()
    known = [f"{table}.{name}" for table, names in tables.items() for name in names]
    misplaced = [name for name in known if name.endswith(f".{fault['loc'][-1]}")]
    guesses = misplaced or get_close_matches(key.lower(), [*tables, *known], n=1)
    return f"{key} is not a setting" + (f" (did you mean {guesses[0]}?)" if guesses else "")
