import io
import itertools
import json
import socket
import time
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from livelineage import Run, RunError, Tracker
from livelineage.acquisition.stream import Frame, StreamInfo
from livelineage.config import Config
from livelineage.curation import Editor, Index, doubts
from livelineage.images import ImageSource
from livelineage.page import server as page_server
from livelineage.page import tree
from livelineage.page.address import listen
from livelineage.page.api import Api
from livelineage.previews import PREVIEWS, Album, Volume, previewer
from livelineage.previews.album import AlbumWriter
from livelineage.previews.volume import fingerprint
from livelineage.recorder import Recorder

DELETE = json.dumps({"action": "delete", "revision": [0, 0], "t": 0, "id": 0})
JSON = {"Content-Type": "application/json"}


def fetch(server, path, body=None, headers=()):
    with closing(HTTPConnection(*server.socket.getsockname())) as connection:
        connection.request("GET" if body is None else "POST", path, body, dict(headers))
        response = connection.getresponse()
        return response.status, response.read(), response.headers


def ask(api, route, **query):
    """What the page would decode."""
    query = {"run": "run"} | {key: str(value).strip("()") for key, value in query.items()}
    kind, body = api.get(f"/api/{route}", query)
    if kind == "application/json":
        return json.loads(body)
    length = int.from_bytes(body[:8], "little")
    facts, offset = json.loads(body[8 : 8 + length]), 8 + length
    for name, dtype, size in facts["arrays"]:
        facts[name] = np.frombuffer(body, dtype, size, offset := offset + -offset % 8)
        offset += facts[name].nbytes
    return facts


def brightest(picture, axes):
    """The middle of the bright part of a picture, in micrometres."""
    pixels, (low, high) = (
        np.asarray(Image.open(io.BytesIO(picture["jpeg"]))),
        np.array(picture["box"]),
    )
    shares = (np.argwhere(pixels > 150).mean(axis=0) + 0.5) / pixels.shape
    return (low + (high - low) * np.insert(shares, 3 - sum(axes), 0))[list(axes)]


@pytest.fixture
def served(show, tmp_path, write_run, crossing):
    return show(write_run(tmp_path / "runs/run", crossing).parent)


@pytest.fixture
def record(tmp_path, device, movie):
    def track(frames, voxel_size=movie.voxel_size, state="finished", **stream):
        info = StreamInfo(voxel_size=voxel_size, **stream)
        recorder = Recorder(tmp_path / "run", info, Config(), device)
        for frame in frames:
            recorder.add(frame if isinstance(frame, Frame) else Frame(frame))
        recorder.close(state)
        return tmp_path / "run"

    return track


@pytest.fixture(autouse=True)
def every_preview(monkeypatch):
    """However loaded the machine and however full its disk."""
    monkeypatch.setattr(previewer, "_MOST_WAITING", 100)
    monkeypatch.setattr(previewer, "EXTRAS_SHARE", 1e9)
    monkeypatch.setattr(previewer, "_RESERVE_BYTES", 0)


@pytest.mark.parametrize(
    ("path", "body", "headers", "status"),
    [
        ("/api/runs", None, {"Host": "localhost:8000"}, 200),  # through a tunnel
        ("/api/runs", None, {"Host": "[::1]:8000"}, 200),
        ("/api/runs", None, {"Host": "127.0.0.1.other.test"}, 403),
        ("/api/runs", None, {"Sec-Fetch-Site": "same-site"}, 403),
        ("/api/edit?run=run", DELETE, JSON | {"Origin": "http://other.test"}, 403),
        ("/api/edit?run=run", DELETE, JSON | {"Origin": "null"}, 403),
        ("/api/edit?run=run", DELETE, {"Content-Type": "text/plain"}, 415),
        ("/api/edit?run=run", "", JSON | {"Content-Length": "5000"}, 413),
        ("/api/edit?run=run", "[" * 4000, JSON, 400),
        ("/api/edit?run=run", DELETE.replace("[0, 0]", "[1, 1]"), JSON, 400),
        ("/api/edit?run=run", DELETE.replace("delete", "relink"), JSON, 400),
        ("/api/edit?run=run", None, {}, 404),
        ("/api/state?run=../runs/run", None, {}, 400),
        ("/api/frame?run=run&t=99", None, {}, 400),
        ("/api/image?run=run&low=nan,0,0&high=1,1,1", None, {}, 400),
        ("/../run/run.sqlite", None, {}, 404),
    ],
)
def test_requests_are_checked(served, tmp_path, path, body, headers, status):
    answer = fetch(served, path, body, headers)
    assert answer[0] == status
    assert "frame-ancestors 'none'" in answer[2]["Content-Security-Policy"]
    assert not (tmp_path / "runs/run/edits.sqlite").exists()


def test_beyond_loopback_every_request_for_data_needs_the_token(show, tmp_path, monkeypatch):
    monkeypatch.setattr(page_server, "is_loopback", lambda host: False)
    server = show(tmp_path)
    token = server.url.split("#token=")[1]
    assert len(token) >= 32
    assert token != show(tmp_path).token
    statuses = [
        fetch(server, "/api/runs", None, {"Authorization": f"Bearer {each}"})[0]
        for each in ("", "é", token[:-1], token)
    ]
    assert statuses == [401, 401, 401, 200]


def test_bad_addresses_runs_and_images_are_named(cli, tmp_path, write_run, crossing, movie):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for address in (f"127.0.0.1:{taken.getsockname()[1]}", "8000", "127.0.0.1:port"):
            with pytest.raises(RunError, match="pass another --page"):
                listen(address)
    write_run(tmp_path / "run", crossing)
    assert "not the one that was tracked" in cli("view", "run", "--images", movie.folder, status=1)


def test_the_queue_holds_the_least_confident_first_and_follows_edits(tmp_path, write_run, crossing):
    frames = [list(rows) for rows in crossing]
    frames[2].append((40, -1, 99, 50, 0.995))  # it leaves at the edge, which is no doubt
    editor = Editor(write_run(tmp_path / "run", frames))
    index = Index(editor.run.folder)

    def queue(*arguments):
        return [(kind.decode(), id) for kind, _, id, _ in index.queue(*arguments).tolist()]

    assert queue(5) == [("link", 2), ("link", 12), ("end", 31), ("start", 30), ("division", 4)]
    assert queue(9, ["end"]) == [("end", 31)]
    editor.accept(2, 2)
    editor.end(2, 31)
    editor.accept(4, 5)
    editor.delete(1, 1)
    assert queue(4) == [("start", 12), ("end", 0), ("start", 30), ("link", 31)]
    fresh = Index(editor.run.folder).frames()
    assert [each.roots.tolist() for each in index.frames()] == [e.roots.tolist() for e in fresh]
    assert fresh[4].roots.tolist() == [10, 10, 12]


def test_frames_that_a_resumed_run_would_change_cannot_be_edited(record, movie):
    editor = Editor(record(movie.images[:7], state="interrupted"))
    assert editor.run.unsettled() == range(2, 7)
    assert set(Index(editor.run.folder).queue(100)["t"]) <= {0, 1}
    with pytest.raises(RunError, match="resumed"):
        editor.delete(2, editor.run.frame(2).nuclei["id"][0])
    lasting = editor.run.frame(2).nuclei["track_id"].min()
    editor.background(0, int(lasting))
    assert [change.t for change in editor.log.changes()] == [0, 1]


def test_a_lineage_that_is_too_large_is_cut_around_the_selection(
    tmp_path, write_run, crossing, monkeypatch
):
    api = Api(write_run(tmp_path / "run", crossing))
    whole = ask(api, "tree")
    links = dict(zip(whole["id"], np.append(whole["id"], -1)[whole["up"]], strict=True))
    assert links == {row[0]: row[1] for rows in crossing for row in rows}
    assert ask(api, "tree", t=1, id=30, alone=True)["id"].tolist() == [30, 31]
    monkeypatch.setattr(tree, "MAX_NUCLEI", 2)
    part = ask(api, "tree", t=4, id=5)
    assert (part["id"].tolist(), part["cut"]) == ([10, 11, 2, 3, 5], True)


def test_pictures_lie_where_the_nuclei_are_from_every_source(record, movie, monkeypatch, tmp_path):
    monkeypatch.setattr(doubts, "certainty", lambda rows: np.where(rows["id"] % 4, 1, 0.5))
    monkeypatch.setattr(previewer, "_STACK_EVERY_S", 1e9)
    folder = record(movie.images)
    bare, full = Api(folder), Api(folder, ImageSource([str(movie.folder)]))
    for axes in ((1, 2), (0, 2), (0, 1)):
        picture = ask(bare, "image", t=4, axis=3 - sum(axes))
        expected = movie.centres[4].mean(axis=0)[list(axes)]
        np.testing.assert_allclose(brightest(picture, axes), expected, atol=0.5)

    doubt = Index(folder).queue(100)
    _, t, nucleus, _ = doubt[doubt["t"] == 4][0].item()
    frame = ask(bare, "frame", t=t)
    place = np.array([frame[axis][frame["id"] == nucleus][0] for axis in "zyx"], float)
    box = {"low": tuple((place - 5).tolist()), "high": tuple((place + 5).tolist()), "close": True}
    for api, source in ((bare, "crop"), (full, "saved")):
        picture = ask(api, "image", t=t, **box)
        assert picture["source"] == source
        np.testing.assert_allclose(brightest(picture, (1, 2)), place[1:], atol=0.5)
    assert ask(bare, "image", t=0, **box)["source"] == "stack"

    (folder / PREVIEWS).write_bytes(b"damaged" * 1000)
    assert [ask(api, "image", t=4)["source"] for api in (bare, full)] == ["none", "projection"]


def test_only_the_images_that_were_tracked_are_shown(record, movie, tmp_path):
    file, plane = tmp_path / "movie.tif", {"low": (10, 0, 0), "high": (10, 99, 99)}
    other = np.zeros_like(movie.images[0])
    stacks = np.stack([[other, movie.images[t]] for t in (0, 2)], 0).swapaxes(1, 2)
    tifffile.imwrite(file, stacks, imagej=True, metadata={"axes": "TZCYX"})
    api = Api(record(movie.images[:2], images=str(file)))
    picture = ask(api, "image", t=0, **plane)
    assert picture["source"] == "saved"
    np.testing.assert_allclose(brightest(picture, (1, 2)), movie.centres[0].mean(0)[1:], atol=0.5)
    assert "not the one" in ask(api, "image", t=1, **plane)["problem"]


def test_a_stage_move_keeps_nuclei_on_their_image(record, movie):
    moved = Frame(np.roll(movie.images[1], 10, axis=2), offset_um=(0, 0, -5))
    api = Api(folder := record([movie.images[0], moved]))
    frame = ask(api, "frame", t=1)
    assert frame["x"].mean() == pytest.approx(brightest(ask(api, "image", t=1), (1, 2))[1], abs=0.5)
    edit = {"action": "add", "revision": (0, 0), "t": 1, "place": (9, 3, 7)}
    api.post("/api/edit", {"run": "run"}, json.dumps(edit).encode())
    assert Run(folder).frame(1).nuclei[-1][["x", "x_voxel"]].item() == (2, 14)


@pytest.mark.parametrize(
    ("change", "voxel_size", "amiss"),
    [
        (lambda image: image, (1.5, 0.5, 0.5), []),
        (lambda image: image[7], (0.5, 0.5), []),
        (lambda image: image.clip(max=350), (1.5, 0.5, 0.5), ["Saturated pixels"]),
        (lambda image: image, (6, 0.5, 0.5), ["Depth over width"]),
        (lambda image: 0 * image, (1.5, 0.5, 0.5), ["Nuclei found"]),
    ],
)
def test_the_first_frame_is_checked(record, movie, change, voxel_size, amiss):
    findings = ask(Api(record([change(movie.images[0])], voxel_size)), "check")
    assert [each["label"] for each in findings if each["advice"]] == amiss


def test_missed_nuclei_are_noticed(record, movie):
    editor = Editor(record(movie.images[:1]))
    for nucleus in (0, 1):
        editor.delete(0, nucleus)
    [finding] = (each for each in ask(Api(editor.run.folder), "check") if each["advice"])
    assert finding["label"] == "Bright signal outlined"
    assert 35 < int(finding["value"].rstrip("%")) < 65


def test_a_busy_tracker_gets_only_the_projection(record, movie, monkeypatch):
    monkeypatch.setattr(previewer, "EXTRAS_SHARE", 1e-9)
    album = Album(record(movie.images[:3]))
    kinds = [[kind for kind in ("z", "y", "stack") if album.facts(t, kind)] for t in (0, 2)]
    assert kinds == [["z", "y", "stack"], ["z"]]


@pytest.mark.parametrize(("served", "side"), [(True, 256), (False, 512)])
def test_a_fast_live_stream_gets_smaller_pictures(record, movie, monkeypatch, served, side):
    folder, ticks = record([movie.images[0][7]], (0.5, 0.5)), itertools.count()
    clock = SimpleNamespace(monotonic=lambda: next(ticks) / 1000, thread_time=time.thread_time)
    monkeypatch.setattr(previewer, "time", clock)
    monkeypatch.setattr(previewer, "_MOST_WAITING", 100)
    image = np.full((512, 512), 100, np.uint16)
    image[1, 1:20:2] = 4095  # between the samples of a smaller picture
    result = Tracker(device="cpu").step(image)
    with closing(previewer.Previewer(folder, served=served)) as previews:
        for t in range(60):
            previews.add(Frame(image), replace(result, t=t))
    facts = [Album(folder).facts(t, "z") for t in range(60)]
    assert (facts[0]["shape"][-1], facts[-1]["shape"][-1]) == (512, side)
    assert {(each["clipped"], each["fingerprint"]) for each in facts} == {(10, fingerprint(image))}


def test_previews_leave_a_nearly_full_disk_alone(record, movie, monkeypatch, caplog):
    monkeypatch.setattr(previewer, "_RESERVE_BYTES", 2**62)
    folder = record(movie.images[:2])
    assert (len(Run(folder).nuclei()), (folder / PREVIEWS).exists()) == (8, False)
    assert caplog.text.count("Previews") == 1


def test_previews_are_thinned_evenly_to_stay_within_their_quota(tmp_path):
    writer, rng = AlbumWriter(tmp_path, quota_bytes=300_000), np.random.default_rng(0)
    for t in range(101):
        for kind in ("z", "crops"):
            writer.put(t, kind, [Volume.of(rng.random((120, 120)))])
        writer.commit(t, t)
    writer.close()
    kept = [t for t in range(101) if Album(tmp_path).facts(t, "z")]
    assert (tmp_path / PREVIEWS).stat().st_size < 350_000
    assert (kept[0], kept[-1]) == (0, 100)
    assert np.diff(kept).max() <= 8


@settings(max_examples=20)
@given(
    st.tuples(*[st.sampled_from([1, 3, 40])] * 3) | st.just((2001, 40, 2)),
    st.sampled_from(["u1", ">u2", "i4", "f2", "f8", "?"]),
)
def test_any_volume_comes_back_from_the_album(tmp_path_factory, shape, dtype):
    z, y, x = np.indices(shape)
    data = (20 + z % 50 + y + x).astype(dtype)
    writer = AlbumWriter(folder := tmp_path_factory.mktemp("album"))
    writer.put(0, "stack", [Volume.of(data)])
    writer.commit(0, 0)
    writer.close()
    [volume] = Album(folder).volumes(0, "stack")
    assert abs(volume.data - data).mean() < 2
