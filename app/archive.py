"""Feeds a movie that is on disk to a recorder."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Protocol

from livelineage.acquisition.readers import Watch
from livelineage.acquisition.stream import Frame, checksum, explain
from livelineage.errors import RunError
from livelineage.recorder import Recorder
from livelineage.tracker.results import FrameResult


class Frames(Protocol):
    """What is needed of a `Movie`."""

    notes: list[str]
    watch: Watch | None

    def __len__(self) -> int: ...
    def __getitem__(self, t: int) -> Frame: ...
    def __iter__(self) -> Iterator[Frame]: ...


def key_of(movie: Frames) -> str:
    """What a recorder knows the movie by, so that its run can be resumed."""
    return f"{checksum(movie[0])}"


def record(
    movie: Frames,
    recorder: Recorder,
    stop_requested: Callable[[], bool],
    on_frame: Callable[[FrameResult], None] | None = None,
) -> bool:
    """Track the frames that the run lacks, close it, and say whether it is finished."""
    frames = iter(movie)
    if recorder.resumed and not _catch_up(frames, recorder, stop_requested):
        return False
    try:
        upcoming = None
        while (frame := upcoming or next(frames, None)) is not None and not stop_requested():
            try:
                with recorder.stage("read"):  # but a frame never waits for the next to be written
                    upcoming = next(frames, None) if recorder.tracked + 1 < len(movie) else None
            except Exception:
                recorder.add(frame)  # the frame before a damaged one is kept too
                raise
            result = recorder.add(frame, upcoming)
            recorder.save_if_due()
            if on_frame:
                on_frame(result)
    except Exception as error:
        recorder.close("failed", explain(error))
        raise
    if recorder.tracked < len(movie) or (movie.watch and stop_requested()):
        recorder.close("interrupted", "stopped by a signal")
        return False
    recorder.close("finished")
    return True


def _catch_up(
    frames: Iterator[Frame], recorder: Recorder, stop_requested: Callable[[], bool]
) -> bool:
    """Read past the frames that were tracked before, making sure that they are the same."""
    try:
        total = 0
        for frame in islice(frames, recorder.tracked):
            if stop_requested():
                break
            total = checksum(frame, total)
        if stop_requested():
            recorder.leave()
            return False
        if total != recorder.progress.checksum:
            raise RunError(
                f"{recorder.folder} already exists, and cannot be resumed since the input's "
                f"first {recorder.tracked} frame(s) have changed; choose another name"
            )
    except BaseException:
        recorder.leave()
        raise
    return True
