import re
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile

from livelineage import tracker
from livelineage.config import Config
from livelineage.server import Server

COMMAND = [sys.executable, "-m", "livelineage"]


@pytest.fixture(scope="session")
def device():
    """Warm, so that subprocesses find the kernels compiled."""
    cpu = tracker.select_device("cpu")
    tracker.warm_up(cpu)
    return cpu


@pytest.fixture(scope="session")
def movie(tmp_path_factory):
    """Nine frames of four nuclei on a square, drifting 0.4 µm a frame along x."""
    voxel_size, shape = (1.5, 0.5, 0.5), (14, 72, 80)
    start = np.array([(10, y, x) for y in (10, 25) for x in (10, 25)], float)
    centres = np.array([start + np.array([0, 0, 0.4 * t]) for t in range(9)])
    grid = np.moveaxis(np.indices(shape), 0, -1) * voxel_size
    rng, folder, images = np.random.default_rng(0), tmp_path_factory.mktemp("embryo"), []
    for t, points in enumerate(centres):
        signal = sum(np.exp(-((((grid - point) ** 2).sum(-1) / 9) ** 1.5)) for point in points)
        images.append(rng.poisson(100 + 500 * signal).astype(np.uint16))
        metadata = {"axes": "ZYX", "unit": "um", "spacing": 1.5, "finterval": 30}
        file = folder / f"t{t}.tif"
        tifffile.imwrite(file, images[-1], imagej=True, resolution=(2, 2), metadata=metadata)
    return SimpleNamespace(folder=folder, images=images, voxel_size=voxel_size, centres=centres)


@pytest.fixture
def server(tmp_path, device):
    with Server(tmp_path / "runs", "tcp://127.0.0.1:*", Config(), device) as running:
        yield running


@pytest.fixture
def cli(tmp_path):
    """Runs the command, checks its exit status, and returns all that it printed."""

    def run(*arguments, status=0, **options):
        done = subprocess.run(
            [*COMMAND, *map(str, arguments)],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            **options,
        )
        output = done.stdout + done.stderr
        assert done.returncode == status, output
        assert "Traceback" not in output
        return output

    return run


@pytest.fixture
def spawn(tmp_path):
    """Starts the command in the background, and kills it at the end of the block."""

    @contextmanager
    def start(*arguments):
        with subprocess.Popen(
            [*COMMAND, *map(str, arguments)],
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    return start


@pytest.fixture
def serve(spawn, device):
    """`livelineage serve` on a free port, with its `.endpoint`."""
    with spawn("serve", "--out", "runs", "--listen", "tcp://127.0.0.1:*") as process:
        matches = (re.match(r"Listening on (\S+)", line) for line in process.stdout)
        process.endpoint = next(filter(None, matches))[1]
        yield process
