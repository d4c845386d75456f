"""Fitting the top-down priors to curated lineages."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree
from scipy.special import erfcx, ndtr

from livelineage.acquisition.updates import places
from livelineage.classifiers.priors import (
    DEATH,
    DIVISION,
    FINAL,
    Priors,
    Trend,
    division_traits,
    link_traits,
)
from livelineage.curated import Lineage, parent_rows
from livelineage.tracker.arrays import Floats, Ints

_KNOTS = 32
_LEVELS = 40  # of the count
_SAMPLES = 20_000  # of one kind from one lineage
_UNKNOWN = 1e6  # the spread of a trait that no lineage states
_CURE = 0.02  # least probability of never dividing again


@dataclass(frozen=True)
class _Specimen:
    """A lineage whose rows know their stage."""

    rows: Lineage
    frames: Ints
    parents: Ints
    offset: float
    rate: float

    @property
    def stages(self) -> Floats:
        return np.asarray(self.offset + self.rate * self.frames)


def fit_priors(lineages: Sequence[Lineage]) -> Priors:
    """Align the lineages in developmental time, and fit every curve along it."""
    frames = [rows["t"] - rows["t"][0] for rows in lineages]
    counts = [np.log(np.bincount(each).clip(1)) for each in frames]
    specimens = [
        _Specimen(rows, each, parent_rows(rows), *line)
        for rows, each, line in zip(lineages, frames, _align(counts), strict=True)
    ]
    stages = [s.offset + s.rate * np.arange(len(c)) for s, c in zip(specimens, counts, strict=True)]
    # The last stages of a few specimens would stand for all.
    knots = np.linspace(
        min(s[0] for s in stages), np.quantile([s[-1] for s in stages], 0.8), _KNOTS
    )
    stage, count = np.concatenate(stages), np.concatenate(counts)
    levels = np.linspace(count.min(), count[stage <= knots[-1]].max() + 0.01, _LEVELS)
    centres, spreads = _local_moments(levels, count, stage[:, None], width=0.5)
    seconds = [np.ptp(s.rows["time_s"]) / np.ptp(s.stages) for s in specimens]
    return Priors(
        knots,
        np.array(np.median(seconds)),
        np.column_stack([levels, centres, spreads + 1]),
        _trend(knots, [(stage, np.ones(len(stage)), count[:, None])]),
        _trend(knots, [_radii(s) for s in specimens]),
        _trend(knots, [_links(s, stride) for s in specimens for stride in (1, 2)]),
        _trend(knots, [_divisions(s, stride) for s in specimens for stride in (1, 2)]),
        _cores(knots, specimens),
        *_events(knots, np.concatenate([_branches(s) for s in specimens])),
    )


def _align(counts: list[Floats]) -> list[tuple[float, float]]:
    """Each specimen's first stage and stages per frame, from when it first reaches each count."""
    levels = np.linspace(min(c.min() for c in counts), max(c.max() for c in counts), _LEVELS)
    times = np.array([np.searchsorted(np.maximum.accumulate(c), levels) for c in counts], float)
    known = np.array([(levels > c[0]) & (levels <= c.max()) for c in counts])
    # A count that hardly grows tells nothing of the pace.
    known[[c.max() - c[0] < np.log(2) for c in counts]] = False
    known[known.sum(axis=1) < 3] = False
    offsets, rates, growing = np.zeros(len(counts)), np.ones(len(counts)), known.any(axis=1)
    for _ in range(30 * growing.any()):
        shared = ((offsets[:, None] + rates[:, None] * times) * known).sum(0) / known.sum(0).clip(1)
        for i in np.flatnonzero(growing):
            own, common = times[i, known[i]], shared[known[i]]
            rates[i] = (common.std() + 1e-9) / (own.std() + 1e-9)
            offsets[i] = common.mean() - rates[i] * own.mean()
        offsets[growing] /= rates[growing].mean()
        rates[growing] /= rates[growing].mean()
        offsets[growing] -= offsets[growing].min()
    return list(zip(offsets.tolist(), rates.tolist(), strict=True))


def _weights(knots: Floats, places: Floats, knot: float, width: float = 1) -> Floats:
    """A kernel whose heavy tails give a knot without samples those of its neighbours."""
    return np.asarray((1 + ((places - knot) / (width * (knots[1] - knots[0]))) ** 2 / 6) ** -6)


def _local_moments(
    knots: Floats, places: Floats, values: Floats, width: float = 1
) -> tuple[Floats, Floats]:
    means, spreads = np.zeros((2, len(knots), values.shape[1]))
    for i, knot in enumerate(knots):
        weights = _weights(knots, places, knot, width)
        means[i] = weights @ values / weights.sum()
        spreads[i] = np.sqrt(weights @ (values - means[i]) ** 2 / weights.sum())
    return means, spreads


def _trend(knots: Floats, samples: list[tuple[Floats, Floats, Floats]]) -> Trend:
    """Fit to stages, the stages between the frames, and traits. Unknown traits get no say."""
    thinned = [[part[:: len(part) // _SAMPLES + 1] for part in sample] for sample in samples]
    stages, steps, traits = map(np.concatenate, zip(*thinned, strict=True))
    known = (
        np.isfinite(traits).all(axis=1) if np.isfinite(traits).all(axis=1).any() else slice(None)
    )
    stages, steps, traits = stages[known], np.log(steps[known]), traits[known]
    width = traits.shape[1]
    if not len(traits):
        nothing = np.zeros((len(knots), width))
        return Trend(nothing, nothing + _UNKNOWN, np.zeros(width), np.zeros(width))
    unknown, traits = ~np.isfinite(traits).all(axis=0), np.nan_to_num(traits)
    lever = (steps - steps.mean()) / (len(steps) * (steps.var() + 1e-3))
    slopes = lever @ traits
    traits = traits - steps[:, None] * slopes
    means = _local_moments(knots, stages, traits)[0]
    residues = traits - np.stack([np.interp(stages, knots, mean) for mean in means.T], 1)
    widenings = lever @ (np.abs(residues) / (np.abs(residues).mean(axis=0) + 1e-9))
    spreads = _local_moments(knots, stages, residues / np.exp(steps[:, None] * widenings))[1]
    return Trend(means, np.where(unknown, _UNKNOWN, spreads + 0.03), slopes, widenings)


def _radii(specimen: _Specimen) -> tuple[Floats, Floats, Floats]:
    return specimen.stages, np.ones(len(specimen.rows)), _log_radii(specimen)[:, None]


def _log_radii(specimen: _Specimen) -> Floats:
    radii = specimen.rows["radius"]
    return np.log(np.where(radii > 0, radii, np.nan))


def _changes(specimen: _Specimen, rows: Ints, earlier: Ints) -> tuple[Floats, Floats]:
    """Moves, less those of the whole specimen, and growths."""
    centres, parents, frames = places(specimen.rows), specimen.parents, specimen.frames
    linked = np.flatnonzero(parents >= 0)
    shifts = np.zeros((frames[-1] + 1, 3))
    for group in np.split(linked, np.flatnonzero(np.diff(frames[linked])) + 1):
        if len(group):
            shifts[frames[group[0]]] = np.median(centres[group] - centres[parents[group]], axis=0)
    centres = centres - np.cumsum(shifts, axis=0)[frames]
    radii = _log_radii(specimen)
    return centres[rows] - centres[earlier], radii[rows] - radii[earlier]


def _families(specimen: _Specimen) -> Ints:
    """The number of each row's children, and 0 at index -1."""
    parents = specimen.parents
    return np.bincount(parents[parents >= 0], minlength=len(parents) + 1)


def _back(specimen: _Specimen, rows: Ints) -> Ints:
    """The same cells a frame earlier, or -1."""
    parents = np.append(specimen.parents, -1)[rows]
    return np.where(_families(specimen)[parents] == 1, parents, -1)


def _links(specimen: _Specimen, stride: int) -> tuple[Floats, Floats, Floats]:
    rows = earlier = np.arange(len(specimen.rows))
    for _ in range(stride):
        earlier = _back(specimen, earlier)
    rows, earlier = rows[earlier >= 0], earlier[earlier >= 0]
    steps = np.full(len(rows), stride * specimen.rate)
    return specimen.stages[rows], steps, link_traits(*_changes(specimen, rows, earlier))


def _divisions(specimen: _Specimen, stride: int) -> tuple[Floats, Floats, Floats]:
    parents = specimen.parents
    born = np.flatnonzero(_families(specimen)[parents] == 2)
    pairs = born[np.argsort(parents[born], kind="stable")].reshape(-1, 2)
    mothers = parents[pairs[:, 0]]
    for _ in range(stride - 1):
        mothers = _back(specimen, mothers)
    pairs, mothers = pairs[mothers >= 0], mothers[mothers >= 0]
    traits = division_traits(*_changes(specimen, pairs, mothers[:, None]))
    return specimen.stages[mothers], np.full(len(mothers), stride * specimen.rate), traits


def _cores(knots: Floats, specimens: list[_Specimen]) -> Floats:
    """The soft core is the closest hundredth of the spacings, and the hard one half the least."""
    stages: list[Floats] = [np.zeros(1)]
    spacings = [np.ones(1)]
    for specimen in specimens:
        centres, own = places(specimen.rows), specimen.stages
        for rows in np.split(np.arange(len(own)), np.flatnonzero(np.diff(specimen.frames)) + 1):
            if len(rows) > 1:
                gaps = cKDTree(centres[rows]).query(centres[rows], 2)[0][:, 1]
                stages.append(own[rows])
                spacings.append(gaps / (np.median(gaps) + 1e-9))
    stage, spacing = np.concatenate(stages), np.concatenate(spacings)
    order = np.argsort(spacing)
    cores = np.zeros((len(knots), 2))
    for i, knot in enumerate(knots):
        shares = np.cumsum(_weights(knots, stage[order], knot))
        cores[i] = spacing[order[np.searchsorted(shares, shares[-1] * np.array([1e-2, 1e-4]))]]
    return cores * (1, 0.5)


def _branches(specimen: _Specimen) -> Floats:
    """Birth stage, root of the lifetime and fate of each cell that a division made.

    A cell that is still there in the last frame has the fate `FINAL`, for now.
    """
    families, stages = _families(specimen), specimen.stages
    starts = np.arange(len(stages))
    earlier = _back(specimen, starts)
    starts = np.where(earlier >= 0, earlier, starts)
    while (starts != starts[starts]).any():
        starts = starts[starts]
    ends = np.flatnonzero((families[:-1] != 1) & (families[specimen.parents[starts]] == 2))
    lasting = specimen.frames[ends] == specimen.frames[-1]
    fates = np.select([families[ends] > 1, lasting], [DIVISION, FINAL], DEATH)
    births = stages[starts[ends]]
    return np.column_stack([births, np.sqrt(stages[ends] + specimen.rate - births), fates])


def _events(knots: Floats, branches: Floats) -> tuple[Floats, Floats]:
    """Fates and lifetimes by expectation-maximisation, since late cells outlive the movie."""
    births, roots, seen = branches.T
    lasting = seen == FINAL
    first = roots[~lasting].mean() if (~lasting).any() else np.sqrt(knots[-1] - knots[0])
    fate, mean, spread = np.array([0.9, 0.05, 0.05]), np.full(2, first), np.full(2, first / 2)
    fates, lifetimes = np.zeros((len(knots), 3)), np.zeros((len(knots), 2, 2))
    for i, knot in enumerate(knots):
        weights = _weights(knots, births, knot)[:, None]
        # Where cells are few, the knot before speaks for them, less surely.
        old_fate, old_mean, old_spread = fate, mean, 1.2 * spread
        for _ in range(20):
            scores = ((roots[:, None] - mean) / spread).clip(-8, 8)
            chances = np.column_stack([ndtr(-scores), np.ones(len(roots))]) * fate
            chances /= chances.sum(axis=1, keepdims=True)
            shares = weights * np.where(lasting[:, None], chances, seen[:, None] == np.arange(3))
            hazards = np.sqrt(2 / np.pi) / erfcx(scores / np.sqrt(2))
            values = np.where(lasting[:, None], mean + spread * hazards, roots[:, None])
            unseen = lasting[:, None] * spread**2 * (1 + scores * hazards - hazards**2)
            totals = shares.sum(axis=0)
            fate = (totals + 3 * old_fate) / (totals.sum() + 3)
            timed, totals = shares[:, :FINAL], totals[:FINAL] + 3
            mean = ((timed * values).sum(axis=0) + 3 * old_mean) / totals
            squares = (timed * ((values - mean) ** 2 + unseen)).sum(axis=0) + 3 * old_spread**2
            spread = np.sqrt(squares / totals).clip(0.05 * mean, mean)
        fates[i] = (1 - _CURE) * fate + _CURE * (np.arange(3) == FINAL)
        lifetimes[i] = np.column_stack([mean, spread])
    return fates, lifetimes
