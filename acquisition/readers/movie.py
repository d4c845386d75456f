"""A movie on disk, whatever its format."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Self

import numpy as np

from livelineage.acquisition.readers.errors import InputError, reading
from livelineage.acquisition.readers.source import GrowingSource, Source
from livelineage.acquisition.readers.watch import Watch
from livelineage.acquisition.stream import Frame, StreamInfo, check_frame_size, explain

_EARLY, _EARLY_BYTES = 4, 2**28  # as many frames as are in use at once later on


class Movie:
    """The frames of one position, from `open_movie`. Any thread may read it.

    Attributes
    ----------
    info
        Voxel size, interval, channels and origin.
    shape
        Of one frame: (z, y, x) or (y, x).
    notes
        What was assumed or left out, for the user to see.
    watch
        If it is not None, iterating waits for more frames, and the length grows.
    positions
        How many the input holds.
    """

    positions = 1

    def __init__(
        self,
        source: Source,
        notes: list[str],
        origin: Mapping[str, object],
        voxel_size: Sequence[float] | None,
        interval_s: float | None,
        watch: Watch | None = None,
    ) -> None:
        self.shape, self.notes, self.watch = source.shape, notes, watch
        self._source, self._lock = source, threading.Lock()
        self._early: dict[int, Future[Frame]] = {}
        if source.dtype.kind not in "buif":
            raise InputError(f"pixels of type {source.dtype} cannot be tracked")
        try:
            self._bytes = check_frame_size((1 + len(source.others), *self.shape), source.dtype)
        except ValueError as error:
            raise InputError(f"{error}, or pass --axes if its planes are time points") from None
        self._times_s = source.times_s if interval_s is None else None
        if self._times_s and not (np.diff(self._times_s) > 0).all():
            notes.append("The frames' own times do not increase, and are ignored.")
            self._times_s = None
        self.info = self._describe(origin, voxel_size, interval_s)

    @property
    def timed(self) -> bool:
        """Whether the frames' times in seconds are known."""
        return bool(self._times_s or self.info.interval_s)

    def __getitem__(self, t: int) -> Frame:
        """Frame `t`, counted from 0. Raises InputError if it cannot be read."""
        early = self._early.get(t)
        return early.result() if early else self._read(t)

    def read_early(self) -> None:
        """Begin to read the first frames on another thread. They are kept until iterated over."""
        count = min(max(_EARLY_BYTES // self._bytes, 1), _EARLY, len(self))
        reader = ThreadPoolExecutor(1)
        self._early = {t: reader.submit(self._read, t) for t in range(count)}
        reader.shutdown(wait=False)

    def _read(self, t: int) -> Frame:
        if not 0 <= t < len(self):
            raise InputError(f"{self._source.path} has {len(self)} frame(s), so no frame {t}")
        with self._lock, reading(f"frame {t} ({self._source.file_of(t)})", self._source.kind):
            frame = self._source.read(t)
        if not self._times_s:
            return frame
        if t >= len(self._times_s):
            raise InputError(f"frame {t} does not say when it was taken; pass --interval")
        return replace(frame, time_s=round(self._times_s[t] - self._times_s[0], 6))

    def close(self) -> None:
        """Release its files."""
        self._source.close()

    def __len__(self) -> int:
        return self._source.count

    def __iter__(self) -> Iterator[Frame]:
        return self.frames(0)

    def frames(self, t: int) -> Iterator[Frame]:
        """The frames from `t` on."""
        with ThreadPoolExecutor(1) as reader:
            ahead: Future[Frame] | None = None
            while self._has(t):
                frame, t = ahead.result() if ahead else self[t], t + 1
                self._early.pop(t - 1, None)
                # The next frame is read while the caller works on this one.
                ahead = reader.submit(self.__getitem__, t) if t < len(self) else None
                yield frame

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _has(self, t: int) -> bool:
        source = self._source
        if self.watch is not None and isinstance(source, GrowingSource):
            with reading(str(source.path), source.kind):
                while t >= len(self) and self.watch.extend(source):
                    pass
        return t < len(self)

    def _describe(
        self,
        origin: Mapping[str, object],
        voxel_size: Sequence[float] | None,
        interval_s: float | None,
    ) -> StreamInfo:
        source, scale = self._source, self._source.scale
        size = (voxel_size or (scale.z, scale.y, scale.x))[-len(self.shape) :]
        calibrated = True
        if len(self.shape) == 3 and None in size:
            if scale.anisotropy is None:
                known = f"Z {scale.y:g} {scale.x:g}" if scale.y and scale.x else "Z Y X"
                otherwise = ", or --axes TYX if it is a 2D movie" if len(self) == 1 else ""
                raise InputError(
                    f"the file does not state the voxel size of its {self.shape} volume; "
                    f"pass --voxel-size {known} in micrometres{otherwise}"
                )
            calibrated = scale.x is not None
            size = (scale.anisotropy * (scale.x or 1), scale.y or 1, scale.x or 1)
        if interval_s is None:
            interval_s = scale.interval_s
        try:
            return StreamInfo.model_validate(
                {
                    "voxel_size": None if None in size else size,
                    "calibrated": calibrated,
                    "interval_s": interval_s,
                    "position": source.position,
                    "channels": list(source.others),
                    **origin,
                }
            )
        except ValueError as error:
            raise InputError(
                f"{explain(error)}; pass --voxel-size in micrometres and --interval in seconds"
            ) from None
