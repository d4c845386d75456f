"""The step from one frame to the next, and what is usual for a nucleus that makes it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from livelineage.tracker.arrays import Floats, Ints, pick, quantile, table
from livelineage.tracker.device.kernel import compiled
from livelineage.tracker.neighbours import nearest
from livelineage.tracker.segmentation.candidates import NUCLEUS
from livelineage.tracker.segmentation.view import View
from livelineage.tracker.window import history
from livelineage.tracker.window.nodes import Nodes

_NEARBY, _CROWDED = 8, 20  # targets that a source considers: usually, and among many outlines
_MEASURES = 8
# Spreads: of the move along z and in the plane (as it is, less the tissue's, and less half the
# last own move too), then of the change of each measure.
FIRST_SPREADS = np.array([0.25] * 6 + [0.12] * _MEASURES)


@dataclass(frozen=True)
class Step:
    """The last frame's nodes (sources) facing the new frame's (targets)."""

    view: View
    sources: Nodes
    beliefs: Floats
    past: Floats
    """The sources' history."""
    expected: Floats
    """Where the tissue has carried each source."""
    targets: Nodes
    pace: float
    """This interval over the last."""
    earlier_spreads: Floats
    outcome: Floats
    """The mixture's quality, its share of deaths, and whether flow was used."""

    @cached_property
    def nearby(self) -> tuple[Floats, Ints]:
        """Distances in radii to each source's nearest targets, and their rows."""
        radii = self.view.radii
        targets, places = self.targets.centres / radii, self.expected / radii
        distances, found = np.zeros((len(places), _CROWDED)), np.full((len(places), _CROWDED), -1)
        rows = np.flatnonzero(self.beliefs > 1e-3)
        distances[rows, :_NEARBY], found[rows, :_NEARBY] = nearest(
            targets, places[rows], _NEARBY, 12
        )
        rows = rows[(distances[rows, _NEARBY - 1] < 2.6) & (self.beliefs[rows] > 0.02)]
        distances[rows], found[rows] = nearest(targets, places[rows], _CROWDED, 12)
        return np.where(found >= 0, distances, 12), found

    @cached_property
    def likeliest(self) -> tuple[Floats, Ints]:
        """The same for the nearest target that looks like a nucleus, if any."""
        distances, found = self.nearby
        good = np.append(self.targets.looks[:, NUCLEUS] > -0.5, False)[found]
        rows, slot = np.arange(len(found)), good.argmax(axis=1)
        any_good = good[rows, slot]
        return np.where(any_good, distances[rows, slot], 12), np.where(
            any_good, found[rows, slot], -1
        )

    @cached_property
    def usual(self) -> tuple[Floats, Floats]:
        """The common change of each measure, such as flicker, and the spreads."""
        target = self.likeliest[1]
        source = np.flatnonzero((self.beliefs > 0.5) & (target >= 0) & (self.sources.gaps == 0))
        spreads = self.earlier_spreads * np.where(np.arange(6 + _MEASURES) < 6, self.pace**0.6, 1)
        if not len(source):
            return np.zeros(_MEASURES), spreads
        change = pick(self.targets.measures, target[source]) - pick(self.sources.measures, source)
        common = quantile(change, 0.5) * len(source) / (len(source) + 6)
        moves = self.moves(source, self.targets.centres.take(target[source], axis=0))
        seen = quantile(table(moves, np.abs(change - common)), 0.65) + 0.01
        rate = len(source) / (len(source) + 12)
        return common, spreads ** (1 - rate) * seen**rate

    def moves(self, source: Ints, places: Floats) -> Floats:
        """The three kinds of move to places, in radii, each along z and in the plane."""
        momentum = 0.5 * min(self.pace, 1) * self.past[:, history.OWN_MOVE]
        starts = np.stack([self.sources.centres, self.expected, self.expected + momentum])
        return _split_moves(starts, np.ascontiguousarray(source), places, self.view.radii).T

    @cached_property
    def setting(self) -> Floats:
        """Features common to the whole step."""
        spreads = np.log(self.usual[1][[1, 2, 3, 5, 6, 7]])
        return np.array([[self.view.image.flat, self.view.clarity, *spreads, *self.outcome]])

    @cached_property
    def source_features(self) -> Floats:
        """Features of each source: looks, past and distance from the image's edge."""
        sources = self.sources
        return table(sources.looks, history.summary(sources, self.past), sources.margins)


@compiled
def _split_moves(starts: Floats, source: Ints, places: Floats, radii: Floats) -> Floats:
    lengths = np.empty((2 * len(starts), len(source)), np.float32)
    for kind in range(len(starts)):
        for i, row in enumerate(source):
            y, x = places[i, 1] - starts[kind, row, 1], places[i, 2] - starts[kind, row, 2]
            lengths[2 * kind, i] = abs(places[i, 0] - starts[kind, row, 0]) * (1 / radii[0])
            lengths[2 * kind + 1, i] = np.sqrt(np.float32(y * y + x * x)) * (1 / radii[1])
    return lengths
