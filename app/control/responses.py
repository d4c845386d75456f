"""What each action means for the microscope, after the checks that may decline it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from livelineage.acquisition.microscope.calibration import Floats
from livelineage.control.firing import DeclinedError, Firing, Order
from livelineage.control.link import Link
from livelineage.control.plan import EXTRA, Channel, Plan
from livelineage.control.rig import Rig
from livelineage.control.site import Events, Hold, Site, depth_of, stack_events
from livelineage.control.stage import Stage
from livelineage.rules import Call, ExtraStack, Interval, Recentre, Stop

_LEAST_MOVE_UM = 0.01


class Responses:
    """`take` images some events, and returns how many planes were not saved."""

    def __init__(
        self, plan: Plan, rig: Rig, stage: Stage, link: Link, take: Callable[[Events], int]
    ) -> None:
        self._plan, self._rig, self._stage, self._link, self._take = plan, rig, stage, link, take

    def prepare(self, site: Site, firing: Firing) -> Order:
        """Work out the response to a trigger, or raise DeclinedError."""
        if site.stopped:
            raise DeclinedError("imaging at this position has ended")
        match action := firing.rule.do:
            case Interval():
                return self._interval(site, firing, action)
            case ExtraStack():
                return self._extra_stack(site, firing, action)
            case Recentre():
                return self._recentre(site, firing)
            case Call():
                return self._call(site, firing, action)
            case Stop():
                return Order("stop imaging this position", partial(site.stop, "a rule stopped it"))

    def duration_s(self, site: Site, firing: Firing) -> float:
        """How long the response may keep the microscope, judging by the site's last stack."""
        if not isinstance(action := firing.rule.do, ExtraStack):
            return site.stack_s
        channel, planes = self._extra(action)
        usual_planes = self._plan.stack.planes * len(self._plan.channels)
        overhead_s = max(site.stack_s - site.stack_ms / 1000, 0)
        return planes * channel.exposure_ms / 1000 + overhead_s * max(planes / usual_planes, 1)

    def _interval(self, site: Site, firing: Firing, action: Interval) -> Order:
        if action.interval_s < self._plan.interval_s:
            _check_light(site, site.stack_ms)
        hold = Hold(firing, action, self._rig.clock.now() + action.for_s)
        detail = f"interval {action.interval_s:g} s for up to {action.for_s:g} s"
        return Order(detail, partial(site.holds.append, hold))

    def _extra(self, action: ExtraStack) -> tuple[Channel, int]:
        plan, first = self._plan, self._plan.channels[0]
        like = next((each for each in plan.channels if each.name == action.channel), first)
        channel = Channel(
            name=action.channel or like.name, exposure_ms=action.exposure_ms or like.exposure_ms
        )
        return channel, action.planes or plan.stack.planes

    def _extra_stack(self, site: Site, firing: Firing, action: ExtraStack) -> Order:
        plan, (channel, planes) = self._plan, self._extra(action)
        _check_light(site, planes * channel.exposure_ms)
        depth = depth_of(plan, planes)
        place = self._centred(site, firing, site.place, depth) if action.centre else site.place
        if not self._stage.allows(place, depth):
            raise DeclinedError("the stack would reach beyond the stage's limits")
        axes = {"time": site.extras, "position": site.name + EXTRA}

        def take() -> None:
            site.extras += 1
            site.light_ms -= planes * channel.exposure_ms
            # Going by way of the position keeps each move within one step.
            self._rig.move(site.place)
            self._rig.move(place)
            missing = self._take(stack_events(plan, axes, place, [channel], planes))
            self._rig.move(site.place)
            site.visited = site.place
            if missing:
                raise RuntimeError(f"{missing} of {planes} planes were not saved")

        saved = f"time {axes['time']} of position {axes['position']!r}"
        return Order(
            f"take {planes} plane(s) of {channel.name} at {_show(place)}, as {saved}", take
        )

    def _recentre(self, site: Site, firing: Firing) -> Order:
        place = self._centred(site, firing, site.visited, depth_of(self._plan))
        if not (np.abs(place - site.place) > _LEAST_MOVE_UM).any():
            raise DeclinedError(f"the stage is there already, or at its limit: {_show(place)}")
        return Order(f"move the stage to {_show(place)}", partial(setattr, site, "place", place))

    def _call(self, site: Site, firing: Firing, action: Call) -> Order:
        aimed = partial(
            self._link.call, firing, action, self._stage.offset(site.place - site.start)
        )

        def call() -> None:
            before = self._rig.stage_position()  # it may be at another position
            self._rig.move(site.place)
            try:
                aimed().carry_out()  # aimed again, since the move took time
            finally:
                self._rig.move(before)  # an engine may skip a move to where it left the stage

        return Order(aimed().detail, call)

    def _centred(self, site: Site, firing: Firing, now: Floats, depth: float) -> Floats:
        # The goal is a place in the specimen, not a step, so late or repeated triggers agree.
        aim = self._link.aim(firing)
        offset = aim.place(firing.cause, self._rig.clock.now()) - aim.middle
        return self._stage.towards(site.start, offset, now, depth)


def _check_light(site: Site, exposure_ms: float) -> None:
    if not site.affords(exposure_ms):
        raise DeclinedError("the light budget is spent")


def _show(place: Floats) -> str:
    return "x {:.2f}, y {:.2f}, z {:.2f} um".format(*place)
