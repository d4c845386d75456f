"""Finds a movie's files and puts them in order."""

import glob
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from natsort import natsorted, ns

from livelineage.acquisition.tiff.errors import InputError

_SUFFIXES = {".tif", ".tiff", ".btf", ".tf2", ".tf8"}
_NUMBER = re.compile(r"[0-9]+")
_TIME_STAMP = re.compile(r"20\d\d\D?[01]\d\D?[0-3]\d\D?[0-2]\d\D?[0-5]\d")


def find_files(inputs: Sequence[str]) -> list[Path]:
    """The TIFF files that some files, folders or globs stand for, with t2 before t10."""
    found: set[Path] = set()
    for text in inputs:
        path = Path(text).expanduser()
        if path.is_file() and len(inputs) == 1:
            return [path]
        if path.is_dir():
            matches = list(path.iterdir())
        elif path.exists():
            matches = [path]
        elif not (matches := [Path(name) for name in glob.glob(str(path))]):  # noqa: PTH207
            raise InputError(f"{text}: no such file or folder, and no file matches it")
        found.update(
            file
            for file in matches
            if file.suffix.lower() in _SUFFIXES and not file.name.startswith(".")
        )
    if not found:
        raise InputError(
            f"{inputs[0]}: no TIFF files (.tif or .tiff) here; sub-folders are not read"
        )
    return natsorted(found, key=_stem, alg=ns.PATH)


def pick_time_series(files: list[Path], notes: list[str]) -> list[Path]:
    """Leave out stray images, and refuse to interleave channels, positions or movies."""
    by_pattern: defaultdict[str, list[Path]] = defaultdict(list)
    for file in files:
        by_pattern[_NUMBER.sub("#", _stem(file))].append(file)
    numbered = [group for group in by_pattern.values() if len(group) > 1]
    if len(numbered) != 1:
        first, second, *_ = numbered or by_pattern.values()
        raise _mixed(first[0], second[0])
    series = numbered[0]
    if strays := sorted(set(files).difference(series)):
        names = ", ".join(file.name for file in strays[:5])
        notes.append(f"Left out {len(strays)} file(s) not named like {series[0].name}: {names}.")

    fields = zip(*(map(int, _NUMBER.findall(_stem(file))) for file in series), strict=True)
    counters = [field for field in fields if len(set(field)) == len(series)]
    if not counters and not _TIME_STAMP.search(series[0].name):
        raise _mixed(series[0], series[1])
    steps = [after - before for before, after in pairwise(counters[0])] if counters else []
    if steps.count(1) > len(steps) / 2 and max(steps) > 1:
        gap = series[steps.index(max(steps))].name
        notes.append(f"The numbering has a gap after {gap}; the files count as consecutive frames.")
    return series


def _stem(file: Path) -> str:
    return str(file.with_suffix("")).lower()


def _mixed(first: Path, second: Path) -> InputError:
    return InputError(
        f"{first.name}, {second.name} and the rest are not one numbered file per time point. "
        "Pass one file, or a quoted glob that picks one channel and position, "
        f"like '{first.parent / '*_c1.tif'}'"
    )
