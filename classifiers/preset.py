"""What has been learned about one organism, stored as plain arrays."""

import hashlib
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from livelineage.classifiers.arrays import Arrays

SHIPPED = Path(__file__).parent / "presets"
VERSION = 1
MOST_BYTES = 2**28


class PresetError(ValueError):
    """A preset that cannot be found or read."""


@dataclass(frozen=True, eq=False)
class Preset:
    """Arrays by dotted names, whose first word is the part that they belong to."""

    name: str
    arrays: Arrays

    def part(self, part: str) -> dict[str, NDArray[Any]]:
        """The arrays of one part, without its name; none if the preset lacks it."""
        prefix = f"{part}."
        return {k.removeprefix(prefix): v for k, v in self.arrays.items() if k.startswith(prefix)}

    def with_part(self, part: str, arrays: Arrays) -> "Preset":
        """A copy in which one part is replaced."""
        others = {k: v for k, v in self.arrays.items() if not k.startswith(f"{part}.")}
        return Preset(self.name, others | {f"{part}.{k}": v for k, v in arrays.items()})

    @property
    def digest(self) -> str:
        """Tells presets apart, whatever their files are called."""
        total = hashlib.sha256()
        for key in sorted(self.arrays):
            total.update(key.encode() + self.arrays[key].tobytes())
        return total.hexdigest()[:16]

    def save(self, file: Path | BinaryIO) -> None:
        """Write one `.npz` file."""
        arrays: dict[str, Any] = {"version": VERSION, **self.arrays}
        np.savez_compressed(file, **arrays)


def load_preset(name: str | PathLike[str]) -> Preset:
    """Read a shipped preset by its name, or a file that `livelineage train` wrote."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.npz"))}
    path = shipped.get(str(name).lower(), Path(name))
    if not path.is_file():
        raise PresetError(f"{name} is neither a file nor a shipped preset ({', '.join(shipped)})")
    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise ValueError(f"it unpacks to over {MOST_BYTES >> 20} MB")
        with np.load(path) as file:
            arrays = dict(file)
        version = int(arrays.pop("version"))
    except (BadZipFile, KeyError, TypeError, ValueError) as error:
        raise PresetError(f"{path} is not a preset from `livelineage train`: {error}") from None
    if version > VERSION:
        raise PresetError(f"{path} was made by a later release of livelineage; upgrade to use it")
    return Preset(path.stem, arrays)
