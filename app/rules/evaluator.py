"""Decides when a rule fires at one position: once for each occurrence, within its bounds."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from livelineage.acquisition.stream import Offset
from livelineage.acquisition.updates import Snapshot
from livelineage.rules.events import (
    MAX_DARK_FRAMES,
    NEAR,
    OFF,
    ON,
    SIGNAL_FRAMES,
    UNKNOWN,
    CellEvent,
    DivisionImminent,
)
from livelineage.rules.rule import Rule

MAX_PER_FRAME = 100
"""Further cells fire in the next frames, if the event still holds."""
_MEMORY_FRAMES = 25  # longer than any lag window, in which a track may vanish and return
_PROBATION = 4  # frames after a foreseen division that must not all deny it


@dataclass(frozen=True)
class Cause:
    """Why a rule fired."""

    t: int
    text: str
    track_id: int | None = None
    place_um: Offset | None = None
    ended: bool = False
    """Whether the event itself is the end of that track."""


class Evaluator:
    """Remembers for whom the event already holds. Daughters inherit that from their mother."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self._fired = 0
        self._signals: deque[float] = deque(maxlen=SIGNAL_FRAMES + MAX_DARK_FRAMES)
        self._states: dict[int, tuple[int, int]] = {}  # by track: its state, and its last frame
        self._tracks: dict[int, int] = {}  # of the nuclei in the frame before
        self._cooling: dict[int, float] = {}
        self._unconfirmed: list[Cause] = []
        self.false_alarms: deque[Cause] = deque(maxlen=MAX_PER_FRAME)
        """The latest foreseen divisions of which the next frames showed no sign."""

    def causes(self, frame: Snapshot, now: float, *, stale: bool = False) -> list[Cause]:
        """Judge the next frame. What fires when `stale` may fire again from a later frame."""
        rule, nuclei = self.rule, frame.nuclei
        self._signals.append(float(nuclei["intensity"][~nuclei["interpolated"]].sum()))
        finding = rule.when.find(frame, list(self._signals))
        if isinstance(rule.when, CellEvent):
            finding = rule.when.among_cells(finding, frame)
        rows = finding.rows
        tracks = [-1] if rows is None else rows["track_id"].tolist()
        parents = nuclei["parent_id"].tolist() if rows is nuclei else [-1] * len(tracks)
        self._cooling = {track: until for track, until in self._cooling.items() if until > now}
        causes: list[Cause] = []
        states = {
            key: seen for key, seen in self._states.items() if seen[1] > frame.t - _MEMORY_FRAMES
        }
        for i, state in enumerate(finding.states.tolist()):
            track = tracks[i]
            before = self._recall(track, parents[i])
            if state == ON and self._begins(before):
                state = before  # it stays armed until it has fired
                if self._may_fire(track) and len(causes) < MAX_PER_FRAME:
                    causes.append(_cause(frame, finding.cause(i), rows, i))
                    self._cooling[track] = now + rule.cooldown_s
                    if not stale:
                        state, self._fired = ON, self._fired + 1
            elif state == UNKNOWN or (state, before) == (NEAR, ON):
                state = before
            states[track] = state, frame.t
        self._states = states
        if isinstance(rule.when, DivisionImminent):
            self._review(frame.t, causes)
        if rows is nuclei:
            self._tracks = dict(zip(nuclei["id"].tolist(), tracks, strict=True))
        return causes

    def checkpoint(self) -> list[Any]:
        """All that it remembers, in a form that JSON can hold."""
        tables = self._states, self._tracks, self._cooling
        return [self._fired, list(self._signals), *(list(each.items()) for each in tables)]

    def restore(self, checkpoint: list[Any]) -> None:
        """Go on from a checkpoint, so that nothing fires again after a restart."""
        self._fired, signals, *tables = checkpoint
        self._signals.extend(signals)
        self._states, self._tracks, self._cooling = map(dict, tables)

    def _review(self, t: int, causes: list[Cause]) -> None:
        denied = [c for c in self._unconfirmed if self._states.get(c.track_id or 0) == (OFF, t)]
        self.false_alarms.extend(cause for cause in denied if t - cause.t >= _PROBATION)
        self._unconfirmed = [cause for cause in denied if t - cause.t < _PROBATION] + causes

    def _recall(self, track: int, parent: int) -> int:
        known = self._states.get(track) or self._states.get(self._tracks.get(parent, track))
        return known[0] if known else UNKNOWN

    def _begins(self, before: int) -> bool:
        if self.rule.when.fires == "on_crossing":
            return before in (OFF, NEAR)
        return before != ON or self.rule.when.fires == "while"

    def _may_fire(self, track: int) -> bool:
        return track not in self._cooling and self._fired < (self.rule.limit or np.inf)


def _cause(frame: Snapshot, text: str, rows: np.ndarray | None, index: int) -> Cause:
    if rows is None:
        return Cause(frame.t, text)
    track, z, y, x = rows[["track_id", "z", "y", "x"]][index].tolist()
    name = rows["name"][index] if "name" in (rows.dtype.names or ()) else ""
    cell = f"{name}, track {track}" if name else f"track {track}"
    return Cause(frame.t, f"{cell}: {text}", track, (z, y, x), rows is not frame.nuclei)
