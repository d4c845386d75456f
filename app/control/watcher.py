"""Applies the rules to one position's results, on a thread of its own."""

import math
import threading
from collections.abc import Callable, Sequence

from livelineage.acquisition import SenderError, Subscription
from livelineage.acquisition.microscope.feed import Feed
from livelineage.acquisition.stream import explain
from livelineage.acquisition.updates import Snapshot, Update
from livelineage.control.aim import Aim
from livelineage.control.firing import Firing
from livelineage.rules.evaluator import Evaluator
from livelineage.rules.rule import Rule

_LEAST_EXPIRY_S = 60.0
_REMEMBERED_DIVISIONS = 10_000


class Watcher:
    """Whatever the server or a rule's function does, the thread that images never waits for it."""

    def __init__(
        self, feed: Feed, position: str, rules: Sequence[Rule], deliver: Callable[[Firing], None]
    ) -> None:
        self._position, self._feed, self._clock = position, feed.positions[position], feed.clock
        self._evaluators, self._deliver = list(map(Evaluator, rules)), deliver
        self._journal, self._page = feed.journal, f"rules-{self._feed.index}"
        self._faulty: set[str] = set()
        self._stopped = False
        self._seen, self._seen_s, self._fired = 0, -math.inf, 0
        self.aim: Aim | None = None
        """At the newest frame."""
        self.divided: dict[int, float] = {}
        """When each track was seen to end in a division."""
        self._restore()
        self._thread = threading.Thread(target=self._run, name="livelineage-rules", daemon=True)
        if rules:
            self._thread.start()

    @property
    def expecting(self) -> bool:
        """Whether a live server is still working on a stack, or the rules are."""
        return self._feed.sender.answering and self._behind

    @property
    def settled(self) -> bool:
        """Whether every trigger of the stacks so far has been delivered."""
        return self._feed.sender.answering and not self._behind

    @property
    def _behind(self) -> bool:
        last = self._feed.last
        unseen = self._thread.is_alive() and last and self._seen_s < (last.time_s or 0)
        return bool(self._feed.sender.backlog or unseen)

    def is_false_alarm(self, firing: Firing) -> bool:
        """Whether the frames after a firing have denied its cause."""
        return any(
            each.rule is firing.rule and firing.cause in each.false_alarms.copy()
            for each in self._evaluators
        )

    def stop(self, timeout_s: float) -> None:
        """Fire no more. A function that hangs is left behind."""
        self._stopped = True
        if self._thread.is_alive():
            self._thread.join(timeout_s)

    def _run(self) -> None:
        sender = self._feed.sender
        try:
            with Subscription(
                sender.endpoint, token=sender.token, key=sender.key, start=self._seen
            ) as updates:
                while not (self._stopped or updates.finished):
                    if (update := updates.get(0.1)) and (newest := update.provisional):
                        self._fire(self._judge(update, newest), update.index + 1, newest.time_s)
        except (SenderError, ValueError) as error:
            self._feed.report(f"the rules have stopped: {explain(error)}")

    def _fire(self, firings: list[Firing], seen: int, time_s: float | None) -> None:
        """What fires is on disk before it acts, so that no restart can repeat it."""
        for firing in firings:
            firing.foresee()
        safe = True
        if self._journal.key:
            memory = {each.rule.name: each.checkpoint() for each in self._evaluators}
            state = seen, time_s or 0, self._fired, memory, list(self.divided.items())
            safe = self._journal.write(self._page, state, durably=bool(firings))
        for firing in firings:
            if safe:
                self._deliver(firing)
            else:
                firing.record("declined", "it cannot be written down, so a restart could repeat it")
        self._seen, self._seen_s = seen, time_s or 0

    def _restore(self) -> None:
        if state := self._journal.read(self._page):
            self._seen, self._seen_s, self._fired, memory, divided = state
            self.divided = dict(divided)
            for evaluator in self._evaluators:
                if evaluator.rule.name in memory:
                    evaluator.restore(memory[evaluator.rule.name])

    def _judge(self, update: Update, newest: Snapshot) -> list[Firing]:
        firings = []
        self.aim = Aim(newest, update.predicted, self._feed.sender.stream)
        self._note_divisions(newest)
        taken = self._feed.ended_s.get(newest.time_s, newest.time_s or 0.0)
        usual_expiry = max(_LEAST_EXPIRY_S, self._feed.sender.stream.interval_s or 0)
        for evaluator in self._evaluators:
            rule = evaluator.rule
            deadline = taken + (rule.expires_s or usual_expiry)
            for frame in update.final if rule.reads_final else [newest]:
                now = self._clock.now()
                try:
                    causes = evaluator.causes(frame, now, stale=now > deadline)
                except Exception as error:
                    if rule.name not in self._faulty:
                        self._faulty.add(rule.name)
                        self._feed.report(f"rule {rule.name!r} failed: {error!r}")
                    continue
                for cause in causes:
                    now, where = self._clock.now(), (self._position, self._feed)
                    times = now, now - taken, deadline
                    firings.append(Firing(self._fired, rule, cause, *where, *times))
                    self._fired += 1
        return firings

    def _note_divisions(self, frame: Snapshot) -> None:
        divisions = frame.events[frame.events["kind"] == "division"]
        for track, withdrawn in divisions[["track_id", "withdrawn"]].tolist():
            self.divided[track] = math.inf if withdrawn else self._clock.now()
        for track in list(self.divided)[:-_REMEMBERED_DIVISIONS]:
            del self.divided[track]
