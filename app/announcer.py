"""Turns the tracker's results into updates for subscribers."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livelineage.acquisition.stream import Frame, Offset, StreamInfo
from livelineage.acquisition.updates import EVENT, Snapshot, Table, Update
from livelineage.lineage_events import Floats, Transition, amended
from livelineage.tracker.results import NUCLEUS, FinalFrame, FrameResult, Nuclei


class Announcer:
    """Mirrors the provisional lineage, to announce each event once and to take it back."""

    def __init__(self, stream: StreamInfo, publish: Callable[[Update], None]) -> None:
        self._publish = publish
        self._spacing = np.linalg.norm(stream.matrix, axis=0)
        self._shape: tuple[int, ...] = ()
        # Both run from the last final frame to the newest one.
        self._nuclei: dict[int, Nuclei] = {-1: np.zeros(0, NUCLEUS)}
        self._taken: dict[int, tuple[float | None, Offset]] = {-1: (None, (0.0, 0.0, 0.0))}
        self._shift: Floats = np.zeros(3)  # of the specimen, up to the last final frame
        self._announced: Table = np.zeros(0, EVENT)
        self._steps: dict[int, tuple[Transition, Table]] = {}

    def add(self, frame: Frame, result: FrameResult, predicted: Nuclei) -> None:
        """Publish what a frame has changed."""
        self._shape = frame.image.shape
        for t, rows in list(self._nuclei.items())[1:]:
            self._nuclei[t] = amended(rows, t, result.revised, result.withdrawn)
        self._nuclei[result.t] = result.nuclei
        self._taken[result.t] = frame.time_s, frame.offset_um

        steps = [self._step(t) for t in list(self._nuclei)[1:]]
        news = self._news([events for _, events in steps if len(events)])
        shift = self._shift + sum(step.shift for step, _ in steps)
        provisional = self._snapshot(result.t, steps[-1][0], shift, news)
        final = self._settle(result.final)
        revised, withdrawn = result.revised, result.withdrawn
        self._publish(Update(result.t, provisional, predicted, revised, withdrawn, final))

    def finish(self, final: Iterable[FinalFrame]) -> None:
        """Publish the run's last update."""
        index, none = max(self._taken) + 1, np.zeros(0, NUCLEUS)
        known = (frame for frame in final if frame.t < index)  # unless storing one failed
        self._publish(Update(index, None, none, none, np.zeros(0, np.int64), self._settle(known)))

    def checkpoint(self) -> dict[str, NDArray[Any]]:
        """Everything that is carried from one frame to the next, as plain arrays."""
        return {f"announcer.{t}": rows for t, rows in self._nuclei.items()} | {
            "announcer": np.array(json.dumps([self._shape, list(self._taken.items())])),
            "announcer.shift": self._shift,
            "announcer.events": self._announced,
        }

    def restore(self, checkpoint: Mapping[str, NDArray[Any]]) -> None:
        """Go on from a checkpoint."""
        shape, taken = json.loads(checkpoint["announcer"].item())
        self._shape = tuple(shape)
        self._taken = {t: (time_s, tuple(offset)) for t, (time_s, offset) in taken}
        self._nuclei = {t: checkpoint[f"announcer.{t}"] for t in self._taken}
        self._shift, self._announced = checkpoint["announcer.shift"], checkpoint["announcer.events"]

    def _step(self, t: int) -> tuple[Transition, Table]:
        """The step to frame `t` and its events, worked out again only if either side changed."""
        pair = self._nuclei[t - 1], self._nuclei[t]
        if t not in self._steps or not self._steps[t][0].joins(*pair):
            step = Transition(*pair)
            self._steps[t] = step, step.events(self._shape, self._spacing)
        return self._steps[t]

    def _news(self, found: list[Table]) -> Table:
        """The events that are new, and those that no longer hold, marked as withdrawn."""
        if not found and not len(self._announced):
            return self._announced
        events = np.concatenate([self._announced[:0], *found])
        earlier = self._announced[self._announced["t"] > min(self._nuclei)]
        old, new = (2 * each["id"] + (each["kind"] == "division") for each in (earlier, events))
        withdrawn, fresh = earlier[~np.isin(old, new)], events[~np.isin(new, old)]
        withdrawn["withdrawn"] = True
        self._announced = np.concatenate([earlier[np.isin(old, new)], fresh])
        return np.concatenate([withdrawn, fresh])

    def _settle(self, frames: Iterable[FinalFrame]) -> tuple[Snapshot, ...]:
        snapshots = []
        for frame in frames:
            self._nuclei[frame.t] = frame.nuclei
            step, events = self._step(frame.t)
            self._shift = self._shift + step.shift
            snapshots.append(self._snapshot(frame.t, step, self._shift, events))
            del self._taken[frame.t - 1], self._nuclei[frame.t - 1], self._steps[frame.t]
        return tuple(snapshots)

    def _snapshot(self, t: int, step: Transition, shift: Floats, events: Table) -> Snapshot:
        (before, _), (time_s, offset) = self._taken[t - 1], self._taken[t]
        interval = None if before is None or time_s is None else time_s - before
        z, y, x = (shift - offset).tolist()
        return Snapshot(
            t, time_s, interval, self._shape, offset, (z, y, x), self._nuclei[t], step.moves, events
        )
