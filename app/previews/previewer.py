"""Makes the previews of a run while it is tracked, on a thread of its own."""

import logging
import math
import shutil
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from livelineage.acquisition.stream import Frame, Offset, explain
from livelineage.acquisition.updates import places
from livelineage.curation.doubts import doubts
from livelineage.previews.album import PROJECTIONS, AlbumWriter
from livelineage.previews.volume import Volume, fingerprint
from livelineage.store import FrameRecord, Run
from livelineage.store.grid import Floats, Grid, radii
from livelineage.tracker.results import FinalFrame, FrameResult

EXTRAS_SHARE = 0.02
"""The most of one core that goes to all but the projection along z."""
_BURST_S = 5.0  # so a share of this may be spent at once
_HELD_SAMPLES = 2**24  # of each frame, until it is final and its doubts are known
_HELD_FRAMES = 12
_FRESH_BYTES_A_SECOND = 1e9  # memory that held frames take up for the first time counts as work
_STACK_SAMPLES = 2**23
_STACK_EVERY_S = 20.0
_PROJECTION_SIDE = 1024
_FAST_RATE = 50  # live frames in a second, at which large pictures fill the file in minutes
_FAST_SIDE = 256
_CROP_SIDE, _CROP_PLANES, _CROP_RADII = 40, 7, 4.0
_MOST_CROPS, _CROP_BELOW = 24, 0.98
_MOST_WAITING = 6
_RESERVE_BYTES = 2**30  # of the disk, which the recording may need
_log = logging.getLogger(__name__)


class Previewer:
    """Never raises, and never makes the tracker wait for its thread: it leaves a frame out."""

    def __init__(self, folder: Path, *, served: bool) -> None:
        self._folder, self._served = folder, served
        self._thread = ThreadPoolExecutor(1, "livelineage-previews")
        self._waiting: list[Future[None]] = []
        self._grid: Grid | None = None
        self._album: AlbumWriter | None = None
        self._held: dict[int, tuple[Volume, Offset]] = {}
        self._most_held = 0  # bytes
        self._before: FrameRecord | None = None
        self._next_stack = 0.0
        self._arrivals = deque([-math.inf], _FAST_RATE)
        self._due = -math.inf  # when the extras will have earned their time back
        self._warned = False

    def add(self, frame: Frame, result: FrameResult) -> None:
        """Take a frame that has been stored in the run."""
        self._waiting = [each for each in self._waiting if not each.done()]
        if len(self._waiting) < _MOST_WAITING:
            self._safely(partial(self._take, frame, result))

    def finish(self, final: Sequence[FinalFrame]) -> None:
        """Take the frames that became final at the end of the run."""
        if final:
            self._thread.submit(self._safely, partial(self._settle, final[-1].t, final))

    def close(self) -> None:
        """Wait for what was taken, and close the file."""
        self._thread.shutdown()
        self._held.clear()
        if self._album:
            self._album.close()

    def _safely(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            if not self._warned:
                _log.warning("Previews of %s are left out: %s", self._folder, explain(error))
            self._warned = True

    def _take(self, frame: Frame, result: FrameResult) -> None:
        grid = self._grid = self._grid or Grid(Run(self._folder).info)
        volume = Volume.of(frame.image).thinned(grid.spacing, _HELD_SAMPLES)
        fast = self._served and time.monotonic() < self._arrivals[0] + 1
        self._arrivals.append(time.monotonic())
        mark, widest = fingerprint(frame.image), _FAST_SIDE if fast else _PROJECTION_SIDE
        work = partial(self._show, volume, frame.offset_um, mark, result, grid, widest)
        if fast and not self._waiting:
            work()  # it takes less than passing the interpreter between two threads would
        else:
            self._waiting.append(self._thread.submit(self._safely, work))

    def _show(
        self,
        volume: Volume,
        offset: Offset,
        mark: int,
        result: FrameResult,
        grid: Grid,
        widest: int,
    ) -> None:
        if shutil.disk_usage(self._folder).free < _RESERVE_BYTES:
            raise OSError("less than 1 GiB of the disk is free")
        album = self._album = self._album or AlbumWriter(self._folder)
        t, now = result.t, time.monotonic()
        flat = volume.projected(0).thinned(grid.spacing, _HELD_SAMPLES, _PROJECTION_SIDE)
        shown = flat.thinned(grid.spacing, _HELD_SAMPLES, widest)
        album.put(t, "z", [shown], fingerprint=mark, clipped=_clipped(flat))
        self._due = max(self._due, now - _BURST_S)
        if self._served or self._due <= now:  # a page may be following
            album.put_provisional(result)

        began = time.thread_time()
        if self._due <= now:
            volume = replace(volume, data=np.ascontiguousarray(volume.data))  # frees a large frame
            self._held[t] = volume, offset
            for axis in (1, 2) if grid.shape[0] > 1 else ():
                side = volume.projected(axis).thinned(grid.spacing, _HELD_SAMPLES, _PROJECTION_SIDE)
                album.put(t, PROJECTIONS[axis], [side])
            if grid.shape[0] > 1 and now >= self._next_stack:
                self._next_stack = now + _STACK_EVERY_S
                album.put(t, "stack", [volume.thinned(grid.spacing, _STACK_SAMPLES)])
        self._settle(t, result.final)
        fresh = max(sum(each.data.nbytes for each, _ in self._held.values()) - self._most_held, 0)
        self._most_held += fresh
        spent = time.thread_time() - began + fresh / _FRESH_BYTES_A_SECOND
        self._due += spent * bool(self._held) / EXTRAS_SHARE

    def _settle(self, newest: int, final: Sequence[FinalFrame]) -> None:
        if self._album is None or self._grid is None:
            return
        for each in final:
            now = None
            if each.t in self._held:
                now = FrameRecord(0, each.t, None, self._held[each.t][1], {}, each.nuclei)
                self._crop(self._album, self._grid, now)
            self._before = now
        last = final[-1].t if final else -1
        self._album.commit(newest, last)
        first = max(last, newest - _HELD_FRAMES)
        self._held = {t: held for t, held in self._held.items() if t >= first}

    def _crop(self, album: AlbumWriter, grid: Grid, now: FrameRecord) -> None:
        before = self._before if self._before and self._before.t == now.t - 1 else None
        most = min(2 + len(now.nuclei) // 40, _MOST_CROPS)
        worst = doubts(before, now, grid, most)[:most]
        ids = worst["id"][worst["confidence"] < _CROP_BELOW]
        if not len(ids):
            return
        rows = [each.nuclei[np.isin(each.nuclei["id"], ids)] for each in (now, before) if each]
        nuclei = np.concatenate(rows)
        reach = (
            radii(nuclei).mean(axis=0) / grid.spacing * (_CROP_RADII / 2, _CROP_RADII, _CROP_RADII)
        )
        times = [t for t in range(now.t - 1, now.t + 2) if t in self._held]
        crops = [
            _around(self._held[t][0], centre, reach)
            for t in times
            for centre in grid.voxels(places(nuclei), self._held[t][1])
        ]
        album.put(now.t, "crops", crops, times=np.repeat(times, len(nuclei)).tolist())


def _around(volume: Volume, centre: Floats, reach: Floats) -> Volume:
    """A crop whose shape does not depend on its centre: at a face it slides inwards."""
    shape, wanted = np.array(volume.data.shape), np.maximum(2 * reach / volume.step, 1)
    strides = np.rint(wanted / (_CROP_PLANES, _CROP_SIDE, _CROP_SIDE)).clip(1).astype(int)
    span = np.minimum(np.ceil(wanted / strides).astype(int) * strides + 1, shape)
    first = np.rint((centre - volume.origin) / volume.step - (span - 1) / 2)
    first = first.clip(0, shape - span).astype(int)
    data = volume.data[tuple(map(slice, first, first + span, strides))]
    return Volume(data, volume.origin + first * volume.step, volume.step * strides)


def _clipped(projection: Volume) -> int:
    """The pixels at the brightest level, which are many only if the camera saturates."""
    return int(np.count_nonzero(projection.data == projection.data.max()))
