"""OME-Zarr images, versions 0.1 to 0.5, alone or in a plate or a bioformats2raw set."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from livelineage.acquisition.readers.axes import resolve_axes
from livelineage.acquisition.readers.errors import InputError
from livelineage.acquisition.readers.source import Choices, Source
from livelineage.acquisition.readers.units import MICROMETRES, SECONDS, Scale, convert
from livelineage.acquisition.stream import Frame, Image

_LETTERS = {"time": "T", "channel": "C"}


class ZarrSource(Source):
    """The finest level of one image."""

    kind = "OME-Zarr"

    def __init__(self, path: Path, choices: Choices) -> None:
        if (path / ".zarray").exists() or not isinstance(
            root := zarr.open(path, mode="r"), zarr.Group
        ):
            raise InputError("this is a bare Zarr array; pass the OME-Zarr image's own folder")
        images = _images(root)
        if not images:
            raise InputError("this is Zarr without OME-Zarr's `multiscales`, so it is not read")
        several = len(images) > 1
        index = choices.position_of(len(images), images) if several else 0
        group = zarr.open_group(path / images[index], mode="r")
        stated = _stated(group)["multiscales"][0]
        level = stated["datasets"][0]
        self._array = zarr.open_array(path / images[index] / level["path"], mode="r")
        axes = [{"name": a} if isinstance(a, str) else a for a in stated.get("axes", "tczyx")]
        labels = "".join(_LETTERS.get(a.get("type", ""), a["name"][:1].upper()) for a in axes)
        layout = self._axes = resolve_axes(labels, self._array.shape, choices.axes)
        self._along_axis = 0 if several else choices.position_of(layout.size("P"))
        self.path, self.position, self.count = path, index or self._along_axis, layout.size("T")
        self.shape, self.dtype = layout.frame_shape, self._array.dtype.newbyteorder("=")
        channels = _stated(group).get("omero", {}).get("channels", ())
        names = [str(channel["label"]) for channel in channels if "label" in channel]
        self._choose_channel(choices, layout.size("C"), names)

        steps = np.ones(len(axes))
        for owner in (level, stated):
            for transform in owner.get("coordinateTransformations") or ():
                steps *= transform.get("scale", 1)
        sizes = {
            letter: convert(step, axis.get("unit"), SECONDS if letter == "T" else MICROMETRES)
            for letter, axis, step in zip(layout.letters, axes, steps, strict=True)
        }
        self.scale = Scale(*map(sizes.get, "ZYXT"))

    def read(self, t: int) -> Frame:
        """A time point's images."""

        def image(channel: int) -> Image:
            pixels = np.asarray(self._array[tuple(self._axes.index(t, channel, self._along_axis))])
            return np.ascontiguousarray(pixels.transpose(self._axes.frame_order), self.dtype)

        return self._gather(image)


def _stated(group: zarr.Group) -> Mapping[str, Any]:
    attributes: dict[str, Any] = group.attrs.asdict()
    return dict(attributes.get("ome", attributes))  # version 0.5 nests them


def _images(group: zarr.Group, depth: int = 0) -> list[str]:
    """The paths of the images in a group."""
    stated = _stated(group)
    if "multiscales" in stated:
        return [""]
    if listed := stated.get("plate", {}).get("wells") or stated.get("well", {}).get("images"):
        names = [str(each["path"]) for each in listed]
    else:
        names = sorted((name for name in group.group_keys() if name.isdecimal()), key=int)
    return [
        f"{name}/{inner}".rstrip("/")
        for name in names
        if depth < 2 and isinstance(child := group.get(name), zarr.Group)
        for inner in _images(child, depth + 1)
    ]
