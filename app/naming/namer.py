"""Gives the tracker's results their names, frame by frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livelineage.acquisition.updates import places
from livelineage.classifiers.arrays import from_arrays, to_arrays
from livelineage.lineage_events import amended
from livelineage.naming import founders
from livelineage.naming.atlas import NOBODY, Atlas
from livelineage.naming.beliefs import Beliefs
from livelineage.naming.embryo import decide, follow, reconsider
from livelineage.naming.links import Links, link
from livelineage.naming.reading import Reading
from livelineage.store.overlay import daughters, rows_of
from livelineage.tracker.arrays import Floats, Ints
from livelineage.tracker.results import NUCLEUS, FrameResult, Nuclei

MOST_NUCLEI = 2000
"""A frame with more gets no names, and counts as blank."""
_STRIDE = 10.0  # most minutes that one step spans, so that no cell divides twice within it
_HINDSIGHT = 0.05  # weight of a name that the later frames do not bear out
_PATIENCE = 10  # frames between searches for the founders while the count stands still


@dataclass
class _State:
    frames: list[Nuclei] = field(default_factory=lambda: [np.zeros(0, NUCLEUS)])
    """The last final frame, then the provisional ones."""
    minutes: list[float] = field(default_factory=lambda: [0.0])
    """Since the frame before, for each of them."""
    readings: list[Reading] = field(default_factory=list)
    """Of the last final frame."""
    time_s: float | None = None
    unsearched: int = 0


class Namer:
    """Names the final frames in turn, and the newest frame by looking ahead from the last of them.

    The nuclei that it is given must have its `fields`, which it fills in place.
    """

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._atlas = Atlas.of(arrays)
        self._names = np.append("", self._atlas.names[1:])
        self._state = _State()
        self.fields = [("name", self._names.dtype.str), ("name_confidence", "f8")]

    def amend(self, result: FrameResult) -> None:
        """Take in a result's changes to earlier provisional frames, before its `step`."""
        frames = self._state.frames
        for i, nuclei in enumerate(frames[1:], 1):
            t = result.t - len(frames) + i
            frames[i] = _bounded(amended(nuclei, t, result.revised, result.withdrawn))

    def step(self, newest: Nuclei, final: Sequence[Nuclei], time_s: float | None = None) -> None:
        """Name the newest frame, and those that have become final."""
        state = self._state
        passed = 0.0 if time_s is None or state.time_s is None else time_s - state.time_s
        state.minutes.append(passed / 60 if passed > 0 else state.minutes[-1] or 1.0)
        newest = _bounded(newest)
        state.frames.append(newest)
        state.time_s = time_s
        ahead = [self._settle(_bounded(nuclei)) for nuclei in final]
        self._fill(newest, ahead[-1] if ahead else self._look_ahead()[0])
        state.frames[-1] = newest.copy()

    def name_predicted(self, predicted: Nuclei) -> None:
        """Give the newest nuclei's names to the same rows, moved ahead."""
        for key, _ in self.fields:
            _bounded(predicted)[key] = self._state.frames[-1][key]

    def finish(self, final: Sequence[Nuclei]) -> None:
        """Name the frames that the end of the run has made final."""
        self._state.frames[1:] = final = list(map(_bounded, final))
        for nuclei in final:
            self._settle(nuclei)

    def checkpoint(self) -> dict[str, NDArray[Any]]:
        """Everything that is carried from one frame to the next, as plain arrays."""
        return to_arrays(self._state, "namer")

    def restore(self, checkpoint: Mapping[str, NDArray[Any]]) -> None:
        """Go on from a checkpoint."""
        self._state = from_arrays(_State, checkpoint, "namer")

    def _settle(self, nuclei: Nuclei) -> list[Reading]:
        """Name the next final frame, and return the readings of the newest frame."""
        state, before = self._state, self._state.frames.pop(0)
        del state.minutes[0]
        state.frames[0] = nuclei.copy()
        links = link([before, nuclei], state.minutes[0])
        search = len(nuclei) != len(before) or state.unsearched >= _PATIENCE
        state.unsearched = 0 if search else state.unsearched + 1
        readings = follow(self._atlas, state.readings, links)
        state.readings = reconsider(self._atlas, readings, links.points, search=search)
        newest, first = self._look_ahead()
        if first and state.readings:
            later, links = first
            readings = [
                replace(
                    now,
                    beliefs=self._in_hindsight(now.beliefs, then.beliefs, links),
                    score=then.score,
                )
                for now, then in zip(state.readings, later, strict=True)
            ]
            self._fill(nuclei, readings)
        else:
            self._fill(nuclei, state.readings)
        return newest

    def _look_ahead(self) -> tuple[list[Reading], tuple[list[Reading], Links] | None]:
        """The readings of the newest frame, and those after the first stride with its links.

        Provisional links may change, so this starts afresh from the last final frame.
        """
        frames, minutes, readings = self._state.frames, self._state.minutes, self._state.readings
        start, first = 0, None
        if len(frames[0]) < founders.FEWEST and not readings:
            start = next((i for i, each in enumerate(frames) if len(each) >= founders.FEWEST), 0)
            readings = reconsider(self._atlas, [], places(frames[start]), search=True)
        if not readings:
            return [], None
        span, count = sum(minutes[start + 1 :]) * readings[0].pace, len(frames) - 1 - start
        strides = min(int(np.ceil(span / _STRIDE)) or 1, count)
        stops = np.linspace(start, start + count, strides + 1).round().astype(int)
        for begin, end in pairwise(stops.tolist()):
            links = link(frames[begin : end + 1], sum(minutes[begin + 1 : end + 1]))
            readings = follow(self._atlas, readings, links)
            first = first or (readings, links)
        return readings, first

    def _in_hindsight(self, now: Beliefs, later: Beliefs, links: Links) -> Beliefs:
        """Favour the names that each nucleus, or its daughters, came to have."""
        rows, cells = links.parents[later.rows], later.cells
        weights = later.weights * links.trust[later.rows]
        mothers = self._atlas.mothers[cells].clip(NOBODY)
        born = links.sisters[later.rows] >= 0
        support = Beliefs.summed(Beliefs(rows, np.where(born, mothers, cells), weights))
        found = rows_of(support.keys, now.keys)
        weights = now.weights * (np.append(support.weights, 0)[found] + _HINDSIGHT)
        return Beliefs(now.rows, now.cells, weights / np.bincount(now.rows, weights)[now.rows])

    def _fill(self, nuclei: Nuclei, readings: Sequence[Reading]) -> None:
        cells, confidence = decide(readings, len(nuclei))
        nuclei["name"], nuclei["name_confidence"] = self._names[cells], confidence

    def name_revised(self, revised: Nuclei) -> None:
        """After a result's `step`, name its revised nuclei from their newest descendants."""
        frames = self._state.frames
        if not len(revised):
            return
        cells: Ints = rows_of(self._names, frames[-1]["name"])
        sure: Floats = frames[-1]["name_confidence"]
        for after, before in pairwise(frames[::-1]):
            older = self._atlas.mothers[cells].clip(NOBODY)
            cells = np.where(daughters(after["parent_id"]), older, cells)
            heirs = rows_of(after["parent_id"], before["id"])
            cells = np.append(cells, NOBODY)[heirs]
            sure = np.append(sure, 0)[heirs] * (cells != NOBODY)
            rows = rows_of(before["id"], revised["id"])
            revised["name"][rows >= 0] = self._names[cells[rows[rows >= 0]]]
            revised["name_confidence"][rows >= 0] = sure[rows[rows >= 0]]


def _bounded(nuclei: Nuclei) -> Nuclei:
    return nuclei[:0] if len(nuclei) > MOST_NUCLEI else nuclei
