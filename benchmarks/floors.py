"""Each stage's processor time on one thread, beside the time that its bytes take to move.

The floor of an image stage is one pass over each volume that it must read or write. That of a
table stage is one pass over the tables that it leaves behind or goes through.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from livelineage import Tracker
from livelineage.acquisition.readers import open_movie
from livelineage.tracker import warm_up
from livelineage.tracker.arrays import Floats
from livelineage.tracker.device.cpu import Cpu
from livelineage.tracker.mixture.motion import Motion
from livelineage.tracker.segmentation.candidates import Candidates
from livelineage.tracker.segmentation.view import View
from livelineage.tracker.window.scoring import Evidence

_SKIPPED = 7  # frames until the window is full


def size(*parts: Any) -> int:
    """The bytes of all arrays in nested tuples."""
    return sum(size(*p) if isinstance(p, tuple) else np.asarray(p).nbytes for p in parts)


class Weighed(Tracker):
    """Counts each stage's time and bytes."""

    def __init__(self, voxel_size: Any) -> None:
        super().__init__(voxel_size, device=Cpu(threads=1), stage_timer=self._timed)
        self.seconds: dict[str, float] = defaultdict(float)
        self.moved: dict[str, int] = defaultdict(int)

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        began = time.thread_time()
        yield
        self.seconds[stage] += time.thread_time() - began

    def _add_layer(
        self, view: View, found: Candidates, motion: Motion, pace: float, offset: Floats
    ) -> Evidence:
        evidence, image = super()._add_layer(view, found, motion, pace, offset), view.image
        graphs = size(*(astuple(layer.graph) for layer in self._memory.layers))
        self.moved["filter"] += size(image.intensity, image.smooth, image.response)
        self.moved["supervoxels"] += size(image.response, image.intensity)
        self.moved["fit"] += motion.fit.iterations * size(
            view.supervoxels.sums, astuple(motion.prior)
        )
        self.moved["candidates"] += size(image.smooth, astuple(found))
        self.moved["link"] += size(*evidence.features.values())
        self.moved["correct"] += 4 * graphs
        self.moved["report"] += graphs
        return evidence


def bandwidth() -> float:
    """Bytes a second that one thread reads and writes, in a copy far larger than any cache."""
    source, target, seconds = np.ones(2**28, np.uint8), np.ones(2**28, np.uint8), []
    for _ in range(5):
        began = time.thread_time()
        target[:] = source
        seconds.append(time.thread_time() - began)
    return 2 * source.nbytes / min(seconds)


def print_floors(scene: Path) -> None:
    """Print a Markdown table."""
    warm_up(Cpu())
    with open_movie(scene / "images") as movie:
        tracker, frames, count = Weighed(movie.info.voxel_size), iter(movie), len(movie) - _SKIPPED
        for frame in islice(frames, _SKIPPED):
            tracker.step(frame.image)
        tracker.seconds.clear()
        tracker.moved.clear()
        for frame in frames:
            tracker.step(frame.image)
            tracker.moved["filter"] += frame.image.nbytes
    rate = bandwidth()
    print(f"\nOne thread moves {rate / 1e9:.1f} GB/s.\n")
    print("| Stage | ms a frame | MB a frame | Floor, ms |\n|---|---|---|---|")
    for stage, moved in tracker.moved.items():
        figures = 1e3 * tracker.seconds[stage], moved / 1e6, 1e3 * moved / rate
        print(f"| {stage} | {' | '.join(f'{figure / count:.1f}' for figure in figures)} |")
