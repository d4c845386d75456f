"""Sends an acquisition's planes to the server, each position as a run of its own."""

import logging
import re
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from livelineage.acquisition import protocol
from livelineage.acquisition.connection import SenderError
from livelineage.acquisition.microscope.allocator import Allocator
from livelineage.acquisition.microscope.clock import Clock
from livelineage.acquisition.microscope.errors import MicroscopeError
from livelineage.acquisition.microscope.journal import Journal
from livelineage.acquisition.microscope.layout import Layout
from livelineage.acquisition.microscope.options import FeedOptions
from livelineage.acquisition.microscope.planes import Plane
from livelineage.acquisition.microscope.position import PositionFeed
from livelineage.acquisition.microscope.saved import SavedImages
from livelineage.acquisition.stream import Image

_SHORT_BACKLOG = 3
_log = logging.getLogger(__name__)


class Feed:
    """All positions of an acquisition. Once it is made, nothing blocks or raises but `close`."""

    def __init__(
        self, layouts: Mapping[str, Layout], options: FeedOptions, clock: Clock, journal: Journal
    ) -> None:
        if len(layouts) > protocol.MAX_OPEN_RUNS:
            raise MicroscopeError(f"{len(layouts)} positions are over {protocol.MAX_OPEN_RUNS}")
        labels = [re.sub(r"[^\w+-]", "_", label) for label in layouts]
        if len({label.lower() for label in labels}) < len(labels):
            labels = [str(index) for index in range(len(labels))]
        _check_calibration(options)
        self._view, self._lock = options.view, threading.Lock()
        self.clock, self.journal = clock, journal
        self.images = SavedImages(journal, options.view)
        self.positions: dict[str, PositionFeed] = {}
        self._allocator = Allocator()
        spill = replace(options.spill, quota=options.spill.quota // len(layouts))
        share = replace(options, memory_limit=options.memory_limit // len(layouts), spill=spill)
        try:
            for index, (position, layout) in enumerate(layouts.items()):
                name = options.name + (f"-{labels[index]}" if len(layouts) > 1 else "")
                planes = partial(self.images.planes, position)
                self.positions[position] = PositionFeed(
                    name, index, layout, share, clock, self._allocator, journal, planes
                )
        except Exception:
            self.abandon()
            raise

    def add(self, image: Image, plane: Plane) -> None:
        """Take a plane. Those of other views and of unplanned positions are ignored."""
        if plane.position in self.positions and plane.shows(self._view):
            with self._lock:
                self.positions[plane.position].add(image, plane)

    def saved(self, dataset: object) -> None:
        """Note that a plane is in an NDTiff data set, from which stacks can be sent later."""
        if not getattr(dataset, "path", None):  # an acquisition without a directory saves nothing
            return
        first = not self.images.folders
        self.images.add(dataset)
        if first:
            for position in self.positions.values():
                position.sender.reload_with(position.reload)

    def flush(self) -> None:
        """Send the stacks that are open."""
        with self._lock:
            for position in self.positions.values():
                position.flush()

    def close(self, interrupted: str | None = None, *, hurry: bool = False) -> list[str]:
        """Wait for the server to finish the runs. Returns, and logs, what was not tracked.

        In a `hurry`, a run that would take long is left open.
        """

        def finish(position: PositionFeed) -> str | None:
            sender = position.sender
            slow = sender.backlog > _SHORT_BACKLOG or not (sender.answering or sender.finished)
            if hurry and slow:
                sender.detach()
                return f"{position.name} has {sender.backlog} stack(s) left to track"
            try:
                sender.close(interrupted)
            except SenderError as error:
                return f"{position.name} was not tracked in full: {error}"
            return None if position.sent else f"{position.name} got no stack to track"

        self.flush()
        self._allocator.close()
        with ThreadPoolExecutor(len(self.positions)) as pool:
            problems = list(filter(None, pool.map(finish, self.positions.values())))
        for problem in problems:
            _log.error("%s", problem)
        return problems

    def abandon(self) -> None:
        """Give up before the first plane, and leave the runs' names free."""
        for position in self.positions.values():
            position.sender.abandon()


def _check_calibration(options: FeedOptions) -> None:
    calibration, pixel = options.calibration, options.pixel_size_um or 0
    if calibration and abs(pixel / calibration.pixel_size_um - 1) > 0.01:
        raise MicroscopeError(
            f"the calibration is for pixels of {calibration.pixel_size_um:g} um, but they are now "
            f"{pixel:g} um; run `livelineage calibrate` again"
        )
