"""Reads a TOML file into a model, and says in the user's terms what is wrong with it."""

import json
import tomllib
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from livelineage.errors import ConfigError

MAX_BYTES = 2**20
_Model = TypeVar("_Model", bound=BaseModel)


def load_toml(path: Path, model: type[_Model]) -> _Model:
    """Raises ConfigError. Validators get the file's folder as their context."""
    text = json.dumps(_read(path), default=str)
    try:
        # Strict JSON mode takes a list for a pair and 4 for 4.0, but not true or "4".
        return model.model_validate_json(text, strict=True, context=path.parent)
    except ValidationError as error:
        faults = (_describe(fault, model) for fault in error.errors()[:10])
        raise ConfigError(f"{path}: " + "; ".join(faults)) from None


def _read(path: Path) -> dict[str, object]:
    try:
        if path.stat().st_size > MAX_BYTES:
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


def _describe(fault: ErrorDetails, model: type[BaseModel]) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] != "extra_forbidden":
        return f"{key}: {fault['msg'].removeprefix('Value error, ')}".removeprefix(": ")
    known = list(_keys(model))
    misplaced = [name for name in known if name.split(".")[-1] == fault["loc"][-1]]
    guesses = misplaced or get_close_matches(key.lower(), known, n=1)
    return f"{key} is not a setting" + (f" (did you mean {guesses[0]}?)" if guesses else "")


def _keys(annotation: Any) -> Iterator[str]:
    """The dotted names of all fields within a type."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield name
            yield from (f"{name}.{key}" for key in _keys(field.annotation))
    for part in get_args(annotation):
        yield from _keys(part)
