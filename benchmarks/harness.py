"""Real processes and small movies, for the trials in `recovery.py` and `endurance.py`. Linux."""

import re
import socket
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from livelineage import Run, RunError, Tracker
from livelineage.acquisition.notes import GAP
from livelineage.acquisition.readers.ndtiff import Index, find_indices, plane_type, read_plane
from livelineage.acquisition.updates import places
from livelineage.store import FrameRecord
from livelineage.tracker import FinalFrame

PATIENCE_S = 900.0
PLAN = """
name = "film"
images = "{images}"
server = "{endpoint}"
interval_s = 300
duration_s = {duration_s}
server_timeout_s = {timeout_s}
stack = {{ planes = 12, step_um = 2 }}
channels = [{{ name = "DAPI", exposure_ms = 1 }}]
simulation = {{ nuclei = 5, cycle_s = 1e8, pixels = 80, pixel_size_um = 0.8 }}
"""


class Lab(ExitStack):
    """A folder, and the commands that run in it. Leaving the block kills them."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder, self._started = folder, 0
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.endpoint = f"tcp://127.0.0.1:{free.getsockname()[1]}"

    def start(self, *arguments: object, within: Sequence[str] = ()) -> "Command":
        """Run `livelineage` in the background, perhaps `within` another command."""
        self._started += 1
        line = [*within, sys.executable, "-m", "livelineage", *map(str, arguments)]
        command = Command(line, self.folder / f"{self._started}-{arguments[0]}.log")
        self.callback(command.end)
        return command

    def serve(self, *more: object, out: object = "runs", within: Sequence[str] = ()) -> "Command":
        """Start a server at `endpoint`."""
        options = "--out", out, "--listen", self.endpoint, "--device", "cpu", "--no-page"
        return self.start("serve", *options, *more, within=within)


class Command(subprocess.Popen[bytes]):
    """A process that prints to a file, and runs in that file's folder."""

    def __init__(self, line: list[str], log: Path) -> None:
        self.log = log
        with log.open("wb") as sink:
            super().__init__(line, cwd=log.parent, stdout=sink, stderr=sink)

    @property
    def output(self) -> str:
        """All that it has printed."""
        return self.log.read_text("utf-8")

    def expect(self, text: str) -> None:
        """Wait until it prints a text."""
        wait_for(lambda: self.poll() is not None or text in self.output, text)
        require(text in self.output, self.output)

    def succeed(self) -> None:
        """Wait until it exits with status 0."""
        require(self.wait(PATIENCE_S) == 0 and "Traceback" not in self.output, self.output)

    def end(self) -> None:
        """As `kill -9` does."""
        self.kill()
        self.wait()


def require(holds: object, otherwise: str) -> None:
    """End the trial as failed, unless something holds."""
    if not holds:
        raise SystemExit(f"FAILED: {otherwise}")


def wait_for(reached: Callable[[], object], what: str) -> None:
    """Poll until something is true."""
    deadline = time.monotonic() + PATIENCE_S
    while not reached():
        require(time.monotonic() < deadline, f"gave up waiting for {what}")
        time.sleep(0.05)


def newest(folder: Path) -> int:
    """The newest frame of a growing run, or else -1."""
    with suppress(RunError):
        if frame := Run(folder).latest():
            return frame.t
    return -1


def contents(folder: Path) -> list[object]:
    """Everything of a run that must not depend on what befell it."""
    run = Run(folder)
    frames = [(f.t, f.time_s, f.offset_um, f.estimates, f.nuclei.tobytes()) for f in run.frames()]
    return [run.info.state, run.info.skipped, run.info.shape, run.latest(), *frames]


def equals_its_images(folder: Path, images: Path) -> bool:
    """Whether a run of `PLAN` is what the saved images give, tracked in one go.

    A kill may fall between saving a stack and sending it. So each gap may leave one stack
    untracked, or one tracked but saved in part. Frames that were not yet final when such a stack
    came cannot be the same to the bit: they need only have their nuclei in the same places.
    """
    run, tracker = Run(folder), Tracker((2, 0.8, 0.8), device="cpu")
    stacks: defaultdict[int, list[NDArray[np.uint16]]] = defaultdict(list)
    for entry in (entry for index in find_indices(images) for entry in Index(index).news()):
        read_plane(entry, plane := np.empty(*plane_type(entry)))
        stacks[entry.time].append(plane)
    frames, gaps = list(run.frames()), sum(GAP in each.detail for each in run.incidents())
    whole: list[FrameRecord] = []
    final: list[FinalFrame] = []
    exact = len(frames)
    for told in frames:
        if len(planes := stacks[round((told.time_s or 0) / 300)]) < 12:
            exact = min(exact, len(final))
        else:
            whole.append(told)
            final += tracker.step(np.array(planes), told.time_s, told.offset_um).final
    pairs = [(a.nuclei, b.nuclei) for a, b in zip([*final, *tracker.finish()], whole, strict=True)]
    return (
        max(len(stacks), len(frames)) - len(whole) <= gaps
        and all(a.tobytes() == b.tobytes() for a, b in pairs[:exact])
        and all(len(a) == len(b) for a, b in pairs)
        and all(
            cdist(places(a), places(b)).min(axis=1, initial=9).max(initial=0) < 1 for a, b in pairs
        )
    )


def circling(side: int, seed: int) -> Iterator[NDArray[np.uint16]]:
    """An endless 2D movie of 16 nuclei that go round in small circles."""
    rng, period = np.random.default_rng(seed), 50
    homes = (np.indices((4, 4)).reshape(2, -1).T + 0.5) * side / 4
    phases, (y, x) = rng.uniform(0, 2 * np.pi, 16), np.ogrid[:side, :side]
    lights = []
    for angle in 2 * np.pi * np.arange(period) / period:
        places = homes + side / 40 * np.c_[np.sin(phases + angle), np.cos(phases + angle)]
        squares = [((y - row) ** 2 + (x - col) ** 2) / (side / 20) ** 2 for row, col in places]
        lights.append(np.uint16(100 + 500 * np.exp(-(np.min(squares, axis=0) ** 1.5))))
    noise = rng.integers(0, 30, (2 * side, side), np.uint16)
    while True:
        for light in lights:
            yield light + noise[(top := rng.integers(side)) : top + side]


def memory(pid: int, field: str = "VmRSS") -> int:
    """A figure of a process's status, in bytes."""
    status = Path(f"/proc/{pid}/status").read_text("ascii")
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", status)[0])
