"""When one position's stacks are due."""

import math
from collections.abc import Sequence


class Schedule:
    """The plan's own stacks keep their times. Faster ones go evenly between them.

    `wanted` holds the intervals that rules ask for at the moment.
    """

    def __init__(self, interval_s: float, time_points: int) -> None:
        self.start_s, self._interval_s, self._time_points = 0.0, interval_s, time_points
        self._next = 0
        self._anchor = self._last = -math.inf  # when the last planned stack, and the last, began

    @property
    def planned_due(self) -> float:
        """The time of the plan's next stack; infinite after its last."""
        over = self._next >= self._time_points
        return math.inf if over else self.start_s + self._next * self._interval_s

    def fast_due(self, wanted: Sequence[float]) -> float:
        """The time of a stack before the plan's next one; infinite if none is wanted."""
        if not wanted or self._anchor == -math.inf or self.planned_due == math.inf:
            return math.inf
        parts = math.ceil(self._interval_s / min(wanted) - 1e-9)
        step = self._interval_s / parts
        # A late stack counts for the next slot if it is nearly there.
        slot = math.floor(max(self._last - self._anchor, 0) / step + 0.25) + 1
        return self._anchor + slot * step if slot < parts else math.inf

    def rests(self, now: float, wanted: Sequence[float]) -> bool:
        """Whether a longer interval leaves out the planned stack that is due."""
        slower = bool(wanted) and min(wanted) > self._interval_s
        return slower and now - self._last < min(wanted) - self._interval_s / 2

    def advance(self, now: float) -> int:
        """Pass the planned stack that is due. Returns how many more there was no time for."""
        reached = min(int((now - self.start_s) / self._interval_s), self._time_points - 1)
        missed = max(reached - self._next, 0)
        self._next += missed + 1
        self._anchor = now
        return missed

    def skip(self, now: float) -> int:
        """Pass the planned stacks that are a whole interval late, and return their number."""
        reached = min(int((now - self.start_s) / self._interval_s), self._time_points)
        missed = max(reached - self._next, 0)
        self._next += missed
        return missed

    def checkpoint(self) -> list[float]:
        """Where it stands."""
        return [self.start_s, self._next, self._anchor, self._last]

    def restore(self, checkpoint: Sequence[float]) -> None:
        """Go on from a checkpoint."""
        self.start_s, upcoming, self._anchor, self._last = checkpoint
        self._next = int(upcoming)

    def took(self, now: float) -> None:
        """Note that a tracked stack begins."""
        self._last = now

    def stop(self) -> None:
        """Make nothing due any more."""
        self._next = self._time_points
