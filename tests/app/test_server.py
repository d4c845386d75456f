import json
import re
import select
import socket
import subprocess
import sys
import threading
from contextlib import suppress

import numpy as np
import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st

from livelineage import Run, Sender, SenderError, Tracker
from livelineage.config import Config
from livelineage.server import Server, sessions
from livelineage.tracker.device.cpu import Cpu


class Client:
    """Speaks the protocol as other software would, with nothing but ZeroMQ and JSON."""

    def __init__(self, socket):
        self.socket = socket

    def send(self, kind, *parts, **fields):
        header = {"version": 1, "type": kind, "token": "by-hand-1"} | fields
        self.socket.send_multipart([json.dumps(header).encode(), *parts])

    def frame(self, index, image):
        self.send("frame", image.tobytes(), index=index, shape=image.shape, dtype="uint16")

    def until(self, **wanted):
        while not wanted.items() <= (reply := self.socket.recv_json()).items():
            assert reply["type"] == "status", reply
        return reply


@pytest.fixture
def connect():
    context, sockets = zmq.Context(), []

    def make(endpoint):
        sockets.append(context.socket(zmq.DEALER))
        sockets[-1].rcvtimeo = 120_000
        sockets[-1].connect(endpoint)
        return Client(sockets[-1])

    yield make
    context.destroy(linger=0)


@pytest.fixture
def sender_for(server, movie):
    return lambda name, **more: Sender(
        server.endpoint, name=name, voxel_size=movie.voxel_size, **more
    )


def test_interleaved_runs_each_equal_the_python_tracker(tmp_path, sender_for, movie, device):
    with sender_for("forward") as forward, sender_for("backward") as backward:
        for t in range(9):
            forward.send(movie.images[t], time_s=30.0 * t)
            backward.send(movie.images[8 - t].astype(">u2"), time_s=30.0 * t)
    for name, images in (("forward", movie.images), ("backward", movie.images[::-1])):
        tracker = Tracker(movie.voxel_size, device=device)
        final = [f for t, image in enumerate(images) for f in tracker.step(image, 30.0 * t).final]
        expected = np.concatenate([frame.nuclei for frame in (*final, *tracker.finish())])
        np.testing.assert_array_equal(Run(tmp_path / "runs" / name).nuclei(), expected)


def test_a_run_can_be_read_while_it_grows(tmp_path, sender_for, movie):
    with sender_for("live", interval_s=30) as sender:
        for image in movie.images[:7]:
            sender.send(image)
        sender.wait()
        run = Run(tmp_path / "runs/live")
        assert run.info.state == "running"
        assert [frame.t for frame in run.frames()] == [0, 1]
        assert (run.latest().t, run.latest().time_s, len(run.latest().nuclei)) == (6, 180, 4)
        following = run.follow(poll_s=0.01)
        assert next(following).t == 0
        sender.send(movie.images[7])
    assert [frame.t for frame in following] == list(range(1, 8))
    assert (run.info.state, run.latest()) == ("finished", None)


def test_stage_moves_reach_the_tracker(tmp_path, sender_for, movie):
    with sender_for("moved") as sender:
        sender.send(movie.images[0][:, :, :70])
        sender.send(movie.images[0][:, :, 6:76], offset_um=(0, 0, 3))
    first, second = Run(tmp_path / "runs/moved").frames()
    assert second.offset_um == (0, 0, 3)
    np.testing.assert_allclose(np.sort(second.nuclei["x"]), np.sort(first.nuclei["x"]), atol=0.5)


def test_a_taken_name_is_refused_and_its_run_goes_on(tmp_path, sender_for, movie):
    with sender_for("embryo") as first:
        first.wait()
        with pytest.raises(SenderError, match="already exists"), sender_for("embryo") as second:
            second.wait()
        first.send(movie.images[0])
    assert Run(tmp_path / "runs/embryo").summary().nuclei == 4


def test_a_change_of_shape_fails_that_run_and_keeps_its_frames(tmp_path, sender_for, movie):
    sender = sender_for("changed")
    for image in (*movie.images[:3], movie.images[3][:, :50], movie.images[4]):
        sender.send(image)
    with pytest.raises(SenderError, match=r"(?i)frame 3.*Earlier frames are kept"):
        sender.close()
    run = Run(tmp_path / "runs/changed")
    assert (run.info.state, run.summary().frames) == ("failed", 3)


def test_an_error_in_the_acquisition_is_recorded(tmp_path, sender_for, movie):
    sender = sender_for("cut")
    sender.send(movie.images[0])
    with pytest.raises(OSError, match="laser"), sender:
        raise OSError("laser off")
    run = Run(tmp_path / "runs/cut")
    assert (run.info.state, run.info.reason, run.summary().frames) == (
        "interrupted",
        "laser off",
        1,
    )


def test_skipped_frames_are_reported_on_both_sides(tmp_path, sender_for, movie):
    sender = sender_for("gappy")
    sender.send(movie.images[0])
    sender.send(None)
    with pytest.raises(SenderError, match=r"1 frame\(s\) were skipped, first frame 1"):
        sender.close()
    assert Run(tmp_path / "runs/gappy").info.skipped == 1


def test_a_run_without_frames_leaves_its_name_free(tmp_path, sender_for):
    sender_for("empty").close()
    assert not (tmp_path / "runs/empty").exists()


def test_bad_messages_get_errors_and_harm_nothing(tmp_path, server, connect, sender_for, movie):
    client = connect(server.endpoint)
    with sender_for("good") as sender:
        sender.send(movie.images[0])
        for parts in ([b""], [b"\xff\x00"], [b"[]", b"x"], [b"[" * 50_000], [b"{}"] * 9999):
            client.socket.send_multipart(parts)
            assert client.socket.recv_json()["code"] == "malformed"
        for kind, fields, code in (
            ("start", {"name": "../escape"}, "malformed"),
            ("start", {"name": "new", "version": 2}, "version"),
            ("frame", {"index": 0, "shape": [2, 2], "dtype": "uint8"}, "malformed"),
            ("end", {"sent": 0}, "unknown_run"),
        ):
            client.send(kind, **fields)
            assert client.socket.recv_json()["code"] == code
        sender.send(movie.images[1])
    assert Run(tmp_path / "runs/good").summary().nuclei == 8
    assert [path.name for path in (*tmp_path.iterdir(), *tmp_path.glob("*/*"))] == ["runs", "good"]


COUNT = st.integers(-1, 4) | st.just(2**53 - 1)
ODD = st.none() | st.floats() | st.text(max_size=5) | st.lists(st.integers(-1, 9), max_size=4)
FIELDS = {
    "start": {"name": st.sampled_from(["good", "odd", "..", "o" * 100, "\U0001d41a" * 100])},
    "frame": {"index": COUNT, "shape": st.just([8, 8]), "dtype": st.just("float16")},
    "lost": {"index": COUNT},
    "ping": {"sent": COUNT, "queued": COUNT, "first_note": COUNT},
    "end": {"sent": COUNT},
    "subscribe": {"index": COUNT},
}


def test_any_conversation_leaves_another_run_unharmed(tmp_path, server, connect, sender_for, movie):
    client = connect(server.endpoint)

    @given(st.data())
    def talk(data):
        token = f"stranger-{data.draw(st.integers(0, 20))}"
        for kind in ["start", *data.draw(st.lists(st.sampled_from(list(FIELDS)), max_size=5))]:
            fields = data.draw(st.fixed_dictionaries(FIELDS[kind]))
            if data.draw(st.integers(0, 4)) == 4:
                fields[data.draw(st.sampled_from([*fields, "stream", "time_s"]))] = data.draw(ODD)
            pixels = [data.draw(st.binary(min_size=128, max_size=128))] * (kind == "frame")
            client.send(kind, *pixels, token=token, **fields)

    with sender_for("good") as sender:
        sender.send(movie.images[0])
        sender.wait()
        talk()
        sender.send(movie.images[1])
    assert (server.alive, server.rejected > 0) == (True, True)
    assert Run(tmp_path / "runs/good").summary().nuclei == 8
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]


def test_lost_and_repeated_frames_and_a_new_connection(tmp_path, server, connect, movie):
    client = connect(server.endpoint)
    client.send("start", name="bumpy", stream={"voxel_size": movie.voxel_size})
    assert client.until(received=0)["credit"] >= 1
    for index in (0, 0, 2):
        client.frame(index, movie.images[index])
    client.send("end", sent=3)
    assert client.until(resend=True)["received"] == 1
    client = connect(server.endpoint)
    for index in (1, 2):
        client.frame(index, movie.images[index])
    client.send("end", sent=3)
    assert client.until(finished=True)["tracked"] == 3
    x = [frame.nuclei["x"].mean() for frame in Run(tmp_path / "runs/bumpy").frames()]
    np.testing.assert_allclose(x, movie.centres[:3, :, 2].mean(1), atol=0.19)


def relay(listener, port, budgets):
    """Forward one connection for each budget, cutting it after that many bytes."""
    for budget in budgets:
        near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
        with near, far, suppress(ConnectionError):
            while budget > 0:
                source = select.select([near, far], [], [])[0][0]
                if not (data := source.recv(2**16)):
                    break
                (far if source is near else near).sendall(data)
                budget -= len(data)


def test_a_link_cut_within_frames_loses_nothing(tmp_path, server, sender_for, movie):
    port, size = int(server.endpoint.rpartition(":")[2]), movie.images[0].nbytes
    with socket.create_server(("127.0.0.1", 0)) as listener:
        budgets = [size // 2, 2.5 * size, 3.5 * size, float("inf")]
        threading.Thread(target=relay, args=(listener, port, budgets), daemon=True).start()
        endpoint = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
        cut = Sender(endpoint, name="cut", voxel_size=movie.voxel_size)
        with cut, sender_for("whole") as whole:
            for image in movie.images:
                cut.send(image)
                whole.send(image)
    assert Run(tmp_path / "runs/cut").summary().frames == 9
    np.testing.assert_array_equal(*(Run(run).nuclei() for run in tmp_path.glob("runs/*")))


def test_a_vanished_senders_frames_become_final(tmp_path, device, connect, movie):
    with Server(tmp_path, "tcp://127.0.0.1:*", Config(), device, abandon_after_s=2) as server:
        client = connect(server.endpoint)
        client.send("start", name="left", stream={"voxel_size": movie.voxel_size})
        client.frame(0, movie.images[0])
        assert "silent" in client.until(type="error")["message"]
    assert (Run(tmp_path / "left").info.state, len(Run(tmp_path / "left").nuclei())) == (
        "interrupted",
        4,
    )


def test_open_runs_are_limited(sender_for, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_OPEN_RUNS", 1)
    with sender_for("first") as first:
        first.wait()
        with pytest.raises(SenderError, match="already open"):
            sender_for("second").close()


def examples(page, server):
    text = page.read_text("utf-8").replace("tcp://127.0.0.1:5871", server.endpoint)
    return re.findall(r"```python\n(.*?)```", text, re.S)


def test_the_documented_client_works(tmp_path, root, server):
    [script] = examples(root / "docs/protocol.md", server)
    subprocess.run([sys.executable, "-c", script], check=True)
    run = Run(tmp_path / "runs/embryo-1")
    assert (run.info.state, run.summary().frames) == ("finished", 5)


def test_the_python_pages_examples_work(tmp_path, root, server, movie, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"stacks": movie.images}
    for script in examples(root / "docs/python.md", server):
        exec(script, names)
    assert len(names["nuclei"]) == sum(len(frame.nuclei) for frame in names["final"]) == 36


def test_runs_are_spread_over_the_cards_that_work(tmp_path, movie, caplog):
    class Card(Cpu):
        def __init__(self, description):
            super().__init__()
            self.description = description

        def twins(self):
            return [taken, lambda: Card("second")]

    def taken():
        raise RuntimeError("the card is busy")

    with Server(tmp_path, "tcp://127.0.0.1:*", Config(), Card("first")) as server:
        senders = {}
        for name in "abcde":
            if name == "d":
                senders.pop("a").close()
                senders.pop("c").close()
            senders[name] = Sender(server.endpoint, name=name)
            senders[name].send(movie.images[0][7])
            senders[name].wait()
        for sender in senders.values():
            sender.close()
    cards = [Run(tmp_path / name).info.device_description for name in "abcde"]
    assert cards == ["first", "second", "first", "first", "first"]
    assert "the card is busy" in caplog.text
