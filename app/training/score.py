"""Fitting all terms of the window's score together, as one conditional random field.

The gradient of the true lineage's log-probability with respect to a term is whether the truth
picks it, less the belief that it is picked.
"""

import numpy as np

from livelineage.classifiers.learning import Learner, schedule
from livelineage.classifiers.network import Network
from livelineage.tracker.arrays import Floats
from livelineage.tracker.window.graph import Graph, propagate
from livelineage.tracker.window.scoring import TERMS, end_odds, gap_graph, seen_graph
from livelineage.training.lessons import Lesson

_EDGES = ("link", "division", "gap")


def fit_score(
    networks: dict[str, Network], movies: list[list[Lesson]], epochs: int, rng: np.random.Generator
) -> None:
    """Fit the networks in place, one movie at a step."""
    learners = {name: Learner(networks[name]) for name in TERMS}
    steps = epochs * len(movies)
    order = np.concatenate([rng.permutation(len(movies)) for _ in range(epochs)])
    for step, index in enumerate(order):
        lessons = movies[index]
        # Stopping early teaches the terms that stand for frames yet to come.
        lessons = lessons[: rng.integers(1, len(lessons) + 1) if rng.random() < 0.3 else None]
        scores = {}
        for name, learner in learners.items():
            tables = [lesson.evidence.features[name] for lesson in lessons]
            outputs = learner.forward(learner.network.standardise(np.concatenate(tables)))
            if lessons[0].evidence.offsets:
                offsets = np.concatenate([lesson.evidence.offsets[name] for lesson in lessons])
                outputs = outputs + offsets
            scores[name] = np.split(outputs, np.cumsum([len(table) for table in tables[:-1]]))
        graphs = _graphs(lessons, scores)
        propagate(graphs, 4)
        gradients = [_gradients(lessons, graphs, t) for t in range(len(lessons))]
        # Crowded and hopeless movies count for more than the others, but not in proportion.
        surprise = sum(np.abs(g[name]).sum() for g in gradients for name in ("link", "division"))
        weight = 1 / np.sqrt(50 + surprise)
        for name, learner in learners.items():
            gradient = np.concatenate([g[name] for g in gradients])
            learner.learn(weight * gradient, schedule(3e-3, step / steps))


def _graphs(lessons: list[Lesson], scores: dict[str, list[Floats]]) -> list[Graph]:
    graphs: list[Graph] = []
    for t, lesson in enumerate(lessons):
        edges = lesson.evidence.edges
        if t:
            graphs[-1].ends = end_odds(scores["end"][t], lessons[t - 1].endless)
        seen = seen_graph(
            lesson.parents[lesson.gaps == 0],
            scores["node"][t],
            not len(scores["end"][t]),
            np.concatenate([edges["link"], edges["division"]]),
            np.concatenate([scores["link"][t], scores["division"][t]])[:, 0],
        )
        graphs.append(seen.joined(gap_graph(edges["gap"], scores["gap"][t])))
    return graphs


def _gradients(lessons: list[Lesson], graphs: list[Graph], t: int) -> dict[str, Floats]:
    lesson, graph = lessons[t], graphs[t]
    edges, seen, last = graph.edges, lesson.gaps == 0, t == len(lessons) - 1
    right = np.concatenate([lesson.right[name] for name in _EDGES])
    bounds = np.cumsum([len(lesson.right[name]) for name in _EDGES[:2]])
    link, division, gap = np.split((graph.edge_beliefs - right)[:, None], bounds)

    born = np.append(lesson.picked, False)
    born[edges[right, 1:]] = False
    picks, births = graph.beliefs[:, 0] - lesson.picked, graph.beliefs[:, 1] - born[:-1]
    first = not len(lesson.evidence.features["end"])
    node = np.stack([picks, births * (not first), births * first, picks * last], 1)[seen]
    end = np.zeros((0, 1))
    if t:
        ended = lessons[t - 1].picked.copy()
        ended[edges[right, 0]] = False
        end = ((graphs[t - 1].beliefs[:, 2] - ended) * (lessons[t - 1].endless == 0))[:, None]
    gap = np.hstack([gap, picks[~seen, None] * last])
    return {"node": node, "link": link, "division": division, "end": end, "gap": gap}
