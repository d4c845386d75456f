"""What a rule can wait for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from livelineage import sulston
from livelineage.acquisition.stream import intensity_column
from livelineage.acquisition.updates import Snapshot, places
from livelineage.rules.fields import Cells, Positive, Probability, Span, Table

UNKNOWN, OFF, NEAR, ON = range(4)
"""NEAR is too close to a threshold to end what has begun, so noise cannot fire a rule again."""
SIGNAL_FRAMES = 10
MAX_DARK_FRAMES = 100


@dataclass(frozen=True)
class Finding:
    """Whether an event holds, for each of some cells or for the specimen."""

    rows: NDArray[np.void] | None
    states: NDArray[np.int64]
    cause: Callable[[int], str]
    """Describes it for a row."""


def _of_specimen(holds: object, cause: str) -> Finding:
    return Finding(None, np.array([ON if holds else OFF]), lambda _: cause)


class Event(Table):
    """A condition on one frame's results."""

    fires: ClassVar[Literal["once", "on_crossing", "while"]] = "once"
    """When it begins to hold; the same but not at first sight; or in every frame that it holds."""
    needs_final: ClassVar[bool] = False

    def find(self, frame: Snapshot, signals: Sequence[float]) -> Finding:
        """Judge a frame. `signals` is the nuclei's total brightness in it and those before."""
        raise NotImplementedError


class CellEvent(Event):
    """A condition on single cells, which may be chosen by name."""

    cells: Cells | None = None
    """Only these [named cells](names.md): `"ABplpa"`, or `["Ea*", "P4"]` with Ea's descendants."""
    name_confidence: Probability = 0.5
    """Least confidence in such a name."""

    def among_cells(self, finding: Finding, frame: Snapshot) -> Finding:
        """The finding, with the event kept from beginning in other cells."""
        if self.cells is None or finding.rows is None:
            return finding
        if "name" not in (frame.nuclei.dtype.names or ()):
            raise ValueError("the run has no names; start the server with --preset c-elegans")
        rows, wanted = finding.rows, set(self.cells)
        chosen = np.zeros(len(rows), bool)
        for i in np.flatnonzero((finding.states == ON) & (rows["name"] != "")):
            line = sulston.ancestry(str(rows["name"][i]))
            chosen[i] = not wanted.isdisjoint([line[0], *(f"{name}*" for name in line)])
        chosen &= rows["name_confidence"] >= self.name_confidence
        return replace(finding, states=np.where(chosen, ON, np.minimum(finding.states, NEAR)))


class DivisionImminent(CellEvent):
    """A nucleus's chromatin is condensing."""

    event: Literal["division_imminent"] = "division_imminent"
    probability: Probability = 0.25
    """Least `divides_soon`. It is low because a missed mitosis costs more than a false alarm."""

    def find(self, frame: Snapshot, signals: Sequence[float]) -> Finding:
        soon = frame.nuclei["divides_soon"]
        states = np.select(
            [soon >= self.probability, soon >= self.probability / 2], [ON, NEAR], OFF
        )
        return Finding(frame.nuclei, states, lambda i: f"divides soon, probability {soon[i]:.2f}")


class _LineageEvent(CellEvent):
    event: str
    confidence: Probability = 0.5
    """Least confidence of the event."""

    def find(self, frame: Snapshot, signals: Sequence[float]) -> Finding:
        rows = frame.events[(frame.events["kind"] == self.event) & ~frame.events["withdrawn"]]
        states = np.where(rows["confidence"] >= self.confidence, ON, UNKNOWN)
        return Finding(rows, states, lambda i: f"{self.event} before frame {rows['t'][i]}")


class Division(_LineageEvent):
    """A nucleus has divided."""

    event: Literal["division"] = "division"


class Death(_LineageEvent):
    """A track has ended away from the image's edges."""

    event: Literal["death"] = "death"
    needs_final: ClassVar[bool] = True  # a nucleus that is missed once looks dead until bridged


class Count(Event):
    """The number of nuclei has reached a bound."""

    event: Literal["count"] = "count"
    at_least: Annotated[int, Field(ge=1)] | None = None
    """This many or more."""
    at_most: Annotated[int, Field(ge=0)] | None = None
    """This many or fewer."""

    @model_validator(mode="after")
    def _one_bound(self) -> Self:
        if (self.at_least is None) == (self.at_most is None):
            raise ValueError("give either at_least or at_most")
        return self

    def find(self, frame: Snapshot, signals: Sequence[float]) -> Finding:
        count = len(frame.nuclei)
        bound = self.at_least or self.at_most or 0
        beyond = count - bound if self.at_least else bound - count
        state = ON if beyond >= 0 else NEAR if -beyond <= max(1, bound / 10) else OFF
        return Finding(None, np.array([state]), lambda _: f"{count} nuclei")


class Enters(CellEvent):
    """A nucleus has moved into a box, given in the run's micrometres."""

    event: Literal["enters"] = "enters"
    fires: ClassVar = "on_crossing"
    z: Span | None = None
    """Lowest and highest z, ends included; unbounded if unset."""
    y: Span | None = None
    """Likewise."""
    x: Span | None = None
    """Likewise."""

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if not (self.z or self.y or self.x):
            raise ValueError("give the region's z, y or x")
        return self

    def find(self, frame: Snapshot, signals: Sequence[float]) -> Finding:
        low, high = np.transpose([span or (-np.inf, np.inf) for span in (self.z, self.y, self.x)])
        points = places(frame.nuclei)
        outside = np.maximum(low - points, points - high).max(axis=1)
        states = np.select([outside <= 0, outside < frame.nuclei["radius"]], [ON, NEAR], OFF)
        return Finding(frame.nuclei, states, lambda _: "entered the region")


class Reporter(CellEvent):
    """A nucleus's level in another channel has crossed a threshold."""

    event: Literal["reporter"] = "reporter"
    fires: ClassVar = "on_crossing"
    channel: str
    """Its name."""
    threshold: Positive
    """In grey levels above the local background."""
    direction: Literal["rising", "falling"] = "rising"
    """Which way."""

    def find(self, frame: Snapshot, signals: Sequence[float]) -> Finding:
        levels = frame.nuclei[intensity_column(self.channel)]
        beyond = (levels / self.threshold - 1) * (1 if self.direction == "rising" else -1)
        states = np.select([beyond >= 0, beyond > -0.1, beyond < 0], [ON, NEAR, OFF], UNKNOWN)
        return Finding(
            frame.nuclei, states, lambda i: f"{self.channel} {self.direction} to {levels[i]:.4g}"
        )


class Drift(Event):
    """The specimen lies away from where it was in the first image."""

    event: Literal["drift"] = "drift"
    fires: ClassVar = "while"
    xy_um: Positive = 5.0
    """Least distance in the image plane."""
    z_um: Positive = 2.0
    """Least distance along z."""

    def find(self, frame: Snapshot, signals: Sequence[float]) -> Finding:
        z, y, x = frame.drift_um
        far = abs(z) >= self.z_um or np.hypot(y, x) >= self.xy_um
        return _of_specimen(far, f"drifted by z {z:.1f}, y {y:.1f}, x {x:.1f} um")


class TooFast(Event):
    """A quarter of the nuclei moved too far since the frame before, or could not be linked."""

    event: Literal["too_fast"] = "too_fast"
    fires: ClassVar = "while"
    radii: Positive = 1.0
    """Least move, in the nucleus's own radii."""

    def find(self, frame: Snapshot, signals: Sequence[float]) -> Finding:
        slow = np.linalg.norm(frame.moves, axis=1) < self.radii * frame.nuclei["radius"]
        fast = len(slow) - slow.sum()
        holds = len(signals) > 1 and signals[-2] and fast >= max(len(slow) / 4, 1)
        return _of_specimen(holds, f"{fast} of {len(slow)} nuclei moved over {self.radii:g} radii")


class SignalLost(Event):
    """The nuclei's total brightness has fallen."""

    event: Literal["signal_lost"] = "signal_lost"
    share: Annotated[float, Field(gt=0, lt=1)] = 0.25
    """Of its median over the ten frames before the fall."""
    frames: Annotated[int, Field(ge=1, le=MAX_DARK_FRAMES)] = 3
    """For this many frames in a row."""

    def find(self, frame: Snapshot, signals: Sequence[float]) -> Finding:
        before = signals[-self.frames - SIGNAL_FRAMES : -self.frames]
        usual = float(np.median(before)) if before else 0.0
        left = max(signals[-self.frames :]) / usual if usual > 0 else 1.0
        return _of_specimen(left < self.share, f"the signal fell to {left:.0%}")


class Custom(Event):
    """A function of a `Snapshot` returns a truth, or one for each of its nuclei."""

    event: Literal["custom"] = "custom"
    function: Callable[[Snapshot], ArrayLike]

    def find(self, frame: Snapshot, signals: Sequence[float]) -> Finding:
        holds: NDArray[Any] = np.asarray(self.function(frame))
        cause = f"{getattr(self.function, '__name__', 'the function')} returned True"
        if holds.ndim == 0:
            return _of_specimen(holds, cause)
        if holds.dtype != bool or holds.shape != frame.nuclei.shape:
            raise ValueError("it must return True or False, or one of them for each nucleus")
        return Finding(frame.nuclei, np.where(holds, ON, OFF), lambda _: cause)
