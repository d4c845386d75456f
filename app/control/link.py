"""An acquisition's tie to the server: stacks go out, and triggers come back."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from numpy.typing import ArrayLike

from livelineage.acquisition.microscope.clock import Clock
from livelineage.acquisition.microscope.errors import MicroscopeError
from livelineage.acquisition.microscope.feed import Feed
from livelineage.acquisition.microscope.journal import Journal
from livelineage.acquisition.microscope.layout import read_layouts
from livelineage.acquisition.microscope.options import FeedOptions
from livelineage.acquisition.microscope.planes import Plane
from livelineage.control.aim import Aim
from livelineage.control.firing import DeclinedError, Firing, Order
from livelineage.control.watcher import Watcher
from livelineage.rules import Call, Reporter, Rule

_GREETING_S = 2.0


class Link:
    """`deliver` is called on the threads of the rules."""

    def __init__(
        self,
        planned: Iterable[Plane],
        channel: str | None,
        options: FeedOptions,
        rules: Sequence[Rule],
        deliver: Callable[[Firing], None],
        clock: Clock,
        journal: Journal,
    ) -> None:
        layouts = read_layouts(planned, channel, options.view)
        measured = {name for layout in layouts.values() for name in layout.others}
        for rule in rules:
            if isinstance(rule.when, Reporter) and rule.when.channel not in measured:
                raise MicroscopeError(
                    f"rule {rule.name!r} reads channel {rule.when.channel!r}, but the channels "
                    f"measured beside the nuclei's are {sorted(measured)}"
                )
        self._timeout_s, self._last_call = options.timeout_s, math.inf
        self.feed = Feed(layouts, options, clock, journal)
        self._greet()
        self.watchers = {name: Watcher(self.feed, name, rules, deliver) for name in layouts}

    @property
    def expecting(self) -> bool:
        """Whether results are on their way."""
        return any(watcher.expecting for watcher in self.watchers.values())

    def aim(self, firing: Firing) -> Aim:
        """The newest results at a trigger's position."""
        if (aim := self.watchers[firing.position].aim) is None:
            raise DeclinedError("there are no results yet")
        return aim

    def call(self, firing: Firing, action: Call, offset_um: ArrayLike | None = None) -> Order:
        """Aim a callback, with the stage at an offset or else where the newest stack was taken."""
        aim = self.aim(firing)
        offset_um = aim.frame.offset_um if offset_um is None else offset_um
        target = aim.target(firing, self.feed.clock.now() + action.delay_s, offset_um)
        name = getattr(action.function, "__name__", "the function")
        voxel = ", ".join(f"{index:.1f}" for index in target.voxel)
        return Order(f"call {name} at voxel ({voxel})", partial(action.function, target))

    def stop_rules(self) -> None:
        """Let the rules see the last stacks, and end them."""
        self.feed.flush()
        deadline = self._last_call = min(self._last_call, time.monotonic() + self._timeout_s)
        while self.expecting and time.monotonic() < deadline:
            time.sleep(0.01)
        for watcher in self.watchers.values():
            watcher.stop(max(deadline - time.monotonic(), 0.2))

    def _greet(self) -> None:
        """A refusal is an error while the user is still there; an absent server may yet start."""
        positions, began = self.feed.positions.values(), time.monotonic()
        senders = [each.sender for each in positions]
        while waiting := [each for each in senders if not (each.answering or each.failure)]:
            # A server may need a moment to see that the sender before this one is dead.
            patience = 3 if any(each.pause for each in waiting) else 1
            if time.monotonic() > began + patience * _GREETING_S:
                break
            time.sleep(0.005)
        refusal = next(filter(None, (each.failure for each in senders)), None)
        if refusal and not self.feed.journal.resumed:
            self.feed.abandon()
            raise MicroscopeError(refusal)
        for each in positions:
            each.catch_up()
            if not (each.sender.answering or each.sender.failure):
                each.report(
                    each.sender.pause
                    or f"no server answers at {each.sender.endpoint}; stacks wait until "
                    "`livelineage serve` is started"
                )
