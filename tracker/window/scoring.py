"""Scoring a new frame's nodes and edges, which joins them to the window's graph."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from livelineage.classifiers.store import Models
from livelineage.tracker.arrays import Floats, Ints, sigmoid, table
from livelineage.tracker.device.cpu import by_rows
from livelineage.tracker.mixture.motion import Motion
from livelineage.tracker.segmentation.candidates import DEBRIS, MASS, NUCLEUS, Candidates, setting
from livelineage.tracker.settings import Window
from livelineage.tracker.window import proposals
from livelineage.tracker.window.graph import NEVER, Graph, odds_of, propagate
from livelineage.tracker.window.nodes import Nodes
from livelineage.tracker.window.step import Step

TERMS = ("node", "link", "division", "end", "gap")
Amendment = Callable[[str, Ints, Floats], Floats]
"""Given a term's name, its edges if it has any, and its scores, returns better scores."""

_NEGLIGIBLE = 3e-6  # belief in an edge from which later frames will not raise it
_BLANK_BONUS = 6.0
_LOST = 0.004  # probability of having no target from which a source gets a stand-in


@dataclass(frozen=True)
class Evidence:
    """The features behind one frame's terms of the score, by the name of their model."""

    features: dict[str, Floats]
    edges: dict[str, Ints]
    offsets: dict[str, Floats] = field(default_factory=dict)
    """Scores to which the models' outputs are added, if they only amend them."""


def seen_graph(
    parents: Ints, scores: Floats, first: bool, edges: Ints, edge_scores: Floats
) -> Graph:
    """The graph of the nodes that were seen, from the node model's and the edges' scores."""
    picks, births, openings, closings = (odds_of(column) for column in scores.T)
    return Graph.of(
        parents, picks, openings if first else births, closings, edges, odds_of(edge_scores)
    )


def gap_graph(edges: Ints, scores: Floats) -> Graph:
    """The graph of the stand-ins, which can neither be born nor end."""
    count = len(edges)
    odds, closings = (odds_of(column) for column in scores.T)
    return Graph.of(
        np.full(count, -1), np.ones(count), np.full(count, NEVER), closings, edges, odds
    )


def end_odds(scores: Floats, gaps: Ints) -> Floats:
    """The odds of ending, once the next frame is known."""
    return np.where(gaps > 0, NEVER, odds_of(scores[:, 0]))


def connect(
    models: Models,
    step: Step,
    earlier: Graph,
    node_features: Floats,
    settings: Window,
    amend: Amendment | None = None,
) -> tuple[Nodes, Graph, Evidence]:
    """Return the new frame's nodes, stand-ins included, and graph. Sets `earlier`'s ends.

    An organism's amendment can tell a hidden nucleus from a dead one. So its stand-ins need not be
    seen again, and they keep to the nucleus that hides them.
    """
    sources = step.sources
    features = {"node": node_features, "end": proposals.ends(step)}
    edges = {}
    edges["link"], features["link"] = proposals.links(step)
    edges["division"], features["division"] = proposals.divisions(step, wanted=settings.divisions)

    general: dict[str, Floats] = {}

    def judge(name: str) -> Floats:
        scores = general[name] = by_rows(getattr(models, name), features[name])
        return amend(name, edges.get(name, edges["link"][:0]), scores) if amend else scores

    scores = [judge("link")[:, 0], judge("division")[:, 0]]
    end_scores = judge("end")
    earlier.ends = end_odds(end_scores, sources.gaps * (not amend))
    both = np.concatenate([edges["link"], edges["division"]])
    graph = seen_graph(
        step.targets.parents,
        judge("node"),
        not len(sources),
        both,
        np.concatenate(scores),
    )

    # To see which sources are lost, stand-ins may end for now: the next stand-in is not there yet.
    ends = earlier.ends
    earlier.ends = np.maximum(ends, np.where(sources.gaps > 0, 1e-2, odds_of(general["end"][:, 0])))
    incoming = earlier.messages.copy()
    propagate([earlier, graph], 2)
    earlier.ends, earlier.messages = ends, incoming
    graph.keep_edges(graph.edge_beliefs > _NEGLIGIBLE)
    doubt = earlier.beliefs[:, 2] + 0.1 * (step.beliefs - earlier.beliefs[:, 0]).clip(0)
    lost = (doubt > _LOST) & (step.beliefs > 0.05) & (features["end"][:, :2].min(axis=1) > -0.7)
    rows = np.flatnonzero(lost & (sources.gaps < (settings.max_gap or 0)))
    features["gap"] = features["end"][rows]
    edges["gap"] = np.stack(
        [rows, len(step.targets) + np.arange(len(rows)), np.full(len(rows), -1)], 1
    )
    gap_scores = judge("gap")
    if _is_blank(step):
        # Where nothing can be seen, not seeing a nucleus is no evidence against it.
        gap_scores[:, 0] = np.maximum(gap_scores[:, 0], end_scores[rows, 0]) + _BLANK_BONUS
    graph = graph.joined(gap_graph(edges["gap"], gap_scores))
    propagate([earlier, graph], 2)
    stand_ins = proposals.stand_ins(step, rows, hidden=bool(amend))
    return step.targets.joined(stand_ins), graph, Evidence(features, edges)


def _is_blank(step: Step) -> bool:
    """Whether the frame shows next to none of the light that the last one's nuclei had."""
    seen = sigmoid(step.targets.looks[:, NUCLEUS]) * np.exp(step.targets.measures[:, MASS])
    return bool(seen.sum() < 0.1 * (step.beliefs * np.exp(step.sources.measures[:, MASS])).sum())


def node_features(step: Step, candidates: Candidates, motion: Motion) -> Floats:
    """Each target's looks, and what the mixture made of it."""
    tree, regions, fit = candidates.hierarchy, step.targets.regions, motion.fit
    owners = fit.owners[tree.summits]
    owner, children = owners[regions], tree.children[regions]
    weights = np.bincount(fit.owners + 1, step.view.supervoxels.sums[:, 0], len(fit.alive) + 1)
    likely = sigmoid(step.targets.looks[:, NUCLEUS])
    return table(
        step.targets.looks,
        candidates.features[regions, 1:6],
        # Foreground that is not debris has to be some nucleus, however odd it looks.
        np.minimum(np.exp(candidates.features[regions, 1]), 4)
        * sigmoid(-step.targets.looks[:, DEBRIS]),
        step.targets.margins,
        owner < 0,
        np.log(tree.sums[regions, 0] / weights[owner + 1]) * (owner >= 0),
        np.append(motion.trust, 0)[owner],
        owners[children[:, 0]] != owners[children[:, 1]],
        float(len(step.sources) > 0),
        np.log((likely[owner < 0].sum() + 0.3) / (likely.sum() + 3)),
        setting(step.view)[None],
        step.setting[:, 2:],
    )
