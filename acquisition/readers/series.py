"""A movie in one file for each time point, or for each plane."""

import re
from contextlib import closing
from dataclasses import replace
from os.path import commonpath
from pathlib import Path

import numpy as np

from livelineage.acquisition.readers.errors import InputError, reading
from livelineage.acquisition.readers.klb import KlbSource
from livelineage.acquisition.readers.naming import Key, Naming, Stacks
from livelineage.acquisition.readers.source import Choices, Source
from livelineage.acquisition.readers.units import MICROMETRES, SECONDS, convert
from livelineage.acquisition.stream import Frame, Image
from livelineage.acquisition.tiff.source import TiffSource

_SUMMARY_BYTES = 2**18


def open_file(file: Path, choices: Choices) -> Source:
    """A KLB file, or else a TIFF."""
    with reading(str(file), _reader(file).kind):
        return _reader(file)(file, choices)


def _reader(file: Path) -> type[KlbSource | TiffSource]:
    return KlbSource if file.suffix.lower() == ".klb" else TiffSource


class Series(Source):
    """Channels and positions are told by the files' names, or else lie within each file."""

    def __init__(self, naming: Naming, choices: Choices) -> None:
        self._points, self._roles = list(naming.points.values()), naming.roles
        first = self._points[0]
        index = choices.position_of(len(first)) if "P" in self._roles else 0
        self._place = list(first)[index]
        self._channels = list(first[self._place])
        if "C" in self._roles:
            self._choose_channel(choices, len(self._channels))
        self._planes = list(first[self._place][self._channels[self.channel]])
        within = replace(
            choices,
            axes=None if naming.uses_axes else choices.axes,
            channel=None if "C" in self._roles else choices.channel,
            position=None if "P" in self._roles else choices.position,
            pages_are_z=True,
        )
        file = first[self._place][self._channels[self.channel]][self._planes[0]]
        with closing(open_file(file, within)) as part:
            self._like, self._within = part, within
        self.position, self.path = index or part.position, folder_of(naming)
        self._named_channel = self.channel
        if "C" not in self._roles:
            self.channel, self.others = part.channel, part.others
        self.kind, self.dtype, self.scale, self.shape = (
            part.kind,
            part.dtype,
            part.scale,
            part.shape,
        )
        self.count = len(self._points)
        if part.count > 1:
            raise InputError(
                f"{file}: this is one of several files, yet holds {part.count} time points; "
                "pass one file, or --axes ZYX if its pages are really planes"
            )
        if "Z" in self._roles:
            self._stack_planes(file)
        self._note_gaps(naming, choices.notes)

    def read(self, t: int) -> Frame:
        """A time point's images."""
        return self._read(self._points[t])

    def file_of(self, t: int) -> Path:
        """The first of a time point's files."""
        return next(iter(self._files(self._points[t])), self.path)

    def _stack_planes(self, file: Path) -> None:
        if len(self.shape) == 3:
            raise InputError(f"{file}: it is named like one plane, yet holds {self.shape[0]}")
        self.shape = (len(self._planes), *self.shape)
        # Micro-Manager states the z step only there. An aborted run leaves it unclosed JSON.
        if (metadata := file.with_name("metadata.txt")).is_file():
            with metadata.open(encoding="utf-8", errors="replace") as text:
                summary = text.read(_SUMMARY_BYTES)
            stated = dict(
                reversed(re.findall(r'"([\w-]+)":\s*"?(-?\d+\.?\d*(?:[eE][+-]?\d+)?)', summary))
            )
            self.scale = replace(
                self.scale,
                z=convert(stated.get("z-step_um"), "um", MICROMETRES),
                interval_s=convert(stated.get("Interval_ms"), "ms", SECONDS),
            )

    def _note_gaps(self, naming: Naming, notes: list[str]) -> None:
        if gaps := naming.gap_before():
            before = self.file_of(list(naming.points).index(min(gaps)) - 1).name
            notes.append(
                f"The numbering has a gap after {before}; the files count as consecutive frames."
            )
        if self.count > 1 and (lack := self._lack(self._points[-1])):
            self.count -= 1
            notes.append(f"Left out the last time point: {lack}.")

    def _files(self, point: Stacks) -> list[Path]:
        stacks = point.get(self._place, {})
        return [file for planes in stacks.values() for file in planes.values()]

    def _lack(self, point: Stacks, channel: int | None = None) -> str | None:
        """Why a channel's files, by default the nuclei's, are not like those of the first."""
        key: Key = self._channels[self._named_channel if channel is None else channel]
        planes = point.get(self._place, {}).get(key, {})
        if list(planes) == self._planes:
            return None
        if "Z" not in self._roles:
            return "it has no file for the chosen channel and position"
        return f"it has {len(planes)} planes, not the first one's {len(self._planes)}"

    def _read(self, point: Stacks) -> Frame:
        if lack := self._lack(point):
            raise InputError(lack)
        frame = self._read_stack(point, self._named_channel)
        if "C" not in self._roles:
            return frame
        taken = {name: c for name, c in self.others.items() if not self._lack(point, c)}
        return replace(
            frame, channels={name: self._read_stack(point, c).image for name, c in taken.items()}
        )

    def _read_stack(self, point: Stacks, channel: int) -> Frame:
        files = point[self._place][self._channels[channel]].values()
        if "Z" not in self._roles:
            return self._read_file(*files)
        names = self._like.others
        images: list[Image] = [np.empty(self.shape, self.dtype) for _ in range(1 + len(names))]
        for z, plane in enumerate(map(self._read_file, files)):
            for stack, image in zip(images, [plane.image, *plane.channels.values()], strict=True):
                stack[z] = image
        return Frame(images[0], channels=dict(zip(names, images[1:], strict=True)))

    def _read_file(self, file: Path) -> Frame:
        like = self._like
        within = Choices(self._within.axes, like.channel, like.position, pages_are_z=True)
        with closing(_reader(file)(file, within)) as part:
            if (part.shape, part.dtype) != (like.shape, like.dtype):
                raise InputError(
                    f"{file.name} is {part.dtype} of shape {part.shape}, "
                    f"but earlier files are {like.dtype} of shape {like.shape}"
                )
            if part.count != 1:
                raise InputError(f"it holds {part.count} time points, not 1")
            if not like.others.keys() <= part.others.keys():
                raise InputError("it lacks a channel that the first file has")
            part.others = like.others
            return part.read(0)


def folder_of(naming: Naming) -> Path:
    """The deepest folder that holds every file."""
    stacks = (stack for point in naming.points.values() for stack in point.values())
    files = (next(iter(planes.values())) for stack in stacks for planes in stack.values())
    return Path(commonpath({file.absolute().parent for file in files}))
