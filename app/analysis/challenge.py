"""The Cell Tracking Challenge's DET, LNK and TRA, with traccuracy counting the errors.

traccuracy keeps a Python object for each node and edge. So it is given only the families in which
the two lineages disagree, some frames at a time: all else adds no error.
"""

import io
import warnings
from collections import Counter
from contextlib import redirect_stderr
from dataclasses import dataclass

import numpy as np

from livelineage.analysis.forest import Flags, Forest, Rows, at
from livelineage.analysis.matching import Matching

_BATCH = 100_000  # nodes
_ERRORS = ("AOGM", "fn_nodes", "fp_nodes", "fn_edges", "fp_edges", "ws_edges")


@dataclass(frozen=True)
class ChallengeScore:
    """The three measures, the weighted sum of errors, and the errors by traccuracy's names."""

    det: float | None
    lnk: float | None
    tra: float | None
    aogm: float
    fn_nodes: int
    fp_nodes: int
    fn_edges: int
    fp_edges: int
    ws_edges: int


@dataclass(frozen=True)
class _Side:
    """The part of a lineage that traccuracy is shown."""

    forest: Forest
    nodes: Rows
    edges: Flags

    def during(self, first: int, last: int) -> Rows:
        t = self.forest.t[self.nodes]
        return self.nodes[(t >= first) & (t <= last)]


def score_challenge(matching: Matching) -> ChallengeScore:
    """Needs traccuracy, and a reference that has every nucleus."""
    from traccuracy.metrics import CTCMetrics

    true, found = _disagreements(matching)
    times = np.sort(np.append(true.forest.t[true.nodes], found.forest.t[found.nodes]))
    errors: Counter[str] = Counter()
    first = int(times[0]) if len(times) else 0
    for last in np.unique(np.append(times[_BATCH::_BATCH], times[-1:])).tolist():
        # The frame before is there for the edges that lead out of it, and was counted already.
        errors.update(_count(matching, true, found, first - 1, last))
        errors.subtract(_count(matching, true, found, first - 1, first - 1))
        first = last + 1

    weights = CTCMetrics()
    nodes = weights.v_weights["fn"] * int(matching.scored.sum())
    edges = weights.e_weights["fn"] * int(matching.true_links.sum())
    in_nodes = sum(weights.v_weights[kind] * errors[f"{kind}_nodes"] for kind in ("fn", "fp"))
    aogm = float(errors["AOGM"])
    det, lnk, tra = (
        max(1 - cost / most, 0.0) if most else None
        for cost, most in ((in_nodes, nodes), (aogm - in_nodes, edges), (aogm, nodes + edges))
    )
    return ChallengeScore(det, lnk, tra, aogm, *(errors[name] for name in _ERRORS[1:]))


def _disagreements(matching: Matching) -> tuple[_Side, _Side]:
    forests, partners = (matching.true, matching.found), (matching.matches, matching.owners)
    counted = matching.scored, matching.counted
    links = matching.true_links, matching.found_links
    kept = matching.kept, at(matching.kept, matching.owners, False)

    def with_partners(flags: list[Flags]) -> list[Flags]:
        return [flags[i] | at(flags[1 - i], partners[i], False) for i in (0, 1)]

    heads = [np.zeros(len(forest), bool) for forest in forests]
    for i, forest in enumerate(forests):
        heads[i][forest.parents[links[i] & ~kept[i]]] = True
    heads = with_partners(heads)
    edges = [links[i] & at(heads[i], forests[i].parents, False) for i in (0, 1)]
    nodes = with_partners([heads[i] | edges[i] | (counted[i] & (partners[i] < 0)) for i in (0, 1)])
    true, found = (_Side(forests[i], np.flatnonzero(nodes[i]), edges[i]) for i in (0, 1))
    return true, found


def _count(matching: Matching, true: _Side, found: _Side, first: int, last: int) -> dict[str, int]:
    import networkx as nx
    from traccuracy import TrackingGraph
    from traccuracy.matchers import Matched
    from traccuracy.metrics import CTCMetrics

    graphs = []
    for side in (true, found):
        rows, t, graph = side.during(first, last), side.forest.t, nx.DiGraph()
        graph.add_nodes_from((row, {"t": t[row]}) for row in rows.tolist())
        linked = rows[side.edges[rows] & (t[rows] > first)]
        graph.add_edges_from(np.column_stack([side.forest.parents[linked], linked]).tolist())
        graphs.append(TrackingGraph(graph, validate=False))
    rows = true.during(first, last)
    rows = rows[matching.matches[rows] >= 0]
    pairs = list(zip(rows.tolist(), matching.matches[rows].tolist(), strict=True))
    # It draws progress bars, and warns that a part without edges has no LNK.
    with redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
        results = CTCMetrics().compute(Matched(*graphs, pairs, {"matching type": "one-to-one"}))
    return {name: results.results[name] for name in _ERRORS}
