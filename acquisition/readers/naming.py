"""Reads time, plane, channel and position from the numbers in files' names."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from livelineage.acquisition.readers.errors import InputError

_NUMBER = re.compile(r"[0-9]+")
_LABEL = re.compile(r"([a-z]*)[_=-]?[0-9]+")
_TIME_STAMP = re.compile(r"20\d\d\D?[01]\d\D?[0-3]\d\D?[0-2]\d\D?[0-5]\d")
_ROLES = {
    label: role
    for role, labels in {
        "T": "t tm tp time timepoint frame",
        "Z": "z slice plane",
        "C": "c ch chn channel w",
        "P": "s xy pos position",
    }.items()
    for label in labels.split()
}
# StarryNite's name-t001-p01 and Micro-Manager 1's img_000000000_GFP_000 end with the plane.
_ENDS_WITH_PLANE = re.compile(r".*(-t\d+-p\d+|img_\d{9}_.*_\d{3})")

Key = tuple[int, ...]
Stacks = dict[Key, dict[Key, dict[Key, Path]]]
"""By position, channel and plane."""


@dataclass(frozen=True)
class Naming:
    """The files of a movie."""

    points: dict[Key, Stacks]
    """Each time point's files, in order of time."""
    roles: str
    """Which of Z, C and P the names tell."""
    counter: dict[Key, int]
    """Each time point's number, unless they are told by time stamps."""
    uses_axes: bool
    """Whether the user's axes described the names, and so not the files' content."""

    def gap_before(self) -> set[Key]:
        """The time points before which the numbering skips."""
        steps = {b: self.counter[b] - self.counter[a] for a, b in pairwise(self.counter)}
        regular = list(steps.values()).count(1) >= len(steps) / 2 or len(steps) == 1
        return {key for key, step in steps.items() if step > 1} if regular else set()


def arrange(files: list[Path], axes: str | None, notes: list[str]) -> Naming:
    """Put t2 before t10, leave out stray images, and never interleave channels or movies."""
    stems = _one_series(files, notes)
    files, example = list(stems), min(stems.values())
    fields = list(zip(*(map(int, _NUMBER.findall(stem)) for stem in stems.values()), strict=True))
    varying = _varying(fields, example)
    roles = list(varying.values())
    by_labels = _place(files, varying, example)
    stated = [letter for letter in (axes or "").upper() if letter not in "YX"]
    # The user's axes settle what labels leave open, and overrule those that say z.
    fits = len(stated) == len(roles) and set(stated) <= set("TZCP") and "T" in stated
    if fits and (by_labels is None or "Z" in roles):
        placed = _place(files, dict(zip(varying, stated, strict=True)), example)
        roles = stated
    else:
        placed, fits = by_labels, False
    if placed is None:
        raise _mixed(*sorted(files)[:2])
    return Naming(placed[0], "".join(role for role in "ZCP" if role in roles), placed[1], fits)


def _one_series(files: list[Path], notes: list[str]) -> dict[Path, str]:
    by_pattern: defaultdict[str, dict[Path, str]] = defaultdict(dict)
    for file in files:
        stem = str(file).rpartition(".")[0].lower()
        by_pattern[_NUMBER.sub("#", stem)][file] = stem
    numbered = [group for group in by_pattern.values() if len(group) > 1 or len(files) == 1]
    if len(numbered) != 1:
        raise _mixed(*sorted(map(min, numbered or by_pattern.values()))[:2])
    if strays := sorted(set(files).difference(numbered[0])):
        names, first = ", ".join(file.name for file in strays[:5]), min(numbered[0]).name
        notes.append(f"Left out {len(strays)} file(s) not named like {first}: {names}.")
    return numbered[0]


def _varying(fields: list[Key], stem: str) -> dict[Key, str]:
    """The numbers that differ between files, each once, with the role that its label gives."""
    labels = [_ROLES.get(label, "?") for label in _LABEL.findall(stem)]
    if ends_with_plane := _ENDS_WITH_PLANE.fullmatch(Path(stem).name):
        labels[-1] = "Z"
    varying: dict[Key, str] = {}
    for field, role in zip(fields, labels, strict=True):
        if len(set(field)) > 1 and varying.get(field, "?") == "?":
            varying[field] = role
    timed = ends_with_plane or "T" in map(_ROLES.get, _LABEL.findall(Path(stem).name))
    if len(varying) == 1 and not timed and "Z" not in varying.values():
        return dict.fromkeys(varying, "T")  # s001, s002 and so on are a movie
    return varying


def _place(
    files: list[Path], roles: dict[Key, str], stem: str
) -> tuple[dict[Key, Stacks], dict[Key, int]] | None:
    """Time points and their numbers, or None if the roles do not give each file its own place."""

    def keys(*wanted: str) -> list[Key]:
        fields = [field for field, role in roles.items() if role in wanted]
        return list(zip(*fields, strict=True)) or [()] * len(files)

    # Beside a labelled time and plane, any other number merely counts the files.
    times = keys("T") if {"T", "Z"} <= set(roles.values()) else keys("T", "?")
    places = sorted(zip(times, keys("P"), keys("C"), keys("Z"), files, strict=True))
    if len({place[:4] for place in places}) < len(files):
        return None
    points: dict[Key, Stacks] = {}
    for time, position, channel, z, file in places:
        points.setdefault(time, {}).setdefault(position, {}).setdefault(channel, {})[z] = file
    if _TIME_STAMP.search(Path(stem).name) or len(points) == 1:
        return points, {}
    counters = (field for field in zip(*points, strict=True) if len(set(field)) == len(points))
    counter = next(counters, None)
    return None if counter is None else (points, dict(zip(points, counter, strict=True)))


def _mixed(first: Path, second: Path) -> InputError:
    return InputError(
        f"{first.name}, {second.name} and the rest are not one numbered series. Pass one file, "
        "or a quoted glob that picks one channel and position, like "
        f"'{first.parent / '*_c1.tif'}', or --axes TZYX if the numbers are time and plane"
    )
