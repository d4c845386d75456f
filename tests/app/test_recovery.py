"""Stops and restarts within one process. Real kills are in test_trials.py."""

import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from livelineage import Run, RunError, Sender, SenderError, Subscription, Tracker, recorder
from livelineage.acquisition import Frame, Spill, StreamInfo
from livelineage.acquisition.notes import Incident
from livelineage.acquisition.update_messages import encode_update
from livelineage.cli import app
from livelineage.config import Config
from livelineage.recorder import Recorder
from livelineage.server import Server, sessions


@pytest.fixture(autouse=True)
def eager_checkpoints(monkeypatch):
    monkeypatch.setattr(recorder, "CHECKPOINT_S", 0)
    monkeypatch.setattr(recorder, "CHECKPOINT_SHARE", np.inf)


@pytest.fixture(scope="module")
def planes(movie):
    return [image[7] for image in movie.images]


@pytest.fixture(scope="module")
def unbroken(planes, device):
    tracker = Tracker(device=device)
    final = [frame for image in planes for frame in tracker.step(image).final]
    return np.concatenate([frame.nuclei for frame in (*final, *tracker.finish())]).tobytes()


def until(reached):
    while not reached():
        time.sleep(0.01)


class TestRecorder:
    STREAM = StreamInfo(affine=((1.5, 0, 0), (0.5, 0.5, 0), (0, 0, 0.5)), channels=("red",))

    def record(self, movie, device, fates):
        """After frame t comes `fates[t]`, once. Returns the nuclei and the updates."""
        updates, fates = {}, dict(fates)

        def publish(update):
            sent = list(map(bytes, encode_update(update)))
            assert updates.setdefault(update.index, sent) == sent

        with tempfile.TemporaryDirectory() as folder:

            def start():
                return Recorder(Path(folder), self.STREAM, Config(), device, publish, "key")

            run = start()
            while (t := run.tracked) < 9:
                image = movie.images[t][3:11, :40]
                run.add(Frame(image, 30.0 * t, (0, 0, 0.1 * t), {"red": image} if t % 2 else {}))
                fate = fates.pop(t, None)
                if fate == "save":
                    run.save_if_due()
                elif fate == "kill":
                    run.leave()
                elif fate:
                    run.close(fate, announce=False)
                run = run if fate in (None, "save") else start()
            run.close("finished")
            return Run(folder).nuclei().tobytes(), updates

    @pytest.fixture(scope="class")
    @classmethod
    def wanted(cls, movie, device):
        return cls().record(movie, device, {})

    @settings(max_examples=8)
    @given(
        st.dictionaries(
            st.integers(0, 8),
            st.sampled_from(["save", "kill", "interrupted", "failed"]),
            min_size=3,
        )
    )
    def test_no_stop_changes_the_tracks_or_the_updates(self, movie, device, wanted, fates):
        assert self.record(movie, device, fates) == wanted


class TestTrack:
    @pytest.fixture
    def track(self, tmp_path, planes, device, monkeypatch):
        """A run that failed at its seventh file, and the command that made it."""
        monkeypatch.chdir(tmp_path)
        Path("in").mkdir()
        for t, image in enumerate(planes):
            tifffile.imwrite(f"in/t{t}.tif", image)
        Path("in/t6.tif").write_bytes(Path("in/t6.tif").read_bytes()[:2000])

        def run(*more, images="in"):
            app(["track", images, "--out", "run", "--device", "cpu", *more], standalone_mode=False)

        with pytest.raises(Exception, match="truncated"):
            run()
        tifffile.imwrite("in/t6.tif", planes[6])
        return run

    def test_it_goes_on_once(self, track, unbroken, capsys):
        track()
        assert "Resuming at frame 5" in capsys.readouterr().out
        assert (Run("run").nuclei().tobytes(), Run("run").info.state) == (unbroken, "finished")
        with closing(sqlite3.connect("run/run.sqlite")) as db:
            assert not db.execute("SELECT * FROM checkpoint").fetchall()
        with pytest.raises(RunError, match="already exists"):
            track()

    def test_other_input_or_settings_are_refused_and_change_nothing(self, track, planes):
        def refused(cause, *more, **options):
            with pytest.raises(RunError, match=cause):
                track(*more, **options)
            assert (Run("run").info, Run("run").nuclei().tobytes()) == before

        before = Run("run").info, Run("run").nuclei().tobytes()
        Path("own.toml").write_text("[window]\nlag = 2\n")
        refused("change of settings", "--config", "own.toml")
        refused("its own input", "--interval", "9")
        refused("its own input", images=str(shutil.copytree("in", "other")))
        for t, cause in ((2, "have changed"), (0, "its own input")):
            tifffile.imwrite(f"in/t{t}.tif", planes[8])
            refused(cause)


def test_a_folder_has_one_writer_and_a_half_made_run_is_no_obstacle(tmp_path, device):
    def start():
        return Recorder(tmp_path / "run", StreamInfo(), Config(), device, key="key")

    (tmp_path / "run").mkdir()
    (tmp_path / "run/mask.tif").write_text("the user's")
    with pytest.raises(RunError, match="already exists"):
        start()
    for name in ("run.lock", "run.sqlite"):
        (tmp_path / "run" / name).touch()
    first = start()
    with pytest.raises(RunError, match="another process"):
        start()
    first.close("finished")


@pytest.fixture
def serving(tmp_path, device):
    """Makes servers, each at the same address."""
    endpoint = f"ipc://{tempfile.mkdtemp()}/server"

    def make(config=None, **options):
        return Server(tmp_path, endpoint, config or Config(), device, **options)

    make.endpoint = endpoint
    yield make
    shutil.rmtree(Path(endpoint.removeprefix("ipc://")).parent)


def test_a_restarted_server_repeats_no_update_and_no_note(tmp_path, serving, planes, unbroken):
    sender, notes = Sender(serving.endpoint, name="run", timeout_s=300), []
    with sender, Subscription(serving.endpoint, name="run") as updates:
        for part in (range(4), range(4, 5), range(5, 9)):
            with serving():
                for t in part:
                    sender.send(planes[t])
                    notes.append(Incident(time_s=t, detail="dust"))
                    sender.note(notes[-1])
                    assert updates.get().index == t
                if t == 8:
                    sender.close()
                    assert (updates.get().provisional, updates.missed) == (None, 0)
            assert Run(tmp_path / "run").summary().frames == t + 1
    assert Run(tmp_path / "run").nuclei().tobytes() == unbroken
    assert Run(tmp_path / "run").incidents() == notes


def test_other_settings_pause_a_run_and_lose_nothing(tmp_path, serving, planes, unbroken):
    other = Config(mask=np.ones(planes[0].shape, bool))
    with Sender(serving.endpoint, name="run", timeout_s=300) as sender:
        with serving():
            sender.send(planes[0])
            sender.wait()
        for image in planes[1:]:
            sender.send(image)
        with serving(other) as server:
            until(lambda: "change of mask" in (sender.pause or ""))
            until(lambda: [each.name for each in server.statuses() if each.paused] == ["run"])
        with serving():
            sender.close()
    assert Run(tmp_path / "run").nuclei().tobytes() == unbroken


def test_a_second_sender_waits_for_the_first_to_die(tmp_path, serving, planes, unbroken):
    with serving():
        first = Sender(serving.endpoint, name="run", resume="movie 7")
        for image in planes[:5]:
            first.send(image)
        first.wait()
        with pytest.raises(SenderError, match="already exists"):
            Sender(serving.endpoint, name="run", resume="movie 8").close()
        with Sender(serving.endpoint, name="run", resume="movie 7", timeout_s=300) as second:
            until(lambda: "another sender" in (second.pause or "") or second.answering)
            first.detach()
            for image in planes:  # those that the server has are passed over
                second.send(image)
        with pytest.raises(SenderError, match="has finished"):
            Sender(serving.endpoint, name="run", resume="movie 7").wait()
    assert Run(tmp_path / "run").nuclei().tobytes() == unbroken


def test_a_sender_that_returns_after_its_run_was_closed(tmp_path, serving, planes, unbroken):
    with serving(abandon_after_s=1.5) as server:
        first = Sender(serving.endpoint, name="run", resume="movie")
        first.send(planes[0])
        first.wait()
        first.detach()
        until(lambda: server.statuses()[0].paused)
        assert Run(tmp_path / "run").info.state == "interrupted"
        options = {"reload": lambda t: Frame(planes[t]), "owed": 9, "timeout_s": 300}
        Sender(serving.endpoint, name="run", resume="movie", **options).close()
    assert Run(tmp_path / "run").nuclei().tobytes() == unbroken


@pytest.mark.parametrize(("saved", "kept"), [(7, 8), (1, 4)])
def test_a_killed_run_without_a_sender_is_closed(tmp_path, serving, planes, device, saved, kept):
    """It keeps the checkpoint's frames, or those that were final if they are more."""
    run = Recorder(tmp_path / "run", StreamInfo(), Config(), device, lambda _: None, "key")
    for t, image in enumerate(planes):
        run.add(Frame(image))
        if t == saved:
            run.save_if_due()
    run.leave()
    (tmp_path / "run/run.lock").touch()
    with serving(abandon_after_s=0):
        until(lambda: Run(tmp_path / "run").info.state == "interrupted")
    assert Run(tmp_path / "run").summary().frames == kept


def test_lost_frames_are_counted_and_shown(tmp_path, serving, planes):
    """Frames 0 and 1 were an earlier sender's. Of the rest, all but two find no room."""
    sender = Sender(
        serving.endpoint, name="run", owed=2, memory_limit=1, spill=Spill(tmp_path, quota=0)
    )
    accepted = sum(map(sender.send, planes[2:]))
    with serving() as server:
        with pytest.raises(SenderError, match=f"{9 - accepted} frame.s. were skipped"):
            sender.close()
        [status] = server.statuses()
    assert (sender.lost, status.lost, status.tracked) == (2, 9 - accepted, accepted)
    run = Run(tmp_path / "run")
    assert (run.info.skipped, run.summary().frames, accepted < 7) == (9 - accepted, accepted, True)


def test_the_backlog_shows_and_a_waiting_frame_is_started_early(serving, planes, monkeypatch):
    add, hints, shown = Recorder.add, [], []

    def slow(self, frame, upcoming=None):
        if not self.tracked:
            until(lambda: (now := server.statuses()[0]).waiting == 9 and now.received == 3)
            shown.append(server.stalled_s)
        hints.append(upcoming)
        return add(self, frame, upcoming)

    monkeypatch.setattr(Recorder, "add", slow)
    with serving() as server, Sender(serving.endpoint, name="run") as sender:
        for image in planes:
            sender.send(image)
        sender.wait()
    np.testing.assert_array_equal(hints[1].image, planes[2])
    assert shown[0] > 0


def test_too_many_starts_are_put_off(serving, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_STARTS_PER_MINUTE", 1)
    with serving():
        Sender(serving.endpoint, name="first").close()
        second = Sender(serving.endpoint, name="second")
        until(lambda: "within a minute" in (second.pause or ""))
        second.abandon()
