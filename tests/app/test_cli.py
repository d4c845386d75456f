import csv
import shutil
import signal
import socket
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest
import tifffile
from PIL import Image

from livelineage import Run, RunError, Sender, SenderError


def rows_of(file):
    with file.open(newline="") as text:
        return list(csv.DictReader(text))


def wait_for_a_frame(folder, process):
    while process.poll() is None:
        try:
            if Run(folder).latest():
                return
        except RunError:
            pass
        time.sleep(0.01)
    pytest.fail(process.stdout.read())


@pytest.fixture
def long_movie(tmp_path, movie):
    """Options for a movie that no test waits to the end of."""
    tifffile.imwrite(tmp_path / "long.tif", np.tile(movie.images[0][7], (3000, 1, 1)))
    return "long.tif", "--axes", "TYX"


def test_track_and_replay_give_the_same_right_tracks(tmp_path, cli, serve, movie):
    output = cli("track", movie.folder, "--out", "runs/[bold]tracked")
    assert "Device: " in output
    assert "Tracked 9 frame(s) into runs/[bold]tracked" in output
    cli("replay", movie.folder / "*.tif", "--to", serve.endpoint, "--rate", 100)
    cli("export", "runs/[bold]tracked", "tracked.csv")
    cli("export", f"runs/{movie.folder.name}", "served.csv")
    assert (tmp_path / "tracked.csv").read_bytes() == (tmp_path / "served.csv").read_bytes()

    rows = rows_of(tmp_path / "tracked.csv")
    assert (len(rows), len({row["track_id"] for row in rows})) == (36, 4)
    for row in rows:
        t, place = int(row["t"]), [float(row[axis]) for axis in "zyx"]
        assert np.linalg.norm(movie.centres[t] - place, axis=1).min() < 1
        assert float(row["time_s"]) == 30 * t


def test_the_real_fly_movie_is_the_same_both_ways(tmp_path, cli, serve, shared_data):
    given = shared_data / "drosophila/images", "--voxel-size", 2.03, 0.406, 0.406, "--interval", 30
    cli("track", *given, "--out", "tracked")
    cli("replay", *given, "--to", serve.endpoint, "--name", "served")
    assert Run(tmp_path / "tracked").summary().frames == 31
    np.testing.assert_array_equal(
        Run(tmp_path / "tracked").nuclei(), Run(tmp_path / "runs/served").nuclei()
    )


def test_demo(tmp_path, cli, device):
    (tmp_path / "livelineage-demo/run-1").mkdir(parents=True)
    assert "Tracked 3 frame(s)" in cli("demo", "--frames", 3)
    assert Run(tmp_path / "livelineage-demo/run-2").summary().linked > 0
    picture = np.asarray(Image.open(tmp_path / "livelineage-demo/run-2/tracks.png").convert("RGB"))
    assert (np.ptp(picture, axis=2) > 100).any()


def test_uncalibrated_2d_says_so(tmp_path, cli, movie, device):
    tifffile.imwrite(tmp_path / "flat.tif", np.stack(movie.images)[:, 7])
    output = cli("track", "flat.tif", "--axes", "TYX", "--out", "run")
    assert "in pixels" in output
    assert "counted in frames" in output
    assert "in pixels" in cli("export", "run", "flat.csv")
    rows = rows_of(tmp_path / "flat.csv")
    assert {(row["z"], row["time_s"]) for row in rows} == {("0", "")}
    assert {round(float(row["y"]), -1) for row in rows} == {20, 50}


def test_settings_and_mask_are_used_and_recorded(tmp_path, cli, movie, device):
    mask = np.zeros((72, 80), np.uint8)
    mask[:36] = 255
    tifffile.imwrite(tmp_path / "top.tif", mask)
    (tmp_path / "own.toml").write_text("[mask]\nfile = 'top.tif'\n[window]\nlag = 2\n")
    cli("track", movie.folder, "--out", "run", "--config", "own.toml", "--device", "cpu")
    run = Run(tmp_path / "run")
    assert set(run.nuclei()["y"].round()) == {10}
    assert (run.info.settings["window"]["lag"], run.info.device) == (2, "cpu")
    np.testing.assert_array_equal(tifffile.imread(run.folder / run.info.mask), mask > 0)


def test_a_truncated_file_is_named_and_earlier_frames_are_kept(tmp_path, cli, server, movie):
    cut = shutil.copytree(movie.folder, tmp_path / "cut") / "t4.tif"
    cut.write_bytes(cut.read_bytes()[:50_000])
    for command in (("track", "--out", "runs/tracked"), ("replay", "--to", server.endpoint)):
        assert "frame 4 (cut/t4.tif): the file is truncated" in cli(*command, "cut", status=1)
    for name in ("tracked", "cut"):
        run = Run(tmp_path / "runs" / name)
        assert run.summary().frames == 4
        assert "t4.tif" in run.info.reason


def test_an_existing_folder_is_never_overwritten(tmp_path, cli, movie):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/run.sqlite").write_text("precious")
    assert "already exists" in cli("track", movie.folder, "--out", "run", status=1)
    assert (tmp_path / "run/run.sqlite").read_text() == "precious"


def test_a_full_disk_leaves_a_readable_run(tmp_path, cli, long_movie, device):
    resource = pytest.importorskip("resource")
    cap = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (2**19, 2**19))
    assert "cannot write" in cli("track", *long_movie, "--out", "run", status=1, preexec_fn=cap)
    kept = [frame.t for frame in Run(tmp_path / "run").frames()]
    assert kept == list(range(max(len(kept), 3)))


def test_ctrl_c_keeps_every_tracked_frame(tmp_path, spawn, long_movie, device):
    with spawn("track", *long_movie, "--out", "run") as process:
        wait_for_a_frame(tmp_path / "run", process)
        seen = Run(tmp_path / "run").latest().t
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    run = Run(tmp_path / "run")
    assert run.info.state == "interrupted"
    assert seen < run.summary().frames < 3000


def test_stopping_the_server_keeps_frames_and_tells_the_sender(tmp_path, serve, movie):
    sender = Sender(serve.endpoint, name="open", voxel_size=movie.voxel_size, timeout_s=3)
    for image in movie.images[:3]:
        sender.send(image)
    sender.wait()
    serve.terminate()
    assert serve.wait() == 0
    with pytest.raises(SenderError, match="server was stopped"):
        sender.close()
    assert Run(tmp_path / "runs/open").summary().frames == 3


def test_replay_fails_when_the_server_dies(tmp_path, serve, spawn, long_movie):
    with spawn("replay", *long_movie, "--to", serve.endpoint, "--timeout", 5) as replay:
        wait_for_a_frame(tmp_path / "runs/long", replay)
        serve.kill()
        assert replay.wait() == 1
        assert "has been silent" in replay.stdout.read()
    assert Run(tmp_path / "runs/long").latest() is not None


def test_a_port_without_a_server(cli, movie):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        endpoint = f"tcp://127.0.0.1:{taken.getsockname()[1]}"
        assert "--listen" in cli("serve", "--out", "runs", "--listen", endpoint, status=1)
        output = cli("replay", movie.folder, "--to", endpoint, "--timeout", 1, status=1)
    assert "no server answered" in output


def test_light_commands_never_import_the_compiler(tmp_path, server, movie):
    script = (
        "import sys; from livelineage import Run, Sender; from livelineage.cli import app\n"
        "assert not app(sys.argv[1:], standalone_mode=False)\n"
        "assert not {'numba', 'cupy', 'sklearn', 'scipy'} & set(sys.modules)"
    )
    for arguments in (
        ["--help"],
        ["replay", movie.folder, "--to", server.endpoint, "--name", "light"],
        ["export", "runs/light", "light.csv"],
    ):
        subprocess.run([sys.executable, "-c", script, *arguments], cwd=tmp_path, check=True)
    assert len(rows_of(tmp_path / "light.csv")) == 36


def test_help_describes_each_command_without_importing_it():
    script = (
        "import sys; from livelineage.cli import app; app(['--help'], standalone_mode=False)\n"
        "assert not {'numpy', 'pydantic'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], check=True, capture_output=True, text=True
    )
    commands = done.stdout.split("Commands:")[1].strip().splitlines()
    assert all(len(line.split()) > 3 for line in commands)
