"""BigDataViewer's XML and HDF5."""

import re
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import h5py
import numpy as np
from numpy.typing import NDArray

from livelineage.acquisition.readers.errors import InputError
from livelineage.acquisition.readers.source import Choices, Source
from livelineage.acquisition.readers.units import MICROMETRES, Scale, convert
from livelineage.acquisition.stream import Frame, Image

_VIEW = ("tile", "angle", "illumination")


class BdvSource(Source):
    """The finest level of one view, as it was taken: registrations are not applied."""

    kind = "BigDataViewer HDF5"

    def __init__(self, path: Path, choices: Choices) -> None:
        self._root = root = ElementTree.parse(path).getroot()
        loader = root.find("SequenceDescription/ImageLoader")
        if root.tag != "SpimData" or loader is None:
            raise InputError("this XML does not describe a BigDataViewer data set")
        if (stored := loader.get("format")) != "bdv.hdf5":
            raise InputError(f"BigDataViewer's {stored} is not read; resave it as HDF5")
        if choices.axes is not None:
            raise InputError("BigDataViewer labels its axes, so --axes has no use here")
        views = _views(root)
        self.path, self.position = path, choices.position_of(len(views), list(views))
        setups = list(views.values())[self.position]
        self._choose_channel(choices, len(setups), [_label(setup, "channel") for setup in setups])
        self._setups = [int(setup.findtext("id", "")) for setup in setups]
        self.scale = _scale(setups[self.channel])
        name = loader.findtext("hdf5", "").strip().replace("\\", "/")
        file = path.parent / root.findtext("BasePath", ".").strip() / name
        if not file.is_file():
            raise InputError(f"its images, {file}, are missing")
        self._file = h5py.File(file, "r", locking=False)
        try:
            self._describe(root, choices.notes)
        except Exception:
            self.close()
            raise

    def read(self, t: int) -> Frame:
        """A time point's images."""
        taken = {n: c for n, c in self.others.items() if self._key(self.times[t], c) in self._file}
        return Frame(
            self._read(t, self.channel), channels={n: self._read(t, c) for n, c in taken.items()}
        )

    def close(self) -> None:
        """Close the HDF5 file."""
        self._file.close()

    def registrations(self) -> dict[int, NDArray[np.float64]]:
        """By time point, the 4 × 4 matrix from voxels as x, y, z to the viewer's coordinates."""
        found = {}
        for view in self._root.iterfind("ViewRegistrations/ViewRegistration"):
            if int(view.attrib["setup"]) == self._setups[self.channel]:
                matrix = np.eye(4)
                for affine in view.iterfind("ViewTransform/affine"):  # the first is applied last
                    rows = [*map(float, (affine.text or "").split()), 0, 0, 0, 1]
                    matrix = matrix @ np.reshape(rows, (4, 4))
                found[int(view.attrib["timepoint"])] = matrix
        return found

    def _describe(self, root: Element, notes: list[str]) -> None:
        span = [root.findtext(f"SequenceDescription/Timepoints/{end}") for end in ("first", "last")]
        stored = sorted(int(name[1:]) for name in self._file if re.fullmatch(r"t\d+", name))
        stored = [time for time in stored if int(span[0] or 0) <= time <= int(span[1] or time)]
        self.times = [time for time in stored if self._key(time, self.channel) in self._file]
        """The data set's own number of each frame."""
        if not self.times:
            raise InputError("it holds no image of the chosen channel and position")
        if lost := int(span[1] or stored[-1]) - int(span[0] or stored[0]) + 1 - len(self.times):
            notes.append(f"It lacks {lost} time point(s); the rest count as consecutive frames.")
        first = self._file[self._key(self.times[0], self.channel) + "/0/cells"]
        self.count, self.shape = len(self.times), first.shape[first.shape[0] == 1 :]
        # Unless a setup says otherwise, its unsigned pixels are stored as signed ones.
        stated = self._file[f"s{self._setups[self.channel]:02}"].attrs.get("dataType")
        stated = stated.decode() if isinstance(stated, bytes) else stated
        legacy = "uint16" if first.dtype == np.int16 else first.dtype.name
        self.dtype, self._like = np.dtype(stated or legacy), (first.shape, first.dtype)

    def _key(self, time: int, channel: int) -> str:
        return f"t{time:05}/s{self._setups[channel]:02}"

    def _read(self, t: int, channel: int) -> Image:
        cells = self._file[self._key(self.times[t], channel) + "/0/cells"]
        if (cells.shape, cells.dtype) != self._like:
            raise InputError(f"channel {channel} is of shape {cells.shape}, not {self._like[0]}")
        return np.asarray(cells[()]).astype(self.dtype, copy=False).reshape(self.shape)


def _label(setup: Element, attribute: str) -> str:
    return setup.findtext(f"attributes/{attribute}", "0").strip()


def _views(root: Element) -> dict[str, list[Element]]:
    """The setups of each tile, angle and illumination, which are its channels."""
    views: dict[str, list[Element]] = {}
    setups = root.findall("SequenceDescription/ViewSetups/ViewSetup")
    told = [name for name in _VIEW if len({_label(setup, name) for setup in setups}) > 1]
    for setup in sorted(setups, key=lambda setup: int(setup.findtext("id", ""))):
        view = " ".join(f"{name} {_label(setup, name)}" for name in told) or "the only view"
        views.setdefault(view, []).append(setup)
    return views


def _scale(setup: Element) -> Scale:
    sizes = [float(size) for size in setup.findtext("voxelSize/size", "1 1 1").split()]
    x, y, z = (convert(size, setup.findtext("voxelSize/unit"), MICROMETRES) for size in sizes)
    relative = x is None and sizes[0] == sizes[1] != sizes[2]
    return Scale(z, y, x, anisotropy=sizes[2] / sizes[0] if relative else None)
