"""Time each export of a synthetic run of ten million nuclei, and measure its peak memory.

Each is a whole `livelineage export` process. Formats with label images get a smaller run, since
their cost is that of the voxels. `--make RUN` only makes the run. Needs Linux or macOS.
"""

import argparse
import dataclasses
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from speed import MB, measure

from livelineage.export import Format
from livelineage.store import RunInfo, RunWriter
from livelineage.tracker.results import NUCLEUS, Estimates, FinalFrame, FrameResult, Nuclei

VOXEL_SIZE = (2.0, 0.5, 0.5)
INTERVAL_S = 60.0
DRAWN = (Format.CTC, Format.TGMM, Format.LABELS)
_UM3_PER_NUCLEUS = 1000
_DIVIDING = 0.002  # of the nuclei in each frame; as many tracks end


def make_run(folder: Path, nuclei: int = 10**7, frames: int = 500, seed: int = 0) -> None:
    """Nuclei that wander in a cube, divide and end, the same number in each frame."""
    rng, count = np.random.default_rng(seed), nuclei // frames
    side = (count * _UM3_PER_NUCLEUS) ** (1 / 3)
    info = RunInfo(
        software="synthetic", started="", device="cpu", device_description="", settings={},
        mask=None, images=None, voxel_size=VOXEL_SIZE, interval_s=INTERVAL_S, length_unit="um",
        time_unit="s", shape=tuple(int(side / step) + 2 for step in VOXEL_SIZE),
    )  # fmt: skip
    estimates = Estimates(*[0] * len(dataclasses.fields(Estimates)))  # type: ignore[arg-type]
    writer, rows = RunWriter(folder, info, None), None
    for t in range(frames):
        rows = _next_frame(rng, rows, t, count, side)
        none, final = np.empty((0, 0)), (FinalFrame(t, rows, np.empty((0, 0))),)
        result = FrameResult(t, rows[:0], none, final, rows[:0], rows["id"][:0], estimates)
        writer.add(0, result, t * INTERVAL_S, (0, 0, 0))
    writer.flush(0, [])
    writer.update(state="finished")
    writer.close()


def _next_frame(
    rng: np.random.Generator, before: Nuclei | None, t: int, count: int, side: float
) -> Nuclei:
    rows = np.zeros(count, NUCLEUS)
    rows["id"], rows["t"] = t * count + np.arange(count), t
    rows["parent_id"], rows["track_id"] = -1, rows["id"]
    places = rng.uniform(0, side, (count, 3))
    if before is not None:
        parents = np.arange(count)
        pairs = rng.permutation(count)[: 2 * rng.binomial(count, _DIVIDING)].reshape(2, -1)
        parents[pairs[1]] = pairs[0]
        rows["parent_id"], rows["track_id"] = before["id"][parents], before["track_id"][parents]
        rows["track_id"][pairs], rows["division_confidence"][pairs] = rows["id"][pairs], 0.9
        places = np.column_stack([before[axis][parents] for axis in "zyx"])
        places = (places + rng.normal(0, 0.5, (count, 3))).clip(0, side)
    for axis, values, step in zip("zyx", places.T, VOXEL_SIZE, strict=True):
        rows[axis], rows[f"{axis}_voxel"] = values, values / step
    rows["confidence"], rows["divides_soon"] = rng.beta(40, 1, count), rng.beta(1, 40, count)
    rows["radius"], rows["axial_radius"] = rng.uniform(2.5, 3.5, (2, count))
    rows["intensity"] = rng.lognormal(5, 0.3, count)
    return rows


def main() -> None:
    """Print a line for each format."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nuclei", type=int, default=10**7)
    parser.add_argument("--frames", type=int, default=500)
    parser.add_argument("--drawn-frames", type=int, default=5, help="for label images")
    parser.add_argument(
        "--formats", nargs="+", type=Format, default=[f for f in Format if f != Format.CD]
    )
    parser.add_argument("--make", type=Path, metavar="RUN")
    options = parser.parse_args()
    if options.make:
        make_run(options.make, options.nuclei, options.frames)
        return
    print(f"{'format':10} {'nuclei':>9} {'seconds':>8} {'peak MB':>8} {'disk MB':>8}")
    with tempfile.TemporaryDirectory() as scratch:
        for kind in options.formats:
            frames = options.drawn_frames if kind in DRAWN else options.frames
            run, nuclei = Path(scratch, str(frames)), options.nuclei // options.frames * frames
            if not run.exists():  # in a process of its own, as a child inherits its parent's peak
                measure(
                    sys.executable,
                    __file__,
                    "--make",
                    run,
                    f"--nuclei={nuclei}",
                    f"--frames={frames}",
                )
            out = Path(scratch, "out")
            done = measure(
                sys.executable, "-m", "livelineage", "export", run, out / kind, "--format", kind
            )
            size = sum(file.stat().st_size for file in out.rglob("*") if file.is_file()) / MB
            print(
                f"{kind:10} {nuclei:9} {done.seconds:8.1f} {done.peak_mb:8.0f} {size:8.0f}",
                flush=True,
            )
            shutil.rmtree(out)


if __name__ == "__main__":
    main()
