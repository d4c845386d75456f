"""Which tracked nucleus is each nucleus of a reference, and which of them can be judged."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from livelineage.analysis.forest import Flags, Forest, Rows, Values, at

MIN_REACH = 2.0
"""Centres within a nucleus's radius match, or within this distance if the radius is smaller."""
_RIVALS = 4
_BATCH = 1000  # possible pairs
_UNMATCHED = 1e3  # the cost of leaving a nucleus out, where a match costs from 1 to 2
_EDGE_RADII = 1.5


@dataclass(frozen=True)
class Matching:
    """A reference (`true`) and a run (`found`) over the same frames."""

    true: Forest
    found: Forest
    matches: Rows
    """For each true nucleus, the found one that is paired with it alone, or -1."""
    nearest: Rows
    """For each true nucleus, the nearest found one within twice the matching distance, or -1."""
    distances: Values
    """From each true nucleus to the nearest found one; NaN in a frame that has none."""
    relative_distances: Values
    """Over the distance from that found nucleus to its own nearest neighbour; 1 at most."""
    within_radius: Rows
    """Found nuclei around each true one, within the frame's 75th percentile of radius; to 4."""
    scored: Flags
    """The true nuclei that count."""
    counted: Flags
    """The found nuclei that count."""

    @cached_property
    def owners(self) -> Rows:
        """For each found nucleus, the true one that it is paired with, or -1."""
        owners = np.full(len(self.found), -1, np.int32)
        owners[self.matches[self.matches >= 0]] = np.flatnonzero(self.matches >= 0)
        return owners

    @cached_property
    def true_links(self) -> Flags:
        """True nuclei whose link to a parent counts."""
        return self.scored & at(self.scored, self.true.parents, False)

    @cached_property
    def found_links(self) -> Flags:
        """Found nuclei whose link to a parent counts."""
        return self.counted & at(self.counted, self.found.parents, False)

    @cached_property
    def kept(self) -> Flags:
        """True nuclei whose link to a parent was found."""
        return self.linked(self.matches)

    def linked(self, counterparts: Rows) -> Flags:
        """True nuclei whose counterpart in the run is linked to that of their parent."""
        wanted = at(counterparts, self.true.parents)
        agree: Flags = at(self.found.parents, counterparts) == wanted
        return agree & (wanted >= 0)

    @cached_property
    def false_links(self) -> Flags:
        """Found links that count, and whose ends are not paired with those of a true link."""
        return self.found_links & ~at(self.kept, self.owners, False)


def match(true: Forest, found: Forest, *, partial: bool = False) -> Matching:
    """Pair as many nuclei as possible in each frame, by the least total distance.

    True nuclei whose `scored` column is false do not count, nor do found ones on or beside them.
    With a `partial` reference, no unpaired found nucleus counts.
    """
    scored = true.columns.get("scored", np.ones(len(true), bool))
    matches, nearest = np.full((2, len(true)), -1, np.int32)
    distances, relative = np.full((2, len(true)), np.nan, np.float32)
    within, counted = np.zeros(len(true), np.int8), np.full(len(found), not partial)
    for t in true.frames.keys() & found.frames.keys():
        a, b = true.frames[t], found.frames[t]
        points, tree = true.centres[a], KDTree(found.centres[b], balanced_tree=False)
        typical, large = np.percentile(np.nan_to_num(found.radii[b]), (50, 75))
        radii = np.where(true.radii[a] > 0, true.radii[a], typical)
        reach = radii.clip(MIN_REACH)
        apart, near = tree.query(points, _RIVALS)
        paired = _pair(apart / reach[:, None], near, tree.n)
        matches[a] = np.where(paired >= 0, paired + b.start, -1)
        nearest[a] = np.where(apart[:, 0] <= 2 * reach, near[:, 0] + b.start, -1)
        distances[a], within[a] = apart[:, 0], (apart <= large).sum(axis=1)
        spacing = tree.query(tree.data[near[:, 0]], [2])[0][:, 0]
        relative[a] = (apart[:, 0] / spacing.clip(1e-9)).clip(max=1)
        if not partial and (cut := ~scored[a]).any():
            limit = _EDGE_RADII * np.median(radii[cut])
            counted[b] = KDTree(points[cut]).query(tree.data)[0] > limit
        counted[b][paired[paired >= 0]] = scored[a][paired >= 0]
    return Matching(true, found, matches, nearest, distances, relative, within, scored, counted)


def _pair(costs: Values, near: Rows, count: int) -> Rows:
    """Give each row one of its candidates of cost 1 or less, or -1, and no candidate twice."""
    allowed = costs <= 1
    paired = np.where(allowed[:, 0], near[:, 0], -1)
    rows, ranks = np.nonzero(allowed)
    size, columns, costs = len(near) + count, near[rows, ranks], costs[rows, ranks]
    graph = coo_array((np.ones(len(rows), bool), (rows, columns + len(near))), (size, size))
    groups = connected_components(graph, directed=False)[1][rows]
    # The nearest is the best for all, except in groups where two want the same.
    clash = (ranks == 0) & (np.bincount(columns[ranks == 0], minlength=count)[columns] > 1)
    edges = np.flatnonzero(np.isin(groups, groups[clash]))
    edges = edges[np.argsort(groups[edges], kind="stable")]
    # The solver's time grows with the square of its size, so it gets a few groups at once.
    cuts = np.unique(np.searchsorted(groups[edges], groups[edges[_BATCH::_BATCH]]))
    for batch in filter(len, np.split(edges, cuts)):
        seekers, i = np.unique(rows[batch], return_inverse=True)
        rivals, j = np.unique(columns[batch], return_inverse=True)
        spare = np.arange(len(seekers))
        weights = np.append(1 + costs[batch], np.full(len(spare), _UNMATCHED))
        graph = coo_array((weights, (np.append(i, spare), np.append(j, len(rivals) + spare))))
        chosen = min_weight_full_bipartite_matching(graph.tocsr())[1]
        paired[seekers] = np.append(rivals, np.full(len(spare), -1))[chosen]
    return paired
