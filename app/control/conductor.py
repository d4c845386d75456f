"""Runs a plan: submits each stack when it is due, and fits triggers in between."""

import math
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from livelineage.acquisition.microscope.engine import Engine
from livelineage.acquisition.microscope.errors import MicroscopeError
from livelineage.acquisition.microscope.feed import FeedOptions
from livelineage.acquisition.microscope.planes import Plane
from livelineage.acquisition.stream import explain
from livelineage.control.firing import Firing
from livelineage.control.link import Link
from livelineage.control.plan import Plan
from livelineage.control.responses import Responses
from livelineage.control.rig import Rig
from livelineage.control.site import Site
from livelineage.control.stage import Stage
from livelineage.rules import Call, ExtraStack

MAX_EMPTY_STACKS = 5
"""In a row, before the microscope is given up."""


@dataclass(frozen=True)
class Report:
    """How an acquisition went."""

    runs: list[str]
    data_sets: list[Path]
    stacks: int
    extra_stacks: int
    missing_planes: int
    stopped: bool
    """Whether it was asked to stop before its end."""
    problems: list[str]
    """Why a position was not tracked in full."""


class Conductor:
    """The plan's own stacks come first. Only this thread touches the microscope."""

    def __init__(self, plan: Plan, rig: Rig, stage: Stage, sites: list[Site]) -> None:
        self._plan, self._rig, self._clock = plan, rig, rig.clock
        self._sites = {site.name: site for site in sites}
        self._inbox: deque[Firing] = deque()
        self._errands: deque[Firing] = deque()  # triggers that need the microscope's time
        self._news = threading.Event()
        self._missing = self._empty = 0
        options = FeedOptions(
            plan.name,
            plan.server,
            rig.pixel_size_um(plan),
            calibration=stage.calibration,
            interval_s=plan.interval_s,
            images=str(plan.images.absolute()),
            timeout_s=plan.server_timeout_s,
        )
        planned = (Plane.of_event(event) for site in sites for event in site.next_events())
        self._link = Link(planned, None, options, plan.rules, self._deliver, rig.clock)
        self._engine = Engine(
            plan.images, plan.name, self._link.feed.add, plan.microscope.timeout_s
        )
        self._responses = Responses(plan, rig, stage, self._link, self._engine.take)

    def run(self, stop_requested: Callable[[], bool]) -> Report:
        """Image until the plan's end. The images are closed before the server is waited for."""
        reason, sites = None, list(self._sites.values())
        start = self._clock.now()
        for site in sites:
            site.schedule.start_s = start
        try:
            while self._planned_due < math.inf and not stop_requested():
                self._step()
            reason = "stopped by the user" if self._planned_due < math.inf else None
            if reason is None and self._plan.rules:  # the last stack's triggers count too
                self._link.stop_rules()
                self._obey_all()
        except BaseException as error:
            reason = explain(error)
            raise
        finally:
            self._engine.close()
            self._park(sites[0])
            problems = self._end(reason)
        return Report(
            [feed.name for feed in self._link.feed.positions.values()],
            self._engine.data_sets,
            sum(site.stacks for site in sites),
            sum(site.extras for site in sites),
            self._missing,
            reason is not None,
            problems,
        )

    @property
    def _planned_due(self) -> float:
        return min(site.schedule.planned_due for site in self._sites.values())

    def _deliver(self, firing: Firing) -> None:
        self._inbox.append(firing)
        self._news.set()

    def _step(self) -> None:
        """Do the most urgent thing, or wait a little."""
        tracking = self._link.expecting  # read first: a trigger is delivered before this falls
        self._read_inbox()
        now, planned_due, sites = self._clock.now(), self._planned_due, self._sites.values()
        for site in sites:
            site.review_holds(now, self._link.watchers[site.name].divided)
        if now >= planned_due:
            self._take_planned(min(sites, key=lambda site: site.schedule.planned_due), now)
            return
        if self._errands and self._fits(self._sites[self._errands[0].position], now):
            self._obey(self._errands.popleft())
            return
        fast = {
            site: site.schedule.fast_due(site.wanted) for site in sites if self._fits(site, now)
        }
        if fast and now >= min(fast.values()):
            site = min(fast, key=fast.__getitem__)
            site.spend_on_holds(site.stack_ms)
            self._take(site, now)
        elif planned_due < math.inf:
            self._clock.wait(min([planned_due, *fast.values()]), self._news, tracking=tracking)

    def _fits(self, site: Site, now: float) -> bool:
        return now + site.stack_s <= self._planned_due

    def _read_inbox(self) -> None:
        self._news.clear()
        while self._inbox:
            firing = self._inbox.popleft()
            if isinstance(firing.rule.do, ExtraStack | Call):
                self._errands.append(firing)
            else:
                self._obey(firing)
        while self._errands and self._errands[0].deadline_s < self._clock.now():
            self._obey(self._errands.popleft())

    def _obey_all(self) -> None:
        self._read_inbox()
        while self._errands:
            self._obey(self._errands.popleft())

    def _obey(self, firing: Firing) -> None:
        prepare = partial(self._responses.prepare, self._sites[firing.position])
        firing.obey(prepare, self._clock.now(), dry_run=self._plan.dry_run)

    def _take_planned(self, site: Site, now: float) -> None:
        rests = site.schedule.rests(now, site.wanted)
        if missed := site.schedule.advance(now):
            self._report(site, f"the microscope had no time for {missed} planned stack(s)")
        if rests:
            site.spend_on_holds(0)
        else:
            self._take(site, now)

    def _take(self, site: Site, now: float) -> None:
        events = site.next_events()
        site.schedule.took(now)
        site.stacks, site.visited = site.stacks + 1, site.place
        missing = self._engine.take(events)
        self._link.feed.flush()
        if missing:
            self._report(site, f"{missing} plane(s) of time point {site.stacks - 1} were not saved")
        else:
            site.stack_s = self._clock.now() - now
        self._missing += missing
        self._empty = (self._empty + 1) * (missing == len(events))
        if self._empty >= MAX_EMPTY_STACKS:
            raise MicroscopeError(
                f"no image of the last {MAX_EMPTY_STACKS} stacks was saved; check the microscope "
                f"and the free space in {self._plan.images}"
            )

    def _report(self, site: Site, detail: str) -> None:
        self._link.feed.positions[site.name].report(detail)

    def _park(self, site: Site) -> None:
        """Leave the focus in the stack's middle, where a plan without positions would begin."""
        try:
            self._rig.move(site.place)
        except Exception as error:
            self._report(site, f"the stage did not return: {explain(error)}")

    def _end(self, reason: str | None) -> list[str]:
        self._link.stop_rules()
        for site in self._sites.values():
            site.stop("the acquisition ended")
        self._obey_all()
        return self._link.feed.close(reason)
