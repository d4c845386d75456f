"""Where a plane belongs, from what pycromanager or pymmcore-plus says of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_PLACE_AXES = ("position", "row", "column")
_USEQ_AXES = {"t": "time", "c": "channel", "p": "position", "g": "row"}
Reading = tuple[float | None, float | None, float | None]


@dataclass(frozen=True)
class Plane:
    """One image's place in an acquisition."""

    time: int
    position: str
    channel: str
    z: int
    view: Mapping[str, object]
    """All other axes, such as a camera or an illumination side."""
    stage: Reading
    """Commanded x, y and z in micrometres, where known."""

    @classmethod
    def of_event(cls, event: Mapping[str, Any]) -> "Plane":
        """From a pycromanager event."""
        return cls._of(event["axes"], (event.get("x"), event.get("y"), event.get("z")))

    @classmethod
    def of_metadata(cls, metadata: Mapping[str, Any]) -> "Plane":
        """From the metadata of a pycromanager image."""
        x, y, z = (metadata.get(f"{axis}Position_um_Intended") for axis in "XYZ")
        return cls._of({"camera": metadata.get("Camera")} | metadata["Axes"], (x, y, z))

    @classmethod
    def of_useq(cls, event: Any, camera: str | None = None) -> "Plane":
        """From a `useq.MDAEvent`, and the camera that took its image."""
        axes = {_USEQ_AXES.get(axis, axis): index for axis, index in event.index.items()}
        named = {
            "position": event.pos_name if "row" not in axes else None,
            "channel": event.channel and event.channel.config,
            "camera": camera,
        }
        axes |= {axis: name for axis, name in named.items() if name}
        return cls._of(axes, (event.x_pos, event.y_pos, event.z_pos))

    @classmethod
    def _of(cls, axes: Mapping[str, Any], stage: Reading) -> "Plane":
        rest = dict(axes)
        position = "-".join(str(rest.pop(axis)) for axis in _PLACE_AXES if axis in rest)
        time, channel, z = rest.pop("time", 0), rest.pop("channel", ""), rest.pop("z", 0)
        return cls(int(time), position, str(channel), int(z), rest, stage)

    def shows(self, view: Mapping[str, object]) -> bool:
        """Whether none of its axes contradicts a choice of view."""
        return all(self.view.get(axis, value) == value for axis, value in view.items())
