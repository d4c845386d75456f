"""The loop through the real engines, with the demo devices imaging a simulated specimen."""

import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ndstorage import Dataset

from livelineage import Run
from livelineage.acquisition.updates import places
from livelineage.config import Config
from livelineage.images import RunImages
from livelineage.server import Server


def python(folder, *arguments):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=folder,
        timeout=300,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def scenario(folder, *arguments):
    python(folder, Path(__file__).with_name("scenarios.py"), *arguments)
    return pickle.loads((folder / "result.pickle").read_bytes())


def saved(folder):
    return Dataset(str(folder)).get_image_coordinates_list()


def matches(run, sightings):
    """For each frame, its nuclei in the order of the true cells, all of which must be found."""
    nuclei = [each for each in sightings if each.channel == "DAPI"]
    for frame, truth in zip(run.frames(), nuclei, strict=True):
        distances = np.linalg.norm(
            places(frame.nuclei) - frame.offset_um - truth.places[:, None], axis=2
        )
        assert distances.shape[0] == distances.shape[1]
        assert distances.min(axis=1).max() < 2
        yield frame.nuclei[distances.argmin(axis=1)], truth


def assert_identities_kept(run, sightings):
    assert len({tuple(nuclei["track_id"]) for nuclei, _ in matches(run, sightings)}) == 1


def times(sightings):
    stacks = np.array([each.time_s for each in sightings if each.channel == "DAPI"])
    return stacks - stacks[0]


@pytest.mark.parametrize("name", ["hooked", "listening"])
def test_a_hook_tracks_each_position_and_measures_the_reporter(tmp_path, server, name):
    problems, sightings = scenario(tmp_path, name, server.endpoint)
    assert problems == []
    for index in range(2):
        run, own = Run(tmp_path / f"runs/places-{index}"), sightings[4 * index : 4 * index + 4]
        assert (run.info.voxel_size, run.incidents()) == ((2, 0.8, 0.8), [])
        assert {frame.position for frame in run.frames()} == {index}
        assert_identities_kept(run, own)
        for nuclei, truth in matches(run, own):
            assert np.corrcoef(nuclei["intensity_FITC"], truth.reporter)[0, 1] > 0.9
    if name == "hooked":
        assert len(saved(tmp_path / "images/places_1")) == 96
        run = Run(tmp_path / "runs/sequenced")
        first, second = run.frames()
        assert (run.info.shape, run.incidents()) == ((12, 80, 80), [])
        assert second.time_s > first.time_s


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_specimen_that_drifts_three_fields_stays_in_view(tmp_path, server, mirrored):
    calibration, sightings = scenario(tmp_path, "drifting", server.endpoint, mirrored)
    assert calibration.mirrored == mirrored
    assert calibration.rotation_deg == pytest.approx(150 * mirrored, abs=2)
    travel = np.subtract(sightings[-1].stage, sightings[0].stage)
    assert np.hypot(*travel[:2]) > 3 * 64
    assert travel[2] > 24
    assert_identities_kept(Run(tmp_path / "runs/drift"), sightings)


def test_mitoses_are_imaged_fast_for_little_light(tmp_path, server):
    sightings, divisions = scenario(tmp_path, "dividing", server.endpoint)
    stacks = np.array([each.time_s for each in sightings])
    separations = [at for at, _ in divisions if at > stacks[1]]
    assert len(separations) >= 2
    # Real time enters the simulation, so a single mitosis can go either way.
    assert np.median(np.diff(stacks)[np.searchsorted(stacks, separations) - 1]) < 30
    assert len(stacks) <= 3 * 3600 / 20 / 2  # usually a fifth of them, but false alarms add up
    run = Run(tmp_path / "runs/mitoses")
    assert abs(run.summary().divisions - len(divisions)) <= 2
    assert any("the cell had divided" in trigger.detail for trigger in run.triggers())


class TestActions:
    @pytest.fixture(scope="class")
    @staticmethod
    def acted(tmp_path_factory, device):
        folder = tmp_path_factory.mktemp("acting")
        with Server(folder / "runs", "tcp://127.0.0.1:*", Config(), device) as server:
            results, targets = scenario(folder, "acting", server.endpoint)
        return results | {
            "targets": targets,
            "folder": folder,
            "run": lambda name: Run(folder / "runs" / name),
        }

    def test_each_is_obeyed_and_recorded_and_tracking_stays_right(self, acted):
        (report, sightings), run = acted["obeyed"], acted["run"]("obeyed")
        np.testing.assert_allclose(times(sightings), [0, 300, 600, 700, 800, 900, 1200], atol=15)
        assert_identities_kept(run, sightings)
        assert [(each.rule, each.t, each.track_id, each.outcome) for each in run.triggers()] == [
            ("extra", 1, 0, "done"),
            ("fast", 2, 0, "done"),
            ("call", 5, 0, "done"),
            ("stop", 6, None, "done"),
        ]
        assert all(each.latency_ms > 0 and "returned True" in each.cause for each in run.triggers())
        assert "changed 2 stack(s), until its time was up" in run.triggers()[1].detail
        assert len(saved(acted["folder"] / report.data_sets[0])) == 7 * 24 + 5

    def test_the_extra_stack_and_the_callback_hit_their_cell(self, acted):
        sightings, [target] = acted["obeyed"][1], acted["targets"]
        nuclei, truth = list(matches(acted["run"]("obeyed"), sightings))[5]
        [cell] = np.flatnonzero(nuclei["track_id"] == 0)
        [extra] = (each for each in sightings if each.channel == "Cy5")
        np.testing.assert_allclose(extra.places[cell], (4, 31.6, 31.6), atol=1.5)
        np.testing.assert_allclose(
            np.multiply(target.voxel, (2, 0.8, 0.8)), truth.places[cell], atol=1
        )

    def test_a_dry_run_changes_nothing(self, acted):
        report, sightings = acted["dry"]
        np.testing.assert_allclose(times(sightings), 300 * np.arange(7), atol=15)
        assert (report.extra_stacks, len({each.stage for each in sightings})) == (0, 1)
        assert [each.outcome for each in acted["run"]("dry").triggers()] == ["dry_run"] * 4

    def test_the_light_budget_binds_and_the_plan_goes_on(self, acted):
        np.testing.assert_allclose(times(acted["frugal"][1]), [0, 20, 40, 60, 300, 600], atol=15)
        fast, extra = acted["run"]("frugal").triggers()
        assert "until the light budget was spent" in fast.detail
        assert (extra.outcome, extra.detail) == ("declined", "the light budget is spent")

    def test_a_stack_beyond_the_limits_is_declined(self, acted):
        [trigger] = acted["run"]("fenced").triggers()
        assert (trigger.outcome, acted["fenced"][0].extra_stacks) == ("declined", 0)
        assert "limits" in trigger.detail

    def test_many_triggers_at_once_move_the_stage_one_step(self, acted):
        x, y, z = np.subtract(acted["crowd"][1][-1].stage, acted["crowd"][1][0].stage)
        assert len(acted["run"]("crowd").triggers()) == 5
        assert (np.hypot(x, y), abs(z) < 0.26) == (pytest.approx(0.5, abs=0.03), True)

    def test_each_position_has_its_own_run_and_rules(self, acted):
        for name, x in (("a", 0), ("b", 6)):
            own = [each for each in acted["places"][1] if round(each.stage[0]) == x]
            np.testing.assert_allclose(times(own), [0, 300, 600, 700, 800, 900], atol=15)
            assert_identities_kept(acted["run"](f"places-{name}"), own)

    @pytest.mark.parametrize("name", ["obeyed", "places-b", "resumed"])
    def test_a_run_finds_its_images_among_those_of_other_plans(self, acted, name):
        run = acted["run"](name)
        with RunImages(run) as images:
            shapes = [images[t].image.shape for t in range(len(images.movie))]
        assert shapes == [(12, 80, 80)] * run.summary().frames

    def test_a_name_that_is_used_again_gets_another_folder(self, acted):
        assert acted["run"]("dry").info.images == str(acted["folder"] / "images/dry-2")

    def test_an_extra_stack_that_would_delay_the_plan_gives_way(self, acted):
        np.testing.assert_allclose(times(acted["long"][1]), [0, 300, 600], atol=15)
        outcomes = [(each.rule, each.outcome) for each in acted["run"]("long").triggers()]
        assert outcomes == [("long", "expired"), ("short", "done")]

    def test_a_stopped_positions_run_ends_while_the_others_go_on(self, acted):
        first, second = acted["run"]("halved-a"), acted["run"]("halved-b")
        assert acted["states"] == ["finished", "running"]
        assert (first.summary().frames, second.summary().frames) == (1, 4)
        assert [(each.rule, each.outcome) for each in first.triggers()] == [("stop", "done")]
        assert (acted["halved"].problems, acted["halved"].resumable) == ([], False)

    def test_a_restart_keeps_to_new_limits_and_to_the_old_calibration(self, acted):
        assert "beyond the limits" in acted["narrowed"]
        offsets = [frame.offset_um for frame in acted["run"]("resumed").frames()]
        assert np.hypot(*offsets[1][1:]) > 1
        np.testing.assert_allclose(offsets[-1], offsets[1])

    def test_a_plan_that_cannot_run_spends_no_light(self, acted):
        causes = ["no preset 'GFP'", "not within the limits", "GB free", "pixels of 0.8", "exists"]
        for (message, stacks), cause in zip(acted["refusals"], causes, strict=True):
            assert (cause in message, stacks) == (True, 0), message

    def test_an_empty_field_gives_no_calibration(self, acted):
        message, x = acted["empty field"]
        assert ("bring nuclei into view" in message, round(x)) == (True, 300)


def test_killing_the_server_delays_no_exposure_and_loses_no_image(tmp_path, serve):
    report, sightings = scenario(tmp_path, "killing", serve.endpoint, serve.pid)
    assert serve.wait() == -signal.SIGKILL
    # On this clock all waiting for the server counts in full.
    np.testing.assert_allclose(times(sightings), 300 * np.arange(8), atol=2)
    assert len(saved(tmp_path / report.data_sets[0])) == 8 * 12
    assert "was not tracked in full" in report.problems[0]


def test_a_hardware_fault_is_reported_and_the_recording_goes_on(tmp_path, server):
    report = scenario(tmp_path, "failing", server.endpoint)
    run = Run(tmp_path / "runs/faulty")
    assert (report.stacks, report.missing_planes, run.summary().frames) == (6, 1 + 7, 5)
    assert sum(len(saved(tmp_path / folder)) for folder in report.data_sets) == 6 * 12 - 8
    assert len(set(run.nuclei()["track_id"])) == 5
    text = " ".join(incident.detail for incident in run.incidents())
    assert "1 plane(s) of time point 1 were not saved" in text
    assert "lacks 7 of 12 planes" in text


@pytest.fixture
def examples(tmp_path, root, server):
    """The examples, pointed at the test's own server."""
    for file in [*root.glob("examples/*.py"), root / "examples/plan.toml"]:
        text = file.read_text("utf-8").replace(
            "\nname = ", f"\nserver = '{server.endpoint}'\nname = ", 1
        )
        text = text.replace("Subscription(", f"Subscription('{server.endpoint}', ")
        for name in ('"hooked") as hook', '"beads")'):
            text = text.replace(f"name={name}", f"endpoint='{server.endpoint}', name={name}")
        (tmp_path / file.name).write_text(text, "utf-8")


def test_the_example_scripts_run(tmp_path, examples):
    python(tmp_path, "pycromanager_hook.py")
    assert "frame 4: 12 nuclei" in python(tmp_path, "subscribe.py", "hooked")
    python(tmp_path, "pymmcore_plus_hook.py")
    assert Run(tmp_path / "runs/beads").summary().frames == 3
    assert python(tmp_path, "ablate.py").count("Fire at track") == 1


def test_the_example_plan_runs_and_ctrl_c_keeps_everything(tmp_path, examples, cli, spawn, server):
    assert "livelineage calibrate" in cli("acquire", "plan.toml", status=1)
    assert "degrees to the image's x, mirrored" in cli("calibrate", "plan.toml", timeout=300)
    assert "--overwrite" in cli("calibrate", "plan.toml", status=1)
    with spawn("acquire", "plan.toml") as process:
        assert any("done: move the stage" in line for line in process.stdout)
        process.send_signal(signal.SIGINT)
        assert process.wait(300) == 130
    run = Run(tmp_path / "runs/adaptive")
    assert run.info.state == "interrupted"
    assert len(saved(tmp_path / "images/adaptive/adaptive_1")) == 20 * run.summary().frames
