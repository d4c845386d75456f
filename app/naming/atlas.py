"""When and where each named cell is expected, and along which axis it divides."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from livelineage.errors import ConfigError
from livelineage.tracker.arrays import Floats, Ints

NOBODY = 0
"""The zygote's row stands for a nucleus that is no cell: debris, or a polar body."""
ILL_TIMED = 0.01
"""The least weight of a cell or a division, however early or late."""
STEP = 3.0
"""Between the stages at which `places` are kept."""
FIRST = -15.0
"""The first of them. Stages are about minutes at 20 °C from the division of ABa and ABp."""
_TAIL = 5.0  # degrees of freedom of the t distributions, whose long tails leave room for mutants
_ANYWHERE = -9.0  # log density, per cubic micrometre, of the place of something that is no cell
_WANDER = 0.03  # square micrometres a minute by which places blur after the last stage


@dataclass(frozen=True, eq=False)
class Atlas:
    """A row for each cell. Mothers come before daughters, and sisters are next to each other."""

    names: NDArray[np.str_]
    mothers: Ints
    """-1 for the zygote."""
    ends: Floats
    """The stage at which it divides."""
    end_spreads: Floats
    axes: Floats
    """Mean unit vector from its sister to it, at birth."""
    axis_spreads: Floats
    """The covariance of that vector."""
    offsets: Floats
    """From its mother's place, at birth."""
    places: Floats
    """By stage, cell and axis. NaN is filled in from the cell's relatives."""
    place_spreads: Floats
    """The covariance of its place, given those of its neighbours."""

    @classmethod
    def of(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """The atlas that `fit_atlas` returned as arrays."""
        if missing := [field.name for field in fields(cls) if field.name not in arrays]:
            raise ConfigError(f"the preset's atlas has no {missing[0]}; train the preset again")
        stored = (arrays[field.name] for field in fields(cls))
        return cls(*(each.astype(float) if each.dtype.kind == "f" else each for each in stored))

    @cached_property
    def daughters(self) -> Ints:
        """The row of each cell's first daughter, or -1."""
        first = np.full(len(self.mothers), -1)
        first[self.mothers[1::2]] = np.arange(1, len(first), 2)
        return first

    @cached_property
    def last_stage(self) -> float:
        """The last at which places were seen."""
        return FIRST + STEP * (len(self.places) - 1)

    def divided(self, cells: Ints, stage: Floats | float) -> Floats:
        """The probability that cells have divided by a stage."""
        return np.asarray(expit(1.7 * (stage - self.ends[cells]) / self.end_spreads[cells]))

    def alive(self, cells: Ints, stage: Floats | float) -> Floats:
        """The probability that cells are born and have not divided."""
        return self.divided(self.mothers[cells].clip(0), stage) * (1 - self.divided(cells, stage))

    def timeliness(self, cells: Ints, stage: Floats | float) -> Floats:
        """The logarithm of that, but never so low that timing alone rules a cell out."""
        return np.asarray(np.log(self.alive(cells, stage) + ILL_TIMED))

    def at(self, stage: float) -> Floats:
        """Each cell's place: before its birth by its mother, afterwards amid its daughters."""
        position = np.clip((stage - FIRST) / STEP, 0, len(self.places) - 1)
        before, after = self._filled[int(position)], self._filled[int(np.ceil(position))]
        return np.asarray(before + position % 1 * (after - before))

    def blur(self, stage: float) -> float:
        """By how much the variance of places has grown since the last that were seen."""
        return 1 + _WANDER * max(stage - self.last_stage, 0)

    def place_score(self, cells: Ints, errors: Floats, stage: float) -> Floats:
        """The log density of lying this far from the cells' places."""
        blur = self.blur(stage)
        return _log_t(errors / blur**0.5, cells, *self._place_forms) - 1.5 * float(np.log(blur))

    def fit(self, cells: Ints, errors: Floats, stage: float) -> Floats:
        """The log odds of those places over anywhere. A cell that is far off costs little."""
        return np.asarray(np.logaddexp(self.place_score(cells, errors, stage) - _ANYWHERE, -1))

    def axis_score(self, cells: Ints, directions: Floats) -> Floats:
        """The log density of being born in these directions from the sister."""
        return _log_t(directions - self.axes[cells], cells, *self._axis_forms)

    @cached_property
    def _filled(self) -> Floats:
        return fill_relatives(self.places, self.mothers, self.offsets)

    @cached_property
    def _place_forms(self) -> tuple[Floats, Floats]:
        return _forms(self.place_spreads)

    @cached_property
    def _axis_forms(self) -> tuple[Floats, Floats]:
        return _forms(self.axis_spreads)


def generations(mothers: Ints) -> list[Ints]:
    """The rows of each generation after the zygote."""
    rows = [np.flatnonzero(mothers == 0)]
    while len(younger := np.flatnonzero(np.isin(mothers, rows[-1]))):
        rows.append(younger)
    return rows


def fill_relatives(places: Floats, mothers: Ints, offsets: Floats) -> Floats:
    """Put cells that have no place amid their daughters, or else beside their mother."""
    places, families = places.copy(), generations(mothers)
    for rows in reversed(families):
        own, amid = (
            places[:, mothers[rows[::2]]],
            (places[:, rows[::2]] + places[:, rows[1::2]]) / 2,
        )
        places[:, mothers[rows[::2]]] = np.where(np.isnan(own), amid, own)
    for rows in families:
        own = places[:, rows]
        places[:, rows] = np.where(np.isnan(own), places[:, mothers[rows]] + offsets[rows], own)
    return places


def _forms(covariances: Floats) -> tuple[Floats, Floats]:
    return np.linalg.inv(covariances), -0.5 * np.linalg.slogdet(2 * np.pi * covariances)[1]


def _log_t(errors: Floats, cells: Ints, inverses: Floats, peaks: Floats) -> Floats:
    squared = np.einsum("ni,ni->n", np.einsum("nij,nj->ni", inverses[cells], errors), errors)
    return np.asarray(peaks[cells] - (_TAIL + 3) / 2 * np.log1p(squared / _TAIL))
