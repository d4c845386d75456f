"""What an organism's priors and the bottom-up evidence add to one frame's terms of the score.

Spacing and the time to an event are added as they are, so that the sampler can judge them
exactly. The rest is weighed by a small network for each term.
"""

from functools import cached_property

import numpy as np

from livelineage.classifiers.organism import Organism
from livelineage.classifiers.priors import DEATH, DIVISION, Trend, division_traits, link_traits
from livelineage.tracker.arrays import Floats, Ints, table
from livelineage.tracker.neighbours import nearest, nearest_others
from livelineage.tracker.organism.clock import Clock
from livelineage.tracker.organism.evidence import Probe
from livelineage.tracker.organism.pedigree import (
    BIRTH,
    DATED,
    LIVED,
    LOOKS,
    OWN,
    OWN_MEASURES,
    UNCLEAR,
)
from livelineage.tracker.segmentation.candidates import (
    LONGEST,
    MASS,
    NUCLEUS,
    PEAK,
    SEVERAL,
    SHORTEST,
    Candidates,
)
from livelineage.tracker.window import history
from livelineage.tracker.window.graph import Graph, odds_of, overlaps, propagate
from livelineage.tracker.window.layer import Layer, Prior
from livelineage.tracker.window.nodes import Nodes
from livelineage.tracker.window.scoring import TERMS
from livelineage.tracker.window.step import Step

_NEIGHBOURS = 10
_CROWDED = 0.25  # share of the largest count from which the weighers have their full say
_CERTAIN = 5.0  # log-odds of being a nucleus from which a lone region needs no more evidence
_IMPOSSIBLE = -22.0  # score of an edge that nothing will raise
_UNSEEN_END = -6.0  # the general models never end a stand-in


class Terms:
    """Amends the scores of one step. `features` and `offsets` keep what training needs."""

    def __init__(
        self,
        organism: Organism,
        clock: Clock,
        step: Step,
        before: Layer,
        candidates: Candidates,
    ) -> None:
        self._clock, self._step = clock, step
        self._priors, self._weighers = organism.priors, organism.weighers
        self._candidates, self._shown = candidates, before.shown
        self._pedigree = before.prior.pedigree if before.prior else np.zeros((0, OWN.stop))
        births = clock.stage_at(self._pedigree[:, BIRTH])
        self._timing = self._priors.timeliness(births, clock.stage, clock.doubt)
        self._timing *= self._pedigree[:, [DATED]]
        if before.prior:
            before.prior.timing = self._timing
        self.features: dict[str, Floats] = {}
        self.offsets: dict[str, Floats] = {}

    def __call__(self, name: str, edges: Ints, scores: Floats) -> Floats:
        """Amend a term's scores. `edges` are those of links, divisions or gaps."""
        rows = np.flatnonzero(scores[:, 0] > (_IMPOSSIBLE if len(edges) else -np.inf))
        offsets, source = scores.copy(), edges[rows, 0] if len(edges) else rows
        if name == "node":
            own = self._targets
            offsets[:, 0] -= self._spacing[2]
        elif name == "link":
            own = self._links(edges[rows])
        elif name == "division":
            own = self._divisions(edges[rows])
            offsets[:, 0] += self._timing[edges[:, 0], DIVISION]
        else:
            own = self._sources[source]
        if name == "end":
            offsets[self._step.sources.gaps > 0] = _UNSEEN_END
            offsets[:, 0] += self._timing[:, DEATH]
        features = table(scores[rows].clip(-15, 15), own, self._setting)
        self.features[name] = np.zeros((len(scores), features.shape[1]), np.float16)
        self.features[name][rows], self.offsets[name] = features.clip(-99, 99), offsets.copy()
        if self._weighers:
            offsets[rows] += self._say * self._weighers[TERMS.index(name)](features)
        return offsets

    def prior(self, count: int) -> Prior:
        """What the new layer keeps; `count` includes its stand-ins."""
        pairs, penalties, crowding = self._spacing
        crowding, timing = np.pad(crowding, (0, count - len(crowding))), np.zeros((count, 2))
        return Prior(self._clock.elapsed, np.zeros((count, 0)), timing, pairs, penalties, crowding)

    def _deviations(self, trend: Trend, traits: Floats, step: float = 1) -> Floats:
        return np.arcsinh(self._priors.deviations(trend, traits, self._clock.stage, step))

    @cached_property
    def _say(self) -> float:
        """The weighers learned from crowded stages, and know little of a much younger specimen."""
        count = self._step.targets.looks[:, NUCLEUS] > 0
        return float(min(count.sum() / (_CROWDED * np.exp(self._priors.count.means.max())), 1))

    @cached_property
    def _setting(self) -> Floats:
        priors, clock, view = self._priors, self._clock, self._step.view
        count = self._deviations(priors.count, np.log([max(self._shown.sum(), 1)]))
        stage = np.interp(clock.stage, priors.knots[[0, -1]], (0, 1))
        tall = np.log(view.radii[0] / view.radii[1])
        return np.array([[*count, stage, view.clarity, tall, *self._step.setting[0, 2:8]]])

    @cached_property
    def _company(self) -> tuple[Floats, Ints, Floats]:
        """Each target's nearest others: distances, rows, and their chance of being picked too."""
        nodes = self._step.targets
        ones, edges = np.ones(len(nodes)), np.zeros((0, 3), np.int64)
        alone = Graph.of(
            nodes.parents, odds_of(nodes.looks[:, NUCLEUS]), ones, ones, edges, ones[:0]
        )
        propagate([alone], 0)
        distances, near = nearest_others(nodes.centres, _NEIGHBOURS)
        parents = nodes.parents[:, None]
        siblings = (parents >= 0) & (parents == nodes.parents[near])
        apart = _apart(nodes, near)
        distances[~apart] = np.inf
        return distances, near, np.where(siblings, 1, alone.beliefs[near, 0]) * apart

    @cached_property
    def _spacing(self) -> tuple[Ints, Floats, Floats]:
        """Pairs of targets within the soft core, their penalties, and each target's mean field."""
        distances, near, weights = self._company
        gaps = nearest_others(self._step.sources.centres[self._shown], 1)[0]
        usual = np.median(gaps) + 1e-9 if len(gaps) > 3 else 1e-9
        penalties = self._priors.crowding(distances / usual, self._clock.stage)
        own, slot = np.nonzero((penalties > 0) & (near > np.arange(len(near))[:, None]))
        crowding = (penalties * weights * np.where(weights == 1, 0.5, 1)).sum(axis=1)
        return np.column_stack([own, near[own, slot]]), penalties[own, slot], crowding

    @cached_property
    def _targets(self) -> Floats:
        nodes, view, found = self._step.targets, self._step.view, self._candidates
        lone = np.ones(len(nodes), bool)
        lone[overlaps(nodes.parents).ravel()] = False
        doubtful = ~lone | (nodes.looks[:, NUCLEUS] < _CERTAIN)
        probe = Probe(view, nodes, nodes.centres, np.flatnonzero(doubtful))
        evidence = np.zeros((len(nodes), 12))
        evidence[doubtful] = table(probe.rays(), probe.mean_field(*self._company[1:]))
        whole = found.hierarchy.parents[nodes.regions]
        whole = np.where(whole >= 0, whole, nodes.regions)
        return table(
            nodes.looks,
            doubtful,
            evidence,
            self._deviations(self._priors.radius, nodes.traits[:, 1:2] - self._clock.size_offset),
            nodes.measures[:, LONGEST] - nodes.measures[:, SHORTEST],
            nodes.measures[:, PEAK] - np.log(view.population.peak),
            found.hierarchy.pieces[nodes.regions] < 1,
            found.measures[whole, MASS] - nodes.measures[:, MASS],
            found.looks[whole][:, [NUCLEUS, SEVERAL]],
            np.minimum(self._spacing[2], 3),
            nodes.margins.min(axis=1).clip(max=1.5),
        )

    @cached_property
    def _sources(self) -> Floats:
        step, pedigree, shown = self._step, self._pedigree, np.flatnonzero(self._shown)
        nodes, view, own = step.sources, step.view, np.arange(len(step.sources))
        distances, near = nearest(step.expected[shown] / view.radii, step.expected / view.radii, 6)
        near = np.append(shown, -1)[near]
        others = _apart(nodes, near) & (near != own[:, None])
        probe = Probe(view, nodes, step.expected, own[step.beliefs > 1e-3])
        field = np.zeros((len(nodes), 2))
        field[step.beliefs > 1e-3] = probe.mean_field(near, others.astype(float))

        # A target with the mass of two tracks that lead to it holds both.
        distance, host = step.likeliest
        masses = np.exp(pedigree[:, OWN.start])
        rivals = (masses[near] * (others & (host[near] == host[:, None]))).sum(axis=1)
        mass = np.exp(np.append(step.targets.measures[:, MASS], 0)[host] - step.usual[0][MASS])
        return table(
            nodes.looks,
            nodes.measures[:, OWN_MEASURES] - pedigree[:, OWN],
            pedigree[:, LOOKS],
            np.log1p(pedigree[:, [LIVED, UNCLEAR]].clip(max=24)),
            np.log1p(nodes.gaps),
            step.past[:, history.NEWBORN],
            self._timing,
            field,
            np.log(np.where(others, distances, 6).min(axis=1).clip(0.2, 6)),
            np.log(distance + 0.2),
            np.arcsinh(rivals / masses),
            np.arcsinh((mass - rivals) / masses) * (host >= 0),
            nodes.traits[:, 3],
            nodes.measures[:, PEAK] - np.log(view.population.peak),
            view.margins(view.local(step.expected)).min(axis=1).clip(max=1.5),
        )

    def _changes(self, source: Ints, target: Ints) -> tuple[Floats, Floats]:
        """Moves, less those of the whole specimen, and growths."""
        step, shown = self._step, self._shown
        sources, targets = step.sources, step.targets
        shift = np.median((step.expected - sources.centres)[shown], axis=0) if shown.any() else 0
        moves = targets.centres[target] - sources.centres[source] - shift
        return moves, targets.traits[target, 1] - sources.traits[source, 1]

    def _links(self, edges: Ints) -> Floats:
        step, (source, target, _) = self._step, edges.T
        traits = link_traits(*self._changes(source, target))
        measures = (step.targets.measures - step.usual[0])[:, OWN_MEASURES][target]
        return table(
            self._deviations(self._priors.link, traits, self._clock.step),
            np.log(step.moves(source, step.targets.centres[target])[:, 2:4] + 0.1),
            measures - self._pedigree[source, OWN],
            measures - step.sources.measures[:, OWN_MEASURES][source],
            self._sources[source],
            self._targets[target],
        )

    def _divisions(self, edges: Ints) -> Floats:
        source, daughters = edges[:, 0], edges[:, 1:]
        traits = division_traits(*self._changes(edges[:, :1], daughters))
        masses, looks = self._step.targets.measures[daughters, MASS], self._targets[daughters]
        return table(
            self._deviations(self._priors.division, traits, self._clock.step),
            np.logaddexp(*masses.T) - self._pedigree[source, OWN.start],
            np.abs(masses[:, 0] - masses[:, 1]),
            self._sources[source],
            looks.mean(axis=1),
        )


def _apart(nodes: Nodes, near: Ints) -> Ints:
    """Whether each node and each of its row of others can both be picked."""
    pairs, own = overlaps(nodes.parents), np.arange(len(near))[:, None]
    keys = np.minimum(own, near) * len(near) + np.maximum(own, near)
    return np.asarray((near >= 0) & ~np.isin(keys, pairs @ (len(near), 1)))
