"""Time `livelineage track` beside the laptrack peer on one scene of the benchmark suite.

livelineage is timed as a whole process, with its kernels cached by a short run beforehand. The
peer's figure is the one that it reports itself, which leaves out its start-up and its tuning.
The last line printed is JSON. Needs Linux or macOS, and the suite's requirements for the peer.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from livelineage import Run

MB = 10**6


@dataclass(frozen=True)
class Measured:
    """One finished process."""

    seconds: float
    peak_mb: float
    output: str
    cpu_seconds: float


def measure(*command: str | Path) -> Measured:
    """Run a command, and exit with its output if it fails."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{out.read()}{errors.read()}")
        cpu = usage.ru_utime + usage.ru_stime
        unit = 1 if sys.platform == "darwin" else 1024
        return Measured(seconds, usage.ru_maxrss * unit / MB, out.read(), cpu)


def link_scene(scene: Path, folder: Path, frames: int | None) -> Path:
    """A scene's first frames in a folder of our own, since the peer writes beside its input."""
    (folder / "images").mkdir(parents=True)
    for file in sorted((scene / "images").glob("*.tif"))[:frames]:
        (folder / "images" / file.name).symlink_to(file.resolve())
    (folder / "truth.csv").symlink_to((scene / "truth.csv").resolve())
    return folder


def track(scene: Path, out: Path, device: str) -> Measured:
    """Track a scene with default settings."""
    command = (sys.executable, "-m", "livelineage", "track")
    return measure(*command, scene / "images", "--out", out, "--device", device)


def report(run: Run, ours: Measured) -> dict[str, float]:
    """Print each stage's time and the peak memory."""
    info, frames = run.info, run.summary().frames
    print(f"{frames} frames of {info.shape} on {info.device_description}")
    rest = ours.seconds - sum(info.stage_seconds.values())
    stages = info.stage_seconds | {"start-up and other": rest, "whole process": ours.seconds}
    print(f"{'stage':<20}{'seconds':>10}{'ms a frame':>12}")
    for stage, seconds in stages.items():
        print(f"{stage:<20}{seconds:>10.2f}{1000 * seconds / frames:>12.1f}")
    print(f"{ours.cpu_seconds / ours.seconds:.2f} cores were busy on average")
    limit = 12 * 2 * math.prod(info.shape or ()) / MB + 500
    print(f"peak memory {ours.peak_mb:.0f} MB; 12 16-bit frames and 500 MB are {limit:.0f} MB")
    return {
        "seconds_a_frame": ours.seconds / frames,
        "peak_mb": ours.peak_mb,
        "memory_limit_mb": limit,
    }


def compare(
    source: Path,
    peer: Sequence[str | Path] = (),
    frames: int | None = None,
    repeats: int = 1,
    device: str = "cpu",
) -> dict[str, float]:
    """Run both trackers in turn, and compare median times. `peer` is a Python and a script."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        scene = link_scene(source, work / "scene", frames)
        count = len(list((scene / "images").iterdir()))
        warm_up = f"import livelineage.tracker as t; t.warm_up(t.select_device({device!r}))"
        measure(sys.executable, "-c", warm_up)
        track(link_scene(source, work / "short", 3), work / "warm", device)
        for file in (scene / "images").iterdir():
            file.read_bytes()  # so that neither tracker waits for the disk
        ours, halves, theirs, half = [], [], [], link_scene(source, work / "half", count // 2)
        for repeat in range(repeats):
            ours.append((track(scene, work / f"run{repeat}", device), work / f"run{repeat}"))
            halves.append(track(half, work / f"half{repeat}", device).seconds)
            if peer:
                theirs.append(measure(*peer, "laptrack", scene))
        measured, folder = sorted(ours, key=lambda pair: pair[0].seconds)[len(ours) // 2]
        figures = report(Run(folder), measured)
        added = measured.seconds - statistics.median(halves)
        figures["running_seconds_a_frame"] = added / (count - count // 2)

    if theirs:
        seconds = statistics.median(float(each.output.split()[-1]) for each in theirs)
        speed_up = seconds / figures["seconds_a_frame"]
        figures |= {"peer_seconds_a_frame": seconds, "speed_up": speed_up}
        print(f"laptrack: {seconds:.3f} s a frame, peak memory {theirs[0].peak_mb:.0f} MB")
        print(f"livelineage is {speed_up:.1f} times as fast")
    return figures


def main() -> None:
    """Time one scene."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", type=Path, help="a folder with images/ and truth.csv")
    parser.add_argument("--peers", type=Path, help="the suite's peers.py; without it, no peer runs")
    parser.add_argument("--peer-python", default=sys.executable, help="a Python with laptrack")
    parser.add_argument("--frames", type=int, help="use only the first frames")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="cpu")
    args = parser.parse_args()
    peer = (args.peer_python, args.peers) if args.peers else ()
    figures = compare(args.scene, peer, args.frames, args.repeats, args.device)
    print(json.dumps({key: round(value, 4) for key, value in figures.items()}))


if __name__ == "__main__":
    main()
