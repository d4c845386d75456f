"""Loads that must cost neither frames nor the recording.

long   Memory and time per frame, in the last tenth of a long run and in the second.
flood  A sender at ten times the tracker's rate, with both processes' memory capped.
disk   No server, and a disk that barely holds the images; then a server whose disk is full.
       It mounts a small tmpfs, so run it under `unshare --map-root-user --mount`.
"""

import argparse
import os
import resource
import shutil
import subprocess
import tempfile
import time
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from harness import PLAN, Lab, circling, contents, equals_its_images, memory, require, wait_for

from livelineage import Run, Sender, acquire, load_plan, open_rig
from livelineage.acquisition import Spill
from livelineage.acquisition.readers import open_movie
from livelineage.acquisition.stream import Image

MB = 2**20


def cpu_s(pid: int) -> float:
    """The CPU time that a process has used."""
    fields = Path(f"/proc/{pid}/stat").read_text("ascii").rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def long(lab: Lab, frames: int = 10_000) -> None:
    """Print the figures of each tenth, and compare the last with the second."""
    server, movie, tenths = lab.serve(), circling(96, 0), []
    server.expect("Ready.")
    with Sender(lab.endpoint, name="long", interval_s=30) as sender:
        for _ in range(10):
            cpu, wall = cpu_s(server.pid), time.perf_counter()
            for image in islice(movie, frames // 10):
                sender.wait(backlog=2)
                sender.send(image)
            sender.wait()
            tenth = {
                "server MB": memory(server.pid) / MB,
                "sender MB": memory(os.getpid()) / MB,
                "CPU ms a frame": (cpu_s(server.pid) - cpu) * 1e4 / frames,
                "wall ms a frame": (time.perf_counter() - wall) * 1e4 / frames,
            }
            print(", ".join(f"{name} {value:.1f}" for name, value in tenth.items()), flush=True)
            tenths.append(tenth)
    run = Run(lab.folder / "runs/long")
    seconds = run.info.stage_seconds
    print(run.summary(), f"checkpoints took {seconds['checkpoint'] / sum(seconds.values()):.1%}")
    ratios = {name: value / tenths[1][name] for name, value in tenths[-1].items()}
    print("Last over second:", ", ".join(f"{name} {ratio:.3f}" for name, ratio in ratios.items()))
    require(max(ratios.values()) <= 1.1, "the last tenth costs over 10% more")


def flood(lab: Lab, frames: int = 1000) -> None:
    """The tracker's rate is measured on the same frames, sent no faster than it takes them."""
    server, side, options = lab.serve(), 512, dict[str, Any](interval_s=30, timeout_s=600)
    server.expect("Ready.")

    def crowded() -> Iterator[Image]:  # or no sender on these cores could be ten times as fast
        return (np.tile(image, (8, 8)) for image in circling(side // 8, 0))

    with Sender(lab.endpoint, name="paced", **options) as sender:
        sender.send(next(movie := crowded()))
        began = time.perf_counter()
        for image in islice(movie, frames - 1):
            sender.wait(backlog=2)
            sender.send(image)
    rate = 10 * frames / (time.perf_counter() - began)
    movie, room = crowded(), min(frames * side**2, 128 * MB)  # at most half the frames
    options |= {"memory_limit": room // 8, "spill": Spill(lab.folder, reserve=0)}
    with Sender(lab.endpoint, name="flooded", **options) as sender:
        sender.send(next(movie))
        sender.wait()
        before = {pid: memory(pid, "VmData") for pid in (os.getpid(), server.pid)}
        for pid, used in before.items():
            resource.prlimit(pid, resource.RLIMIT_DATA, (used + room, resource.RLIM_INFINITY))
        began, most, grown = time.perf_counter(), 0, dict.fromkeys(before, 0)
        for t in range(1, frames):
            time.sleep(max(began + t / rate - time.perf_counter(), 0))
            sender.send(next(movie), copy=False)
            most = max(most, sender.backlog)
            if t % 20 == 0:
                grown = {p: max(grown[p], memory(p, "VmData") - before[p]) for p in before}
        factor = 10 * frames / (time.perf_counter() - began) / rate
    resource.setrlimit(resource.RLIMIT_DATA, (resource.RLIM_INFINITY,) * 2)  # to compare the runs
    runs = lab.folder / "runs"
    require(contents(runs / "flooded") == contents(runs / "paced"), "the runs differ")
    waited, (own, its) = most * 2 * side**2 / MB, (each / MB for each in grown.values())
    print(
        f"{frames} frames at {factor:.1f} times the tracker's rate: up to {waited:.0f} MB waited, "
        f"and {sender.skipped} were lost. Capped at {room / MB:.0f} MB more, the sender grew by "
        f"{own:.0f} MB and the server by {its:.0f} MB"
    )


def disk(lab: Lab, frames: int = 60) -> None:
    """The spill shares the images' disk, and has to give its space back as they grow."""
    small, stack = lab.folder / "small", 12 * 80 * 80 * 2
    small.mkdir()
    size = int(1.15 * frames * stack) + 2 * MB
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", small], check=True)
    lab.callback(subprocess.call, ["umount", "--lazy", small])
    file, images = lab.folder / "plan.toml", small / "images/film"
    times = {"duration_s": 300 * (frames - 1), "timeout_s": 0.5}
    file.write_text(PLAN.format(images=images.parent, endpoint=lab.endpoint, **times), "utf-8")
    waiting = {"memory_gb": stack / 1e9, "reserve_gb": 1.5 * MB / 1e9, "folder": small}
    plan, seen, free = load_plan(file).changed(waiting=waiting), [], [size]
    with open_rig(plan) as rig:
        assert rig.camera is not None
        read = rig.camera.plane

        def watched(*arguments: Any) -> Any:
            plane = read(*arguments)
            seen.append(zlib.crc32(plane.tobytes()))
            free.append(shutil.disk_usage(small).free)
            return plane

        rig.camera.plane = watched  # type: ignore[assignment]
        report = acquire(plan, rig=rig)
        with open_movie(images, (2, 0.8, 0.8)) as movie:
            saved = [zlib.crc32(plane.tobytes()) for frame in movie for plane in frame.image]
        require(saved == seen and len(saved) == 12 * frames, "the recording is not intact")
        require(min(free[: len(free) * 3 // 4]) < 2 * MB, "the spill never came near the reserve")
        require(report.resumable, "the stacks are not owed to the server")
        print(f"No server: all {len(saved)} planes saved, {min(free) / MB:.1f} MB free at least")

        filler = small / "filler"
        filler.write_bytes(bytes(shutil.disk_usage(small).free - 300_000))
        server, run = lab.serve(out=small / "runs"), small / "runs/film"
        server.expect("Ready.")
        report = acquire(plan.changed(server_timeout_s=3), rig=rig)
        server.expect("disk is full")
        require(report.resumable, "the full disk went unnoticed")
        print(f"Full disk: {Run(run).summary().frames} frames readable; {report.problems[0]}")
        filler.unlink()
        wait_for(lambda: not acquire(plan.changed(server_timeout_s=9), rig=rig).resumable, "space")
    require(Run(run).summary().frames == frames, "frames are missing")
    require(equals_its_images(run, images), "the run differs from its images")
    print(f"With space again: all {frames} frames tracked, identical to the saved images'")


def main() -> None:
    """Run the trial named on the command line. It exits with 1 if the trial fails."""
    trials = {trial.__name__: trial for trial in (long, flood, disk)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("trial", choices=trials)
    parser.add_argument("--frames", type=int)
    parser.add_argument("--keep", type=Path, help="an empty folder for the runs and logs")
    given = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        Lab(Path(given.keep or scratch).absolute()) as lab,
    ):
        trials[given.trial](lab, *filter(None, [given.frames]))


if __name__ == "__main__":
    main()
