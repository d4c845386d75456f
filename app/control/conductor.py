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
from livelineage.acquisition.microscope.journal import Journal
from livelineage.acquisition.microscope.options import FeedOptions
from livelineage.acquisition.microscope.planes import Plane
from livelineage.acquisition.spill import Spill
from livelineage.acquisition.stream import explain
from livelineage.control import progress
from livelineage.control.firing import Firing
from livelineage.control.link import Link
from livelineage.control.plan import Plan
from livelineage.control.responses import Responses
from livelineage.control.rig import Rig
from livelineage.control.site import Events, Site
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
    resumable: bool
    """Whether running the plan again would go on imaging, or have the rest tracked."""


class Conductor:
    """The plan's own stacks come first. Only this thread touches the microscope."""

    def __init__(
        self, plan: Plan, rig: Rig, stage: Stage, sites: list[Site], journal: Journal
    ) -> None:
        self._plan, self._rig, self._clock, self._journal = plan, rig, rig.clock, journal
        self._sites = {site.name: site for site in sites}
        self._inbox: deque[Firing] = deque()
        self._errands: deque[Firing] = deque()  # triggers that need the microscope's time
        self._news = threading.Event()
        self._missing = self._empty = 0
        self._reason: str | None = None  # why it was ended early
        self.unfinished = True
        """Whether there is still something to image or to track."""
        progress.set_clock(journal, rig.clock)
        waiting, images = plan.waiting, progress.image_folder(journal, plan)
        options = FeedOptions(
            plan.name,
            plan.server,
            plan.key,
            rig.pixel_size_um(plan),
            calibration=stage.calibration,
            interval_s=plan.interval_s,
            images=str(images),
            memory_limit=int(waiting.memory_gb * 1e9),
            spill=Spill(waiting.folder, int(waiting.spill_gb * 1e9), int(waiting.reserve_gb * 1e9)),
            timeout_s=plan.server_timeout_s,
        )
        planned = (Plane.of_event(event) for site in sites for event in site.next_events())
        self._link = Link(planned, None, options, plan.rules, self._deliver, rig.clock, journal)
        feed, timeout_s = self._link.feed, plan.microscope.timeout_s
        self._engine = Engine(images, plan.name, feed.add, timeout_s, feed.saved)
        self._responses = Responses(plan, rig, stage, self._link, self._expose)

    def run(self, stop: Callable[[], bool], pause: Callable[[], bool]) -> Report:
        """Image until the plan's end. The images are closed before the server is waited for."""
        sites, feed, paused = list(self._sites.values()), self._link.feed, None
        self._reason = progress.begin(self._journal, sites, feed)
        try:
            while self._planned_due < math.inf and not (stop() or pause()):
                self._step()
            if self._planned_due == math.inf:
                if self._plan.rules:  # the last stack's triggers count too
                    self._link.stop_rules()
                    self._obey_all()
            elif pause():
                paused = "the acquisition was paused"
            else:
                self._reason = "stopped by the user"
        except Exception as error:
            paused = explain(error)
            raise
        except BaseException as error:
            self._reason = explain(error)
            raise
        finally:
            self._engine.close()
            self._park(sites[0])
            problems = self._end(paused)
        return Report(
            [each.name for each in feed.positions.values()],
            feed.images.folders,
            sum(site.stacks for site in sites),
            sum(site.extras for site in sites),
            self._missing,
            bool(paused or self._reason),
            problems,
            self.unfinished,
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
        sites, watchers = self._sites.values(), self._link.watchers
        over = {site.name for site in sites if site.stopped and watchers[site.name].settled}
        self._read_inbox()
        # Left open, its run would stay provisional and raise the alert for missing frames.
        for name in over - {firing.position for firing in self._errands}:
            self._link.feed.positions[name].sender.end()
        now, planned_due = self._clock.now(), self._planned_due
        for site in sites:
            watcher = watchers[site.name]
            site.review_holds(now, watcher.divided, watcher.is_false_alarm)
        if now >= planned_due:
            self._take_planned(min(sites, key=lambda site: site.schedule.planned_due), now)
            return
        spare_s = planned_due - now
        for index, firing in enumerate(self._errands):
            if self._responses.duration_s(self._sites[firing.position], firing) <= spare_s:
                del self._errands[index]
                self._obey(firing)
                return
        fast = {
            site: site.schedule.fast_due(site.wanted) for site in sites if site.stack_s <= spare_s
        }
        if fast and now >= min(fast.values()):
            site = min(fast, key=fast.__getitem__)
            site.spend_on_holds(site.stack_ms)
            self._take(site, now)
        elif planned_due < math.inf:
            self._clock.wait(min([planned_due, *fast.values()]), self._news, tracking=tracking)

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
        self._save()

    def _save(self) -> None:
        progress.save(self._journal, self._sites.values(), self._clock, self._reason)

    def _expose(self, events: Events) -> int:
        self._save()  # first, so that no restart spends the same light or axes again
        return self._engine.take(events)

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
        missing = self._expose(events)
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

    def _end(self, paused: str | None) -> list[str]:
        self._link.stop_rules()
        if paused:
            self._read_inbox()
            for firing in self._errands:
                firing.record("declined", paused)
        else:
            for site in self._sites.values():
                site.stop("the acquisition ended")
            self._obey_all()
        self._save()
        feed = self._link.feed
        problems = feed.close(paused or self._reason, hurry=bool(paused))
        senders = [each.sender for each in feed.positions.values() if each.sent]
        owing = any(not (sender.finished or sender.failure) for sender in senders)
        self.unfinished = bool(paused) or owing
        return problems
