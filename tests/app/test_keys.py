import time
from contextlib import suppress

import pytest
import zmq
from zmq.utils.monitor import recv_monitor_message

from livelineage import Run, RunError, Sender, SenderError, Subscription
from livelineage.acquisition import protocol
from livelineage.acquisition.connection import connect
from livelineage.acquisition.keys import KeyFile, KeyFileError, add_client, is_local
from livelineage.acquisition.notes import Trigger
from livelineage.config import Config
from livelineage.server import Server

FAILED = (
    zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)


@pytest.fixture
def key(tmp_path):
    return add_client(tmp_path / "keys", "microscope")


@pytest.fixture
def guarded(tmp_path, key, device):
    with Server(
        tmp_path / "runs", "tcp://127.0.0.1:*", Config(), device, keys=key.parent
    ) as server:
        yield server


def handshake(socket, endpoint):
    """Whether a new connection of a socket is let in."""
    with suppress(zmq.ZMQError):  # it may have been turned away already
        socket.disconnect(endpoint)
    with socket.get_monitor_socket(FAILED | zmq.EVENT_HANDSHAKE_SUCCEEDED) as monitor:
        socket.connect(endpoint)
        event = recv_monitor_message(monitor)["event"]
        socket.disable_monitor()
    return event == zmq.EVENT_HANDSHAKE_SUCCEEDED


def test_one_command_makes_private_keys_and_overwrites_none(tmp_path, cli):
    assert "--keys keys" in cli("keys", "keys")
    files = {file: file.read_bytes() for file in tmp_path.glob("keys/*.key")}
    assert [file.stat().st_mode & 0o077 for file in files] == [0, 0]
    assert "has a key already" in cli("keys", "keys", status=1)
    second = KeyFile.read(add_client(tmp_path / "keys", "laptop"))
    assert second.server == KeyFile.read(tmp_path / "keys/server.key").public
    assert files == {file: file.read_bytes() for file in files}
    for name in ("../up", "server", ""):
        with pytest.raises(KeyFileError, match="name"):
            add_client(tmp_path / "keys", name)


@pytest.mark.parametrize("stranger", ["no key", "unknown key", "withdrawn key"])
def test_a_stranger_can_neither_send_nor_hear_nor_forge(tmp_path, guarded, key, movie, stranger):
    """The stranger knows the server's public key, and even the run's token."""
    own = None
    if stranger == "unknown key":
        KeyFile.create(own := tmp_path / "own.key", KeyFile.read(key).server)
    elif stranger == "withdrawn key":
        own = add_client(key.parent, "former")
        (key.parent / "clients/former.pub").unlink()
    endpoint, image = guarded.endpoint, movie.images[0][7]
    with Sender(endpoint, name="run", key=key) as sender:
        sender.send(image)
        with Subscription(endpoint, name="run", key=key) as updates:
            assert len(updates.get().provisional.nuclei) == 4
        with connect(endpoint, 2**20, own) as socket:
            assert not handshake(socket, endpoint)
            forged = Trigger(
                number=0, rule="x", t=0, cause="", time_s=0, latency_ms=0, outcome="done", detail=""
            )
            with suppress(zmq.ZMQError):
                socket.disconnect(endpoint)
            socket.immediate = 0  # so that the message is queued for the handshake
            socket.connect(endpoint)
            ping = protocol.Ping(token=sender.token, sent=0, notes=(forged,))
            with suppress(zmq.Again):  # turned away already: a blocking send would wait for ever
                socket.send(protocol.encode(ping), zmq.NOBLOCK)
            with Subscription(endpoint, name="run", key=own) as updates:
                assert updates.get(0.5) is None
            intruder = Sender(endpoint, name="intruder", key=own, timeout_s=0.5)
            intruder.send(image)
            with pytest.raises(SenderError, match="no server answered"):
                intruder.close()
    assert [path.name for path in tmp_path.glob("runs/*")] == ["run"]
    assert Run(tmp_path / "runs/run").triggers() == []


def test_a_client_that_was_turned_away_gets_in_once_its_key_is_known(
    tmp_path, guarded, key, movie, monkeypatch, caplog
):
    monkeypatch.setattr("livelineage.acquisition.connection._REDIAL_S", 0.5)
    known = key.parent / "clients/microscope.pub"
    aside = known.rename(tmp_path / "aside")
    with (
        Sender(guarded.endpoint, name="run", key=key) as sender,
        Subscription(guarded.endpoint, name="run", key=key) as updates,
    ):
        sender.send(movie.images[0][7])
        assert updates.get(0.3) is None
        while "Turned away" not in caplog.text:
            time.sleep(0.05)
        aside.rename(known)
        assert len(updates.get(120).provisional.nuclei) == 4
    assert Run(tmp_path / "runs/run").summary().frames == 1


def test_a_client_hears_no_results_from_an_impostor(tmp_path, guarded, key, server):
    with connect(guarded.endpoint, 2**20, key) as socket:
        assert handshake(socket, guarded.endpoint)
    other = add_client(tmp_path / "other", "microscope")
    (key.parent / "clients/other.pub").write_text(KeyFile.read(other).public)
    for endpoint, file in ((guarded.endpoint, other), (server.endpoint, key)):
        with connect(endpoint, 2**20, file) as socket:
            assert not handshake(socket, endpoint)


def test_only_loopback_counts_as_local():
    assert all(
        map(is_local, ["tcp://127.0.0.1:*", "tcp://localhost:1", "tcp://[::1]:1", "ipc://x"])
    )
    for host in ("*", "0.0.0.0", "eth0", "127.example", "192.0.2.1", "127.0.0.1:0;192.0.2.1"):
        assert not is_local(f"tcp://{host}:5871")


def test_both_sides_refuse_to_go_without_keys(tmp_path, server, device, key, monkeypatch):
    for module in ("acquisition.connection", "server.listener"):  # as if loopback were a network
        monkeypatch.setattr(f"livelineage.{module}.is_local", lambda _: False)
    with pytest.raises(RunError, match="livelineage keys"):
        Server(tmp_path, "tcp://127.0.0.1:*", Config(), device)
    for client in (Sender, Subscription):
        with pytest.raises(SenderError, match="livelineage keys"):
            client(server.endpoint, name="run")
    (tmp_path / "cut.key").write_text(key.read_text()[:60])
    for file, cause in (("keys/server.key", "server's own"), ("cut.key", "not a key")):
        with pytest.raises(SenderError, match=cause):
            Sender(server.endpoint, name="run", key=tmp_path / file)
