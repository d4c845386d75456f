"""The sender against a socket that the test answers by hand. Real servers are in tests/app."""

import json
from contextlib import suppress

import numpy as np
import pytest
import zmq

from livelineage import Sender, SenderError
from livelineage.acquisition import Spill

IMAGE = np.arange(12, dtype=np.uint16).reshape(3, 4)


class Peer:
    def __init__(self, socket):
        self.socket = socket
        self.endpoint = socket.last_endpoint.decode()

    def expect(self, kind):
        """The next message of a kind. Repeated starts and pings may come first, frames may not."""
        while True:
            self.identity, header, *pixels = self.socket.recv_multipart()
            self.header = json.loads(header)
            if self.header["type"] == kind:
                return self.header, *pixels
            assert self.header["type"] != "frame"

    def status(self, count, credit, **more):
        counts = dict.fromkeys(["received", "tracked", "released"], count)
        reply = {"version": 1, "type": "status", "token": self.header["token"], "credit": credit}
        self.socket.send_multipart([self.identity, json.dumps(reply | counts | more).encode()])


@pytest.fixture
def peer():
    with zmq.Context() as context, context.socket(zmq.ROUTER) as socket:
        socket.linger, socket.rcvtimeo = 0, 60_000
        socket.bind("tcp://127.0.0.1:*")
        yield Peer(socket)


@pytest.fixture
def connect(peer):
    senders = []

    def make(**options):
        senders.append(Sender(peer.endpoint, name="embryo", timeout_s=0.3, **options))
        return senders[-1]

    yield make
    for sender in senders:
        with suppress(SenderError):
            sender.close()


def test_frames_are_copied_and_wait_for_credit(peer, connect):
    sender, buffer = connect(interval_s=30), IMAGE.copy()
    for _ in range(3):
        assert sender.send(buffer)
        buffer += 1  # as a camera reuses its buffer
    peer.expect("start")
    for index in range(3):
        peer.status(index, credit=index + 1)
        header, pixels = peer.expect("frame")
        assert (header["index"], header["time_s"]) == (index, 30 * index)
        assert pixels == (IMAGE + index).astype("<u2").tobytes()
        assert peer.expect("ping")[0]["sent"] == index + 1


def test_frames_lost_on_the_way_are_sent_again(peer, connect):
    connect().send(IMAGE)
    peer.expect("start")
    peer.status(0, credit=3)
    first = peer.expect("frame")
    peer.status(0, credit=3, resend=True)
    header, pixels = peer.expect("frame")
    assert (header["index"], pixels) == (0, first[1])


def test_a_full_memory_and_spill_skip_frames_loudly_and_keep_time(peer, connect, caplog, tmp_path):
    sender = connect(memory_limit=IMAGE.nbytes, spill=Spill(tmp_path, quota=0), interval_s=10)
    assert [sender.send(IMAGE) for _ in range(4)] == [True, True, True, False]
    assert (sender.backlog, sender.skipped) == (3, 1)
    assert "Frame 3 will not be tracked" in caplog.text
    assert "quota" in caplog.text
    peer.expect("start")
    peer.status(0, credit=3)
    peer.expect("frame"), peer.expect("frame"), peer.expect("frame")
    peer.status(3, credit=6)
    while sender.backlog:
        assert peer.expect("ping")[0]["skipped"] == 1
    assert sender.send(IMAGE)
    header, _ = peer.expect("frame")
    assert (header["index"], header["time_s"]) == (3, 40)


@pytest.mark.parametrize("image", [None, "text", np.zeros(5), np.zeros((2, 2), complex)])
def test_a_bad_frame_never_raises_into_the_acquisition(connect, image):
    sender = connect()
    assert not sender.send(image)
    assert sender.skipped == 1


def test_closing_reports_a_silent_server(connect):
    sender = connect()
    assert sender.send(IMAGE)
    with pytest.raises(SenderError, match="no server answered"):
        sender.close()
    assert not sender.send(IMAGE)


def test_the_acquisitions_own_error_is_not_hidden(connect):
    with pytest.raises(KeyError), connect():
        raise KeyError("camera")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"name": "../up"}, "name"),
        ({"voxel_size": (1, -1)}, "voxel_size"),
        ({"endpoint": "5871"}, "an endpoint looks like"),
    ],
)
def test_bad_arguments_fail_before_the_acquisition(peer, options, cause):
    with pytest.raises(SenderError, match=cause):
        Sender(**{"endpoint": peer.endpoint, "name": "embryo"} | options)
