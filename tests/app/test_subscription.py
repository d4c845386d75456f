"""What a server makes of a stream besides tracks: updates, other channels, skewed stacks."""

import csv
import re
import threading
import time

import numpy as np
import pytest
import tifffile
from ndstorage import NDRAMDataset

from livelineage import Hook, MicroscopeError, Run, Sender, SenderError, Subscription, rules
from livelineage.acquisition import Frame, StreamInfo
from livelineage.acquisition.notes import Incident
from livelineage.acquisition.updates import places
from livelineage.announcer import Announcer
from livelineage.export import export
from livelineage.server import subscribers
from livelineage.tracker import NUCLEUS, FinalFrame, FrameResult


def send(server, movie, name="embryo"):
    with Sender(server.endpoint, name=name, voxel_size=movie.voxel_size, interval_s=30) as sender:
        for image in movie.images:
            sender.send(image)


def test_a_subscriber_gets_every_frame_provisional_then_final(tmp_path, server, movie):
    with Subscription(server.endpoint, name="embryo") as subscription:
        assert subscription.get(0.1) is None
        send(server, movie, "another")
        send(server, movie)
        *updates, last = subscription
    assert [update.provisional.t for update in updates] == list(range(9))
    assert (last.provisional, subscription.missed) == (None, 0)
    final = [frame for update in (*updates, last) for frame in update.final]
    stored = Run(tmp_path / "runs/embryo").nuclei()
    np.testing.assert_array_equal(np.concatenate([frame.nuclei for frame in final]), stored)
    newest = updates[-1].provisional
    assert (newest.time_s, newest.interval_s, newest.shape) == (240, 30, movie.images[0].shape)
    np.testing.assert_allclose([newest.drift_um, final[-1].drift_um], [(0, 0, 3.2)] * 2, atol=0.2)
    ahead = places(updates[-1].predicted) - places(newest.nuclei)
    np.testing.assert_allclose([*ahead, *newest.moves], [(0, 0, 0.4)] * 8, atol=0.25)


def test_a_slow_subscriber_is_told_what_it_missed(server, movie, monkeypatch):
    monkeypatch.setattr(subscribers, "KEPT_UPDATES", 3)
    send(server, movie)
    with Subscription(server.endpoint, name="embryo") as subscription:
        assert ([update.index for update in subscription], subscription.missed) == ([7, 8, 9], 7)
    monkeypatch.setattr(subscribers, "KEPT_AFTER_END_S", 0)

    def ask_until_refused():  # the server frees a run's updates only once a second
        for _ in range(300):
            with Subscription(server.endpoint, name="embryo") as late:
                late.get()
            time.sleep(0.1)

    with pytest.raises(SenderError, match="disk"):
        ask_until_refused()


def test_events_are_announced_once_and_taken_back():
    """Track 0 divides into 2 and 3, until 3 is withdrawn. Track 1 ends; track 4 at the edge."""

    def rows(t, *nuclei):
        table = np.zeros(len(nuclei), NUCLEUS)
        table[["id", "parent_id", "track_id", "x_voxel"]] = list(nuclei)
        table[["t", "y_voxel", "radius", "division_confidence"]] = t, 50, 3, 0.8
        return table

    first, none = rows(0, (0, -1, 0, 50), (1, -1, 1, 20), (4, -1, 4, 98)), np.zeros(0, NUCLEUS)
    mended, updates = rows(1, (2, 0, 0, 45)), []
    announcer = Announcer(StreamInfo(), updates.append)
    for t, (nuclei, revised, withdrawn) in enumerate(
        [
            (first, none, []),
            (rows(1, (2, 0, 2, 45), (3, 0, 3, 55)), none, []),
            (rows(2, (5, 2, 0, 45)), mended, [3]),
        ]
    ):
        result = FrameResult(t, nuclei, None, (), revised, np.array(withdrawn, int), None)
        announcer.add(Frame(np.zeros((100, 100))), result, nuclei)
    announcer.finish([FinalFrame(0, first, None), FinalFrame(1, mended, None)])

    def told(frame):
        return frame.events[["kind", "track_id", "t", "withdrawn"]].tolist()

    ended = [("death", 1, 1, False), ("exit", 4, 1, False)]
    assert [told(update.provisional) for update in updates[:3]] == [
        [],
        [("division", 0, 1, False), *ended],
        [("division", 0, 1, True)],
    ]
    assert [told(frame) for frame in updates[3].final] == [[], ended]


def reporter_of(movie, t):
    """Nucleus i glows by 100 i, on a background that rises across the image."""
    grid = np.moveaxis(np.indices(movie.images[0].shape), 0, -1) * movie.voxel_size
    inside = [np.linalg.norm(grid - centre, axis=-1) < 4 for centre in movie.centres[t]]
    return (300 + 10 * grid[..., 2] + np.tensordot([0, 100, 200, 300], inside, 1)).astype(np.uint16)


def test_other_channels_are_measured_above_their_background(tmp_path, server, movie):
    name = 'GFP, "grün"'
    with Sender(
        server.endpoint, name="two", voxel_size=movie.voxel_size, channels=[name]
    ) as sender:
        for t, image in enumerate(movie.images):
            sender.send(image, channels={name: reporter_of(movie, t)} if t % 2 else {})
    export(Run(tmp_path / "runs/two"), tmp_path / "two.csv")
    with (tmp_path / "two.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 36
    for row in rows:
        t, level = int(row["t"]), row[f"intensity_{name}"]
        which = np.linalg.norm(movie.centres[t] - [float(row[a]) for a in "zyx"], axis=1).argmin()
        assert float(level) == pytest.approx(100 * which, abs=30) if t % 2 else level == ""


def test_track_measures_a_files_other_channels(tmp_path, cli, movie, device):
    stacks = [np.stack([reporter_of(movie, t), movie.images[t]], 1) for t in range(2)]
    tifffile.imwrite(
        tmp_path / "two.tif", np.array(stacks), imagej=True, metadata={"axes": "TZCYX"}
    )
    cli("track", "two.tif", "--channel", 1, "--voxel-size", *movie.voxel_size, "--out", "run")
    levels = np.sort(Run(tmp_path / "run").nuclei()["intensity_0"])
    np.testing.assert_allclose(levels, np.repeat([0, 100, 200, 300], 2), atol=30)


@pytest.mark.parametrize("scan", [0.9, -0.9])
def test_a_skewed_stack_is_placed_by_its_affine(tmp_path, server, scan):
    """The stage scans along y, through a light sheet that is tilted by 30 degrees."""
    affine = np.array([[0, 0.25, 0], [scan, 0.25 * 3**0.5, 0], [0, 0, 0.5]])
    voxels = np.array([(z, y, x) for z in (15, 40) for y in (22, 50) for x in (20, 44)], float)
    grid, rng = np.moveaxis(np.indices((56, 72, 64)), 0, -1) @ affine.T, np.random.default_rng(0)
    offsets = [np.array([0.5 * t, t, -t]) for t in range(3)]
    with Sender(server.endpoint, name="skewed", affine=affine) as sender:
        for offset in offsets:
            squares = (((grid + offset - centre) ** 2).sum(-1) for centre in voxels @ affine.T)
            light = sum(np.exp(-((square / 6) ** 1.5)) for square in squares)
            sender.send(rng.poisson(100 + 400 * light).astype(np.uint16), offset_um=offset)
    run = Run(tmp_path / "runs/skewed")
    assert (run.summary().nuclei, run.summary().linked, run.info.length_unit) == (24, 16, "um")
    assert (run.folder / "tracks.png").exists()
    for frame, offset in zip(run.frames(), offsets, strict=True):
        found = places(frame.nuclei)
        assert np.linalg.norm(found[:, None] - voxels @ affine.T, axis=2).min(0).max() < 0.4
        own = np.column_stack([frame.nuclei[f"{axis}_voxel"] for axis in "zyx"])
        np.testing.assert_allclose(own @ affine.T + offset, found, atol=1e-9)


def test_notes_of_the_greatest_size_all_arrive(tmp_path, server, movie):
    notes = [Incident(time_s=i, detail="\x01" * 500) for i in range(50)]
    with Sender(server.endpoint, name="noted", voxel_size=movie.voxel_size) as sender:
        sender.send(movie.images[0])
        for note in notes:
            sender.note(note)
    assert Run(tmp_path / "runs/noted").incidents() == notes


EVENTS = [{"axes": {"z": z}, "z": 1.5 * z} for z in range(14)]


def feed(hook, images, first=0):
    for t, image in enumerate(images, first):
        for z, plane in enumerate(image):
            metadata = {"Axes": {"time": t, "z": z}}
            assert hook.process(plane, metadata) == (plane, metadata)


def test_images_that_stay_in_memory_are_no_error(server, movie, caplog):
    with Hook(EVENTS, name="unsaved", endpoint=server.endpoint, pixel_size_um=0.5) as hook:
        hook.saved({}, NDRAMDataset())
        feed(hook, movie.images[:1])
    assert (hook.problems, "will not be tracked" in caplog.text) == ([], False)


def test_nothing_that_goes_wrong_reaches_the_acquisition(tmp_path, server, movie):
    def fail(_):
        raise KeyError("laser")

    release = threading.Event()
    always = {"when": lambda _: True}
    faulty = [
        rules.Rule(name="bad event", when=fail, do=print),
        rules.Rule(name="bad action", **always, do=fail),
        rules.Rule(name="stale", **always, do=pytest.fail, expires_s=0.01, cooldown_s=1e6),
        rules.Rule(name="stuck", **always, do=lambda _: release.wait()),
    ]
    faulty.insert(0, rules.Rule(name="slow", **always, do=lambda _: release.wait(0.02)))
    with Hook(
        EVENTS, name="rough", endpoint=server.endpoint, pixel_size_um=0.5, rules=faulty
    ) as hook:
        feed(hook, movie.images[:3])
        assert hook.process(None, None) == (None, None)
        feed(hook, [movie.images[3][:, :9], movie.images[4][:-1], movie.images[5]], first=3)
        release.set()
    run = Run(tmp_path / "runs/rough")
    assert (hook.problems, run.summary().frames) == ([], 5)
    outcomes = {each.rule: each.outcome for each in run.triggers()}
    assert outcomes == {"slow": "done", "bad action": "failed", "stale": "expired", "stuck": "done"}
    text = " ".join(incident.detail for incident in run.incidents())
    for part in ("'bad event' failed: KeyError", "unlike the first", "lacks 1 of 14 planes"):
        assert text.count(part) == 1


def test_a_callback_is_aimed_ahead_and_final_results_fire_later(tmp_path, server, movie):
    targets = []

    def one_cell(frame):
        return (frame.nuclei["track_id"] == 0) & (frame.t >= 2)

    aimed = [
        rules.Rule(name="now", when=one_cell, do=targets.append),
        rules.Rule(name="final", when=one_cell, do=targets.append, on="final"),
        rules.Rule(
            name="ahead", when=one_cell, do=rules.Call(function=targets.append, delay_s=1e3)
        ),
    ]
    with Hook(EVENTS, name="aim", endpoint=server.endpoint, pixel_size_um=0.5, rules=aimed) as hook:
        feed(hook, movie.images)
    now, ahead, final = targets
    run = Run(tmp_path / "runs/aim")
    x = run.nuclei()["x"][run.nuclei()["track_id"] == 0]
    assert [(each.rule, each.t) for each in run.triggers()] == [
        ("now", 2),
        ("ahead", 2),
        ("final", 2),
    ]
    assert x[2] <= now.place_um[2] <= ahead.place_um[2] == pytest.approx(x[4], abs=0.45)
    assert final.place_um[2] > x[6]  # where the cell is now, not where it fired
    np.testing.assert_allclose(np.multiply(now.voxel, movie.voxel_size), now.place_um)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"pixel_size_um": 0}, "give pixel_size_um"),
        ({"name": "taken"}, "already exists"),
        ({"rules": [rules.Rule(name="r", when=rules.Drift(), do=rules.Recentre())]}, "only call"),
        (
            {"rules": [rules.Rule(name="r", when=rules.Reporter(channel="x", threshold=1), do=id)]},
            "reads channel 'x'",
        ),
    ],
)
def test_a_hooks_mistakes_show_before_the_acquisition(tmp_path, server, options, cause):
    (tmp_path / "runs/taken/precious").mkdir(parents=True)
    with pytest.raises(MicroscopeError, match=re.escape(cause)):
        Hook(EVENTS, **{"name": "new", "endpoint": server.endpoint, "pixel_size_um": 1} | options)
