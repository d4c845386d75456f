"""What a rule can ask of the microscope."""

import runpy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import ValidationInfo, field_validator

from livelineage.acquisition.stream import Offset, explain
from livelineage.rules.fields import NonNegative, Planes, Seconds, Table


@dataclass(frozen=True)
class Target:
    """What a callback is given. For an event of the whole specimen, the image's centre."""

    rule: str
    cause: str
    run: str
    track_id: int | None
    time_s: float
    """The firing time: now, plus the action's `delay_s`."""
    place_um: Offset
    """Where the cell should be then, as z, y, x of the run."""
    voxel: Offset
    """The same as plane, row and column of a stack taken where the stage is."""


class Interval(Table):
    """Take this position's stacks at another interval for a while."""

    action: Literal["interval"] = "interval"
    interval_s: Seconds
    """Rounded to a whole fraction or multiple of the plan's. Of several, the shortest wins."""
    for_s: Seconds = 900.0
    """The longest that it lasts. It ends early if four stacks deny a `division_imminent`."""
    after_division_s: NonNegative = 60.0
    """It ends this long after the cell that fired the rule is seen to divide."""


class ExtraStack(Table):
    """Take a stack that is saved but not tracked."""

    action: Literal["extra_stack"] = "extra_stack"
    channel: str | None = None
    """A preset of the plan's channel group; the nuclei's if unset."""
    exposure_ms: Seconds | None = None
    """If unset, that channel's in the plan, or else the nuclei's."""
    planes: Planes | None = None
    """The plan's if unset."""
    centre: bool = True
    """Move the stage to put the cell in the middle, and back afterwards."""


class Recentre(Table):
    """Move this position for good: to undo the drift, or to put the cell in the middle."""

    action: Literal["recentre"] = "recentre"


class Call(Table):
    """Hand a function a `Target`, to ablate or photo-activate a cell for example."""

    action: Literal["call"] = "call"
    function: Callable[[Target], object]
    """In a plan, `'file.py:name'`, relative to the plan. Loading the plan runs that file."""
    delay_s: NonNegative = 0.0
    """Time from the call to the firing of the laser."""

    @field_validator("function", mode="before")
    @classmethod
    def _load(cls, function: object, info: ValidationInfo) -> object:
        if not isinstance(function, str):
            return function
        file, _, name = function.rpartition(":")
        if not file.endswith(".py"):
            raise ValueError("a function is named like 'laser.py:fire'")
        try:
            names = runpy.run_path(str(Path(info.context or "") / file))
        except Exception as error:
            raise ValueError(f"cannot load {file}: {explain(error)}") from error
        if name not in names:
            raise ValueError(f"{file} defines no {name!r}")
        return names[name]


class Stop(Table):
    """Take no more stacks at this position. The acquisition ends with its last position."""

    action: Literal["stop"] = "stop"
