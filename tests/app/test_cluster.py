import socket

import numpy as np
import pytest
import tifffile
from distributed import Client, LocalCluster

from livelineage import Run, Tracker
from livelineage.acquisition.readers import open_movie
from livelineage.archive import key_of, record
from livelineage.cluster import connection
from livelineage.cluster.connection import Archive, connect
from livelineage.cluster.frames import Workers
from livelineage.cluster.positions import track_positions
from livelineage.config import Config
from livelineage.errors import RunError
from livelineage.recorder import Recorder
from livelineage.tracker import adaptation


@pytest.fixture(scope="module")
def client(device):
    places = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=0, **places) as cluster,
        Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture(scope="module")
def plate(movie, tmp_path_factory):
    """Eight positions that differ."""
    file = tmp_path_factory.mktemp("plate") / "plate.ome.tif"
    scale = {f"PhysicalSize{a}": size for a, size in zip("ZYX", movie.voxel_size, strict=True)}
    with tifffile.TiffWriter(file) as tif:
        for position in range(8):
            images = np.roll(movie.images, position, axis=2)
            tif.write(images, metadata={"axes": "TZYX", **scale})
    return file


def rows_of(archive, folder, device, lookahead=None):
    with archive.open() as movie:
        key = key_of(movie)
        recorder = Recorder(folder, movie.info, Config(), device, key=key, lookahead=lookahead)
        assert record(movie, recorder, lambda: False)
    return Run(folder).nuclei().tobytes()


def test_eight_positions_with_a_worker_killed_give_the_local_result(
    cli, client, plate, device, tmp_path
):
    def die_after_five_frames(sign):
        import os

        from livelineage import recorder

        def save_if_due(self):
            if self.tracked == 3:
                self._save()
            if self.tracked == 5:
                sign.touch()
                os._exit(9)

        recorder.Recorder.save_if_due = save_if_due

    client.run(die_after_five_frames, tmp_path / "died", workers=list(client.nthreads())[:1])
    command = "track", plate, "--out", "runs", "--cluster", client.scheduler.address
    assert "Tracking 8 positions" in cli(*command, "--device", "cpu")
    assert (tmp_path / "died").exists()
    found = [Run(tmp_path / "runs" / f"position-{p}").nuclei().tobytes() for p in range(8)]
    assert len(set(found)) == 8
    for p, rows in enumerate(found):
        assert rows == rows_of(Archive((str(plate),), position=p), tmp_path / f"local-{p}", device)

    # Finished positions are left as they are, and a foreign run is not touched.
    (tmp_path / "runs/position-2").rename(tmp_path / "aside")
    (tmp_path / "local-3").rename(tmp_path / "runs/position-2")
    output = cli(*command, "--device", "cpu", status=1)
    assert "Position 2:" in output
    assert "1 of 8 positions are unfinished" in output
    assert Run(tmp_path / "runs/position-2").nuclei().tobytes() == found[3]


def test_workers_segment_the_frames_of_one_position(cli, client, movie, device, tmp_path):
    output = cli("track", movie.folder, "--out", "run", "--cluster", client.scheduler.address)
    assert "The cluster segmented 8 frame(s)" in output
    wanted = rows_of(Archive((str(movie.folder),)), tmp_path / "local", device)
    assert Run(tmp_path / "run").nuclei().tobytes() == wanted


def test_large_frames_are_segmented_many_at_a_time(client, movie, monkeypatch):
    monkeypatch.setattr(adaptation, "LARGE", 0)
    monkeypatch.setattr(adaptation, "_SETTLING", 1)
    workers, depths = Workers(client, Archive((str(movie.folder),)), 9), []
    spread, local = (Tracker(movie.voxel_size, device="cpu", lookahead=w) for w in (workers, None))
    for image in movie.images:
        assert spread.step(image).nuclei.tobytes() == local.step(image).nuclei.tobytes()
        depths.append(len(workers._tasks))
    assert workers.taken == 8
    assert max(depths) > 1


@pytest.mark.parametrize("fault", ["missing", "other pixels", "other release"])
def test_what_workers_cannot_do_is_done_here(client, movie, plate, device, tmp_path, fault, caplog):
    theirs = {
        "missing": Archive((str(tmp_path / "nowhere"),)),
        "other pixels": Archive((str(plate),), position=3),
        "other release": Archive((str(movie.folder),), release="0"),
    }
    workers, ours = Workers(client, theirs[fault], 9), Archive((str(movie.folder),))
    wanted = rows_of(ours, tmp_path / "local", device)
    assert rows_of(ours, tmp_path / "run", device, workers) == wanted
    assert workers.taken == 0
    assert caplog.text.count("Segmenting on this machine") == 1


def test_a_stop_request_ends_every_position(client, plate, tmp_path):
    archive, count = Archive((str(plate),)), open_movie(plate).positions
    ended = dict(track_positions(client, archive, count, tmp_path, Config(), "cpu", lambda: True))
    assert len(ended) == 8
    assert "stopped by a signal" in ended.values()
    (tmp_path / "notes.txt").touch()
    with pytest.raises(RunError, match=r"already holds notes\.txt"):
        next(track_positions(client, archive, count, tmp_path, Config(), "cpu", lambda: False))


def test_an_address_without_a_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_S", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{unused.getsockname()[1]}", "nonsense://", ""):
            with pytest.raises(RunError, match="no Dask scheduler"), connect(address):
                pass
