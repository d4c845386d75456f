"""One frame in the window."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from livelineage.tracker.arrays import Flags, Floats, Ints
from livelineage.tracker.outlines import Outlines
from livelineage.tracker.window import history
from livelineage.tracker.window.decoding import UNUSED
from livelineage.tracker.window.graph import Graph
from livelineage.tracker.window.nodes import Nodes

UNREPORTED = -2


@dataclass
class Prior:
    """What an organism's priors keep of a frame."""

    elapsed: float
    pedigree: Floats
    timing: Floats
    """What the time-to-event model added to each node's dividing and dying."""
    pairs: Ints
    """Nodes that lie too close together."""
    penalties: Floats
    crowding: Floats
    """Each node's expected penalty, which its odds have paid."""


@dataclass
class Layer:
    """A frame's nodes, what is believed of them, and what has been reported."""

    t: int
    nodes: Nodes
    graph: Graph
    history: Floats
    radii: Floats
    """Of the typical nucleus."""
    offset: Floats
    """The image's first voxel, in the specimen's micrometres."""
    channels: NDArray[np.float64]
    """Each node's brightness in the other channels."""
    ways: Ints
    """The decoded way in of each node: an edge, `BORN` or `UNUSED`."""
    sources: Ints
    """The node that it continues, or -1."""
    suspicion: Floats
    """Running mean, along the track, of the log-odds of being background."""
    removed: Flags
    """Picked, but taken for background."""
    ids: Ints
    """-1 until the node is first reported."""
    tracks: Ints
    told_parents: Ints
    """The parent id last reported, or `UNREPORTED`."""
    told_daughters: Flags
    outlines: Outlines | None = None
    """Only if masks are wanted."""
    prior: Prior | None = None

    @classmethod
    def of(
        cls, t: int, nodes: Nodes, graph: Graph, past: Floats, radii: Floats, offset: Floats
    ) -> "Layer":
        """A layer that has not been decoded yet."""
        count = len(nodes)
        return cls(
            t,
            nodes,
            graph,
            past,
            radii,
            offset,
            channels=np.zeros((count, 0)),
            ways=np.full(count, UNUSED),
            sources=np.full(count, -1),
            suspicion=np.zeros(count),
            removed=np.zeros(count, bool),
            ids=np.full(count, -1),
            tracks=np.full(count, -1),
            told_parents=np.full(count, UNREPORTED),
            told_daughters=np.zeros(count, bool),
        )

    @classmethod
    def before_start(cls) -> "Layer":
        """The empty layer that the first frame follows."""
        nodes, nothing = Nodes.none(), np.zeros(0)
        graph = Graph.of(
            nodes.parents, nothing, nothing, nothing, np.zeros((0, 3), np.int64), nothing
        )
        return cls.of(-1, nodes, graph, np.zeros((0, history.COLUMNS)), np.ones(3), np.zeros(3))

    @property
    def picked(self) -> Flags:
        """Nodes of the decoded lineage."""
        return np.asarray(self.ways != UNUSED)

    @property
    def shown(self) -> Flags:
        """Those that are reported as nuclei."""
        return self.picked & ~self.removed
