"""One position during an acquisition: where it is, when it is due and what it has cost."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from livelineage.acquisition.microscope.calibration import Floats
from livelineage.acquisition.microscope.position import PositionFeed
from livelineage.control.firing import Firing
from livelineage.control.plan import Channel, Plan
from livelineage.control.schedule import Schedule
from livelineage.rules import Interval
from livelineage.rules.evaluator import Cause

Events = list[dict[str, Any]]


@dataclass
class Hold:
    """An interval that a trigger has asked for."""

    firing: Firing
    action: Interval
    until_s: float
    stacks: int = 0
    """Added, or left out, while it lasted."""

    def end(self, reason: str) -> None:
        """Record what the microscope did in all."""
        detail = f"interval {self.action.interval_s:g} s changed {self.stacks} stack(s)"
        self.firing.record("done", f"{detail}, until {reason}")

    def checkpoint(self) -> list[Any]:
        """What `Site.restore` needs of it."""
        firing = self.firing
        times = firing.time_s, firing.latency_s, firing.deadline_s
        cause = astuple(firing.cause)
        return [firing.rule.name, firing.number, cause, times, self.until_s, self.stacks]


class Site:
    """An axis for which the microscope has no stage is NaN in `start` and `place`."""

    def __init__(self, name: str, place: Floats, plan: Plan) -> None:
        self.name, self.start, self.place, self._plan = name, place, place, plan
        self.visited = place
        """Where the stage last was for it. However many triggers come, a step counts from here."""
        self.schedule = Schedule(plan.interval_s, plan.time_points)
        self.holds: list[Hold] = []
        self.stacks = self.extras = 0
        self.stopped = False
        self.stack_s = 0.0
        """How long its last stack took."""
        self.stack_ms = plan.stack.planes * sum(each.exposure_ms for each in plan.channels)
        self.light_ms = plan.light_budget * plan.time_points * self.stack_ms
        """Exposure time that rules may still add."""

    @property
    def wanted(self) -> list[float]:
        """The intervals that rules ask for."""
        return [hold.action.interval_s for hold in self.holds]

    def affords(self, exposure_ms: float) -> bool:
        """Whether the light budget has this much left."""
        return exposure_ms <= self.light_ms * (1 + 1e-9)

    def review_holds(
        self, now: float, divided: Mapping[int, float], is_false_alarm: Callable[[Firing], bool]
    ) -> None:
        """End the holds whose time has come."""
        kept = []
        for hold in self.holds:
            track = hold.firing.cause.track_id
            watched = track is not None and not hold.firing.cause.ended
            division = divided.get(track or 0, math.inf) if watched else math.inf
            if now > hold.until_s:
                hold.end("its time was up")
            elif now > division + hold.action.after_division_s:
                hold.end("the cell had divided")
            elif is_false_alarm(hold.firing):
                hold.end("the next stacks showed no sign of division")
            elif hold.action.interval_s < self._plan.interval_s and not self.affords(self.stack_ms):
                hold.end("the light budget was spent")
            else:
                kept.append(hold)
        self.holds = kept

    def spend_on_holds(self, exposure_ms: float) -> None:
        """Count a stack that the holds add, or with no exposure one that they leave out."""
        self.light_ms -= exposure_ms
        for hold in self.holds:
            hold.stacks += 1

    def stop(self, reason: str) -> None:
        """Take no more stacks."""
        self.stopped = True
        self.schedule.stop()
        for hold in self.holds:
            hold.end(reason)
        self.holds = []

    def checkpoint(self) -> dict[str, Any]:
        """All that a restarted acquisition needs, in a form that JSON can hold."""
        return {
            "places": [self.start.tolist(), self.place.tolist(), self.visited.tolist()],
            "counts": [self.stacks, self.extras, self.stopped, self.stack_s, self.light_ms],
            "schedule": self.schedule.checkpoint(),
            "holds": [hold.checkpoint() for hold in self.holds],
        }

    def restore(self, checkpoint: Mapping[str, Any], feed: PositionFeed) -> None:
        """Go on from a checkpoint."""
        self.start, self.place, self.visited = np.array(checkpoint["places"])
        self.stacks, self.extras, self.stopped, self.stack_s, self.light_ms = checkpoint["counts"]
        self.schedule.restore(checkpoint["schedule"])
        if self.stopped:
            self.schedule.stop()
        rules = {rule.name: rule for rule in self._plan.rules}
        for name, number, cause, times, until_s, stacks in checkpoint["holds"]:
            if (rule := rules.get(name)) and isinstance(rule.do, Interval):
                firing = Firing(number, rule, Cause(*cause), self.name, feed, *times)
                self.holds.append(Hold(firing, rule.do, until_s, stacks))

    def next_events(self) -> Events:
        """The events of the next tracked stack."""
        plan = self._plan
        axes = {"time": self.stacks, "position": self.name}
        return stack_events(plan, axes, self.place, plan.channels, plan.stack.planes)


def depth_of(plan: Plan, planes: int | None = None) -> float:
    """From a stack's lowest plane to its highest."""
    return ((planes or plan.stack.planes) - 1) * (plan.stack.step_um or 0)


def stack_events(
    plan: Plan, axes: Mapping[str, object], place: Floats, channels: Sequence[Channel], planes: int
) -> Events:
    """One event for each plane and channel of a stack whose middle is at a place."""
    x, y, middle = place.tolist()
    heights = middle + np.linspace(-0.5, 0.5, planes) * depth_of(plan, planes)
    return [
        {
            "axes": {**axes, "channel": channel.name, "z": index},
            "config_group": [plan.microscope.channel_group, channel.name],
            "exposure": channel.exposure_ms,
            **{
                axis: value
                for axis, value in zip("xyz", (x, y, z), strict=True)
                if not math.isnan(value)
            },
        }
        for channel in channels
        for index, z in enumerate(heights.tolist())
    ]
