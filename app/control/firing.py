"""A trigger on its way from a rule to the microscope, and its record."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from livelineage.acquisition.microscope.position import PositionFeed
from livelineage.acquisition.notes import MAX_TEXT, Outcome, Trigger
from livelineage.acquisition.stream import explain
from livelineage.rules.evaluator import Cause
from livelineage.rules.rule import Rule

_log = logging.getLogger(__name__)


class DeclinedError(Exception):
    """A trigger that cannot be obeyed safely. The message says why."""


@dataclass(frozen=True)
class Order:
    """A response that has passed every check, and has not yet changed anything."""

    detail: str
    carry_out: Callable[[], object]


@dataclass(frozen=True)
class Firing:
    """One firing of a rule at a position."""

    number: int
    rule: Rule
    cause: Cause
    position: str
    feed: PositionFeed
    time_s: float
    latency_s: float
    deadline_s: float

    def obey(self, prepare: Callable[["Firing"], Order], now: float, *, dry_run: bool) -> None:
        """Respond unless it is too late, and record the outcome. Never raises."""
        if now > self.deadline_s:
            self.record("expired", f"its stack was {now - self.time_s + self.latency_s:.1f} s old")
            return
        try:
            order = prepare(self)
            if not dry_run:
                order.carry_out()
        except DeclinedError as error:
            self.record("declined", str(error))
        except Exception as error:
            self.record("failed", f"{type(error).__name__}: {explain(error)}")
        else:
            self.record("dry_run" if dry_run else "done", order.detail)

    def record(self, outcome: Outcome, detail: str) -> None:
        """Log what came of it, and store that with the run in place of any earlier outcome."""
        level = logging.INFO if outcome in ("done", "dry_run") else logging.WARNING
        parts = self.feed.name, self.time_s, self.rule.name, self.cause.text, outcome, detail
        _log.log(level, "%s at %.0f s, rule %r (%s) %s: %s", *parts)
        self.feed.note(self._note(outcome, detail))

    def foresee(self) -> None:
        """Leave a record in case the process dies before there is an outcome."""
        detail = "the acquisition was killed before it knew the outcome; it is not repeated"
        self.feed.note(self._note("failed", detail), unless_replaced=True)

    def _note(self, outcome: Outcome, detail: str) -> Trigger:
        return Trigger(
            number=self.number,
            rule=self.rule.name,
            t=self.cause.t,
            track_id=self.cause.track_id,
            cause=self.cause.text[:MAX_TEXT],
            time_s=self.time_s,
            latency_ms=1000 * self.latency_s,
            outcome=outcome,
            detail=detail[:MAX_TEXT],
        )
