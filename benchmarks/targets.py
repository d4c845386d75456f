"""Measure every target of speed and scale, and print them as one table. Linux.

The parts `fish`, `bigfish`, `gpu`, `positions` and `floors` need the benchmark suite's scenes.
"""

import argparse
import json
import os
import re
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
import tifffile
from floors import print_floors
from harness import Lab, newest, wait_for
from lattice import PERIOD, STREAM, Lattice
from speed import MB, compare, measure

from livelineage import Run, Sender, Tracker
from livelineage.acquisition.readers import open_movie
from livelineage.tracker import DeviceError, select_device, warm_up

Rows = Iterator[tuple[str, str, str, bool | None]]
"""The work, its target, what was measured, and whether that meets it."""
Options = argparse.Namespace


@contextmanager
def laboratory() -> Iterator[Lab]:
    """A temporary folder, and the commands that run in it."""
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        yield lab


@cache
def _timed(scene: Path, *peer: str | Path) -> dict[str, float]:
    return compare(scene, peer, repeats=5)


def fish(options: Options) -> Rows:
    """The whole process, beside the peer."""
    figures = _timed(options.scenes / "fish", *options.peer)
    text, times = f"{figures['seconds_a_frame']:.3f} s a frame", figures.get("speed_up")
    text += f", {times:.1f} times laptrack" if times else "; no peer was given"
    yield "`fish`, whole process", "20 times laptrack", text, times >= 20 if times else None


def bigfish(options: Options) -> Rows:
    """Once running is the time that the second half of a movie adds."""
    big, small = _timed(options.scenes / "bigfish"), _timed(options.scenes / "fish", *options.peer)
    seconds, peak = big["running_seconds_a_frame"], big["peak_mb"] / 1000
    running, whole = (
        big[key] / small[key] for key in ("running_seconds_a_frame", "seconds_a_frame")
    )
    yield "`bigfish`, once running", "Under 1 s a frame", f"{seconds:.2f} s", seconds < 1
    text = f"{running:.1f} times once running, {whole:.1f} as whole processes"
    yield "`bigfish` against `fish`", "At most 10 times", text, running <= 10
    yield "`bigfish`, memory", "Under 4 GB", f"{peak:.1f} GB", peak < 4


def gpu(options: Options) -> Rows:
    """The second half of the movie, from the host's memory."""
    work = "`bigfish` on a GPU, upload included", "Under 50 ms a frame"
    try:
        device = select_device("cuda")
    except DeviceError:
        yield *work, "Not measured: no GPU", None
        return
    warm_up(device)
    with open_movie(options.scenes / "bigfish" / "images") as movie:
        tracker, times = Tracker(movie.info.voxel_size, device=device), []
        for image, upcoming in pairwise([frame.image for frame in movie]):
            tracker.step(image, upcoming=upcoming)
            times.append(time.perf_counter())
    ms = 1000 * float(np.median(np.diff(times[len(times) // 2 :])))
    yield *work, f"{ms:.0f} ms on the {device.description}", ms < 50


def _stream(
    lab: Lab,
    images: list[np.ndarray],
    count: int,
    backlog: int,
    name: str = "run",
    size: tuple[float, ...] | None = None,
) -> float:
    """Frames a second, from the first `send` until the last frame is tracked."""
    with Sender(lab.endpoint, name=name, voxel_size=size or (1,) * images[0].ndim) as sender:
        for t in range(-2, count):  # the first two open the run and survey it
            if t == 0:
                sender.wait()
                began = time.perf_counter()
            sender.wait(backlog)
            sender.send(images[(t + 2) % len(images)])
        sender.wait()
        return count / (time.perf_counter() - began)


def transport(_: Options) -> Rows:
    """A real sender and server, which is set to track only a corner of one plane."""
    image = np.random.default_rng(0).integers(100, 110, (128, 1024, 1024), np.uint16)
    with laboratory() as lab:
        (lab.folder / "corner.toml").write_text("[crop]\nz = [0, 0.5]\ny = [0, 8]\nx = [0, 8]")
        lab.serve("--config", "corner.toml").expect("Ready.")
        rate = _stream(lab, [image], 20, 2) * image.nbytes / MB
    yield "Transport, loopback", "840 MB/s", f"{rate:.0f} MB/s", rate >= 840


def stream(_: Options) -> Rows:
    """Through `serve`, with the run and its previews stored; the median of five runs."""
    images = [np.pad(STREAM.image(t)[0], (0, 2), "edge").astype(np.uint16) for t in range(PERIOD)]
    with laboratory() as lab:
        lab.serve().expect("Ready.")
        rates = [_stream(lab, images, 1000, 8, name) for name in "abcde"]
        errors = sum(STREAM.errors(Run(run).nuclei(), 1002) for run in lab.folder.glob("runs/*"))
    rate = statistics.median(rates)
    text = f"{rate:.0f} frames a second ({min(rates):.0f} to {max(rates):.0f}), {errors} errors"
    yield "512 × 512 stream of 100 nuclei", "100 frames a second", text, rate >= 100 and not errors


def positions(options: Options) -> Rows:
    """Each is sent the movie as fast as it is tracked."""
    with open_movie(options.scenes / "fish" / "images") as movie:
        images, size = [frame.image for frame in movie], movie.info.voxel_size
    with laboratory() as lab, ThreadPoolExecutor(4) as senders:
        lab.serve().expect("Ready.")
        send = partial(_stream, lab, images, len(images) - 2, 2, size=size)
        alone, rates = send("alone"), list(senders.map(send, "abcd"))
    text = f"{min(rates):.1f} to {max(rates):.1f} frames a second each; one alone has {alone:.1f}"
    yield "Four `fish` positions at one server", "Fair shares", text, min(rates) > 0.8 * max(rates)


def _in_proportion(name: str, what: str) -> Rows:
    """Of three runs at each size, the one with the median time."""
    script = Path(__file__).with_name("lattice.py")
    runs = [json.loads(measure(sys.executable, script, name, size).output) for size in "181818"]
    small, large = (sorted(runs[i::2], key=lambda run: run["seconds"])[1] for i in (0, 1))
    slower, larger = (large[key] / small[key] for key in ("seconds", "peak"))
    text = (
        f"{large['errors']} errors in 3 frames of {large['nuclei']:,} nuclei; "
        f"{large['seconds']:.1f} s a frame and {large['peak'] / 1e9:.1f} GB, "
        f"{slower:.1f} and {larger:.1f} times those of an eighth"
    )
    met = not large["errors"] and max(slower, larger) <= 10
    yield f"A frame of {large[what]:,} {what}", "Right, and in proportion", text, met


def huge(_: Options) -> Rows:
    """Over 2³¹ voxels."""
    return _in_proportion("huge", "voxels")


def crowd(_: Options) -> Rows:
    """Over 200,000 nuclei."""
    return _in_proportion("crowd", "nuclei")


def _ready_s() -> float:
    with laboratory() as lab:
        began = time.perf_counter()
        lab.start("serve", "--out", "runs", "--listen", lab.endpoint, "--device", "cpu").expect(
            "Ready."
        )
        return time.perf_counter() - began


def start(_: Options) -> Rows:
    """Medians of five."""
    command = sys.executable, "-m", "livelineage", "--help"
    seconds = statistics.median(measure(*command).seconds for _ in range(5))
    yield "`--help`", "Under 0.3 s", f"{seconds:.2f} s", seconds < 0.3
    seconds = statistics.median(_ready_s() for _ in range(5))
    yield "A server ready, kernels cached", "Under 3 s", f"{seconds:.1f} s", seconds < 3


def first(_: Options) -> Rows:
    """With an empty cache of kernels."""
    with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
        yield "A server ready, the first time", "", f"{_ready_s():.0f} s", None


def cluster(_: Options) -> Rows:
    """A worker's process is killed once a position is well under way."""
    from distributed import Client, LocalCluster

    lattice, frames = Lattice((2, 1, 1), 4, (8, 16, 16), (2, 8, 8)), 60
    images = np.array([lattice.image(t) for t in range(frames + 8)])
    places = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        laboratory() as lab,
        LocalCluster(n_workers=2, threads_per_worker=1, **places) as workers,
        Client(workers) as client,
    ):
        with tifffile.TiffWriter(lab.folder / "plate.ome.tif") as tif:
            for position in range(8):
                tif.write(images[position : position + frames], metadata={"axes": "TZYX"})
        track = "track", "plate.ome.tif", "--voxel-size", *lattice.voxel_size, "--device", "cpu"
        victim = next(iter(client.run(os.getpid).values()))
        spread = lab.start(*track, "--out", "spread", "--cluster", workers.scheduler_address)
        runs = [lab.folder / "spread" / f"position-{position}" for position in range(8)]
        wait_for(lambda: spread.poll() is not None or max(map(newest, runs)) > 20, "tracking")
        os.kill(victim, signal.SIGKILL)
        spread.succeed()
        same = 0
        for position, run in enumerate(runs):
            lab.start(*track, "--out", position, "--position", position).succeed()
            same += (
                Run(run).nuclei().tobytes() == Run(lab.folder / f"{position}").nuclei().tobytes()
            )
    work = "Eight positions on Dask, one worker killed"
    yield work, "The local result", f"{same} of 8 identical", same == 8


def floors(options: Options) -> Rows:
    """Prints a table of its own."""
    print_floors(options.scenes / "fish")
    return iter(())


PARTS: dict[str, Callable[[Options], Rows]] = {
    part.__name__: part
    for part in (
        fish,
        bigfish,
        gpu,
        transport,
        stream,
        positions,
        huge,
        crowd,
        start,
        first,
        cluster,
        floors,
    )
}


def main() -> None:
    """Run the parts, and print their table last."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        choices=PARTS,
        default=list(PARTS),
        metavar="PART",
        help=", ".join(PARTS),
    )
    parser.add_argument("--scenes", type=Path, help="the folder that holds fish/ and bigfish/")
    parser.add_argument("--peers", type=Path, help="the suite's peers.py; without it, no peer runs")
    parser.add_argument("--peer-python", default=sys.executable, help="a Python with laptrack")
    options = parser.parse_args()
    if not options.scenes and {"fish", "bigfish", "gpu", "positions", "floors"} & set(options.only):
        parser.error("fish, bigfish, gpu, positions and floors need --scenes")
    options.peer = (options.peer_python, options.peers) if options.peers else ()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    measure(
        sys.executable, "-c", "import livelineage.tracker as t; t.warm_up(t.select_device('cpu'))"
    )

    lines, verdicts = [], {True: "yes", False: "**no**", None: ""}
    for name in options.only:
        for *cells, met in PARTS[name](options):
            lines.append(f"| {' | '.join(cells)} | {verdicts[met]} |")
            print(lines[-1], file=sys.stderr)
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text("utf-8"))
    print(f"\n{len(os.sched_getaffinity(0))} cores of {[*model, 'an unnamed processor'][0]}\n")
    print("| Work | Target | Measured | Met |", "|---|---|---|---|", *lines, sep="\n")


if __name__ == "__main__":
    main()
