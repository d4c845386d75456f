"""One task for each position. Dask gives a dead worker's task to another, which resumes its run."""

import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

from distributed import Client, Event, get_client

from livelineage import tracker
from livelineage.acquisition.stream import explain
from livelineage.archive import key_of, record
from livelineage.cluster.connection import Archive
from livelineage.config import Config
from livelineage.errors import FinishedError, RunError
from livelineage.recorder import Recorder

INTERRUPTED = "stopped by a signal"
_POLL_S = 0.1


def run_folder(out: Path, position: int) -> Path:
    """Where a position's run lies."""
    return out / f"position-{position}"


def track_positions(
    client: Client,
    archive: Archive,
    count: int,
    out: Path,
    config: Config,
    device: str,
    stop_requested: Callable[[], bool],
) -> Iterator[tuple[int, str | None]]:
    """Yield each position as it ends, with the reason if it is not finished."""
    _check_folder(out, count)
    stop = Event(f"livelineage-{uuid4()}", client)
    # A worker that lacks this file has a folder of its own by that name, where a run would be lost.
    with tempfile.NamedTemporaryFile(prefix=".cluster-", dir=out.absolute()) as sign:
        shared = Path(sign.name), config, device, stop.name
        tasks = {
            position: client.submit(
                _track, replace(archive, position=position), *shared, pure=False
            )
            for position in range(count)
        }
        while tasks:
            time.sleep(_POLL_S)
            if stop_requested():
                stop.set()
                if not client.nthreads():  # no worker is there to hear it
                    client.cancel(list(tasks.values()))
            for position in [position for position, task in tasks.items() if task.done()]:
                try:
                    fault = None if tasks.pop(position).result() else INTERRUPTED
                except CancelledError:
                    fault = INTERRUPTED if stop_requested() else "the scheduler is gone"
                except Exception as error:  # one position's fault must not end the others
                    fault = explain(error)
                yield position, fault


def _check_folder(out: Path, count: int) -> None:
    runs = {run_folder(out, position) for position in range(count)}
    try:
        out.mkdir(parents=True, exist_ok=True)
        others = [each for each in out.iterdir() if each not in runs and each.name[0] != "."]
    except OSError as error:
        raise RunError(f"cannot write to {out}: {error.strerror}") from None
    if others:
        raise RunError(f"{out} already holds {others[0].name}; choose a new folder")


def _track(archive: Archive, sign: Path, config: Config, device: str, stop: str) -> bool:
    stop_requested = Event(stop, get_client()).is_set
    if stop_requested():
        return False
    if not sign.exists():
        raise RunError(f"a worker does not see {sign.parent}; --out must be on a shared drive")
    with archive.open() as movie:
        folder, chosen = (
            run_folder(sign.parent, archive.position or 0),
            tracker.select_device(device),
        )
        try:
            recorder = Recorder(folder, movie.info, config, chosen, key=key_of(movie))
        except FinishedError as error:  # by an earlier command, or a worker that died just after
            if error.frames != len(movie):
                raise RunError(str(error)) from None
            return True
        return record(movie, recorder, stop_requested)
