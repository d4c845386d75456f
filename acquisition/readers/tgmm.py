"""TGMM's configuration file, which names a movie and says how to track it."""

import glob
import math
import re
from pathlib import Path

from livelineage.acquisition.readers.errors import InputError, reading
from livelineage.acquisition.readers.files import SUFFIXES

MAX_BYTES = 2**20
PATTERN, ANISOTROPY = "imgFilePattern", "anisotropyZ"


def is_tgmm_config(path: Path) -> bool:
    """Whether a file is named as one. No other input is a .txt."""
    return path.suffix.lower() == ".txt" and not path.is_dir()


class TgmmConfig:
    """Lines of key=value. Unlike TGMM, it takes any letter case, spaces and line ends."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.names: dict[str, str] = {}
        """Each key as it is spelled in the file, by its lower case."""
        self._values: dict[str, tuple[int, str]] = {}
        with reading(str(path), "a text file"), path.open("rb") as file:
            if len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise InputError("over 1 MiB, which is too large for TGMM's configuration file")
            if b"\0" in data:
                raise InputError("not UTF-8 text; save it as UTF-8")
        for number, line in enumerate(data.decode("utf-8-sig", "surrogateescape").splitlines(), 1):
            key, equals, value = map(str.strip, line.partition("="))
            if equals and not key.startswith("#"):
                self.names[key.lower()], self._values[key.lower()] = key, (number, value)
        if not self._values:
            raise InputError(f"{path}: no line of key=value, so not TGMM's configuration file")

    def number(self, key: str) -> float | None:
        """A key's value, or None if the file lacks it."""
        if key.lower() not in self._values:
            return None
        line, text = self._values[key.lower()]
        try:
            if math.isfinite(value := float(text.partition("#")[0])):
                return value
        except ValueError:
            pass
        raise InputError(f"{self.path}, line {line}: {key} is {text!r}, not a number like 2.5")

    def images(self) -> list[Path]:
        """The files that the pattern stands for, in which each run of ? is the time point."""
        if not (text := self._values.get(PATTERN.lower(), (0, ""))[1].strip('"')):
            raise InputError(f"{self.path}: it has no {PATTERN}, so it names no images")
        pattern = str(self.path.absolute().parent / Path(text.replace("\\", "/")).expanduser())
        parts = re.split(r"\?+", pattern)
        numbered = "([0-9]+)".join(map(re.escape, parts))
        for suffix in ("", *SUFFIXES):
            exact = re.compile(numbered + re.escape(suffix), re.IGNORECASE)
            near = glob.glob("[0-9]*".join(map(glob.escape, parts)) + "*")  # noqa: PTH207
            matches = (exact.fullmatch(name) for name in near if name.lower().endswith(SUFFIXES))
            if files := [Path(m[0]) for m in matches if m and len(set(map(int, m.groups()))) < 2]:
                return files
        raise InputError(f"{self.path}: no TIFF or KLB file matches {PATTERN}={text}")
