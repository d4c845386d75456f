"""What test_microscope.py does with the real engines, each scenario in a process of its own.

Usage: scenarios.py NAME ENDPOINT [ARGUMENT]. The result is pickled to `result.pickle`.
"""

import os
import pickle
import signal
import sys
import time
from pathlib import Path

from livelineage import Hook, MDAHook, MicroscopeError, Run, acquire, open_rig, rules
from livelineage.control.calibrate import calibrate
from livelineage.control.plan import Plan
from livelineage.errors import ConfigError

STAGE = {"x_um": (-500, 500), "y_um": (-500, 500), "z_um": (-90, 90)}
CHANNELS = [{"name": name, "exposure_ms": 1} for name in ("DAPI", "FITC")]
TWO_PLACES = [{"name": name, "x_um": x, "y_um": 0, "z_um": 0} for name, x in (("a", 0), ("b", 6))]


def small_plan(name, stacks, simulation=(), **more):
    """Five nuclei that never divide, in a field of 64 µm."""
    usual = {
        "name": name,
        "images": "images",
        "server": sys.argv[2],
        "interval_s": 300,
        "duration_s": 300 * (stacks - 1),
        "stack": {"planes": 12, "step_um": 2},
        "channels": CHANNELS[:1],
        "simulation": {"nuclei": 5, "cycle_s": 1e8, "pixels": 80, "pixel_size_um": 0.8}
        | dict(simulation),
    }
    return Plan.model_validate(usual | more)


def at(t, do, name, **bounds):
    """A rule that the first track fires in one frame."""
    return rules.Rule(
        name=name, when=lambda f: (f.nuclei["track_id"] == 0) & (f.t == t), do=do, **bounds
    )


def drifting(mirrored):
    camera = {"mirrored": True, "rotation_deg": 30.0} if mirrored == "True" else {}
    plan = small_plan("drift", 56, camera | {"drift_um_per_s": (0.012, -0.005, 0.002)}, stage=STAGE)
    with open_rig(plan) as rig:
        calibration = calibrate(plan, rig)
        calibration.save(plan.stage.calibration)
        rig.camera.sightings.clear()
        acquire(plan, [rules.Rule(name="stay", when=rules.Drift(), do=rules.Recentre())], rig=rig)
    return calibration, rig.camera.sightings


def stop_one_position(plan, rig):
    """Position a stops after one stack, and a restart follows b's second."""
    states, last = [], rig.camera.sightings[-1]
    middle = last.places[:, 2].mean() + last.stage[0] - 3  # b's field lies 6 µm right of a's

    def look(_):
        for _ in range(600):
            states[:] = [Run(f"runs/halved-{name}").info.state for name in "ab"]
            if states[0] == "finished":
                return
            time.sleep(0.1)

    stop = rules.Rule(name="stop", when=lambda f: f.nuclei["x"].mean() > middle, do=rules.Stop())
    watch = rules.Rule(name="look", when=lambda frame: frame.t == 1, do=look)
    plan = plan.changed(name="halved", positions=TWO_PLACES, duration_s=900, rules=[stop, watch])
    acquire(plan, rig=rig, pause_requested=lambda: bool(states))
    return {"halved": acquire(plan, rig=rig), "states": states}


def restart_with_other_rules(plan, rig):
    """The rule that moved the stage is taken out during a pause."""
    plan, results = plan.changed(name="resumed", positions=TWO_PLACES[:1], duration_s=900), {}
    first, move = len(rig.camera.sightings), at(0, rules.Recentre(), "move")
    acquire(plan, [move], rig=rig, pause_requested=lambda: len(rig.camera.sightings) > first + 2)
    try:
        acquire(plan.changed(stage=STAGE | {"x_um": (-0.1, 0.1), "y_um": (-0.1, 0.1)}), rig=rig)
    except ConfigError as error:
        results["narrowed"] = str(error)
    acquire(plan, rig=rig)
    return results


def acting():
    plan, targets, results = small_plan("x", 7, stage=STAGE, channels=CHANNELS), [], {}
    everything = [
        at(1, rules.ExtraStack(channel="Cy5", planes=5), "extra"),
        at(2, rules.Interval(interval_s=100, for_s=250), "fast"),
        at(5, targets.append, "call"),
        rules.Rule(name="stop", when=lambda frame: frame.t == 6, do=rules.Stop()),
    ]
    greedy = [at(0, rules.Interval(interval_s=20), "fast"), at(4, rules.ExtraStack(), "extra")]
    plans = {
        "obeyed": {"rules": everything},
        "dry": {"rules": everything, "dry_run": True},
        "frugal": {"rules": greedy, "light_budget": 1.0, "duration_s": 600},
        "fenced": {
            "rules": [at(0, rules.ExtraStack(planes=99), "deep")],
            "duration_s": 300,
            "light_budget": 9,
        },
        "crowd": {
            "rules": [
                rules.Rule(name="all", when=lambda f: f.nuclei["id"] >= 0, do=rules.Recentre())
            ],
            "stage": STAGE | {"max_step_um": 0.5, "max_z_step_um": 0.25},
            "duration_s": 300,
        },
        "places": {"rules": everything[1:2], "positions": TWO_PLACES, "duration_s": 900},
        "long": {
            "rules": [
                at(0, rules.ExtraStack(channel="Cy5", exposure_ms=30_000), "long"),
                at(0, rules.ExtraStack(channel="Cy5"), "short"),
            ],
            "duration_s": 600,
            "light_budget": 1e6,
        },
    }
    Path("images/dry").mkdir(parents=True)
    with open_rig(plan) as rig:
        calibrate(plan, rig).save(plan.stage.calibration)
        for name, changes in plans.items():
            rig.camera.sightings.clear()
            report = acquire(plan.changed(name=name, **changes), rig=rig)
            results[name] = report, rig.camera.sightings[:]
        results |= stop_one_position(plan, rig) | restart_with_other_rules(plan, rig)
        results["refusals"] = []
        for changes in (
            {"channels": [{"name": "GFP", "exposure_ms": 1}]},
            {"stage": STAGE | {"z_um": (0, 90)}},
            {"duration_s": 1e8, "interval_s": 0.01},
            {"microscope": {"pixel_size_um": 0.4}, "rules": everything},
            {"name": "obeyed"},
        ):
            rig.camera.sightings.clear()
            try:
                acquire(plan.changed(**changes), rig=rig)
            except MicroscopeError as error:
                results["refusals"].append((str(error), len(rig.camera.sightings)))
        rig.core.set_xy_position(300, 300)
        rig.core.wait_for_system()
        try:
            calibrate(plan, rig)
        except MicroscopeError as error:
            results["empty field"] = str(error), rig.core.get_x_position()
    return results, targets


def dividing():
    simulation = {"seed": 2, "nuclei": 12, "cycle_s": 43200, "pixels": 128, "pixel_size_um": 0.7}
    plan = small_plan("mitoses", 37, simulation, light_budget=4, stack={"planes": 16, "step_um": 2})
    fast = rules.Rule(name="fast", when=rules.DivisionImminent(), do=rules.Interval(interval_s=20))
    with open_rig(plan) as rig:
        acquire(plan, [fast], rig=rig)
    return rig.camera.sightings, rig.camera.specimen.divisions


def killing(pid):
    plan = small_plan("killed", 8)
    with open_rig(plan) as rig:
        kill = at(2, lambda _: os.kill(int(pid), signal.SIGKILL), "kill")
        report = acquire(plan.changed(server_timeout_s=1), [kill], rig=rig)
    return report, rig.camera.sightings


def failing():
    """The focus drive fails at the last plane of one stack, and in the middle of another."""
    plan = small_plan("faulty", 6, microscope={"timeout_s": 3})
    with open_rig(plan) as rig:
        move, faults = rig.core.set_position, {(2, 11), (4, -1)}

        def faulty(*arguments):
            if (len(rig.camera.sightings), round(arguments[-1])) in faults:
                raise RuntimeError("the focus drive does not answer")
            move(*arguments)

        rig.core.set_position = faulty
        return acquire(plan, rig=rig)


def hooked():
    from pycromanager import Acquisition, multi_d_acquisition_events

    def run(name, events, **options):
        with (
            Hook(events, name=name, endpoint=sys.argv[2], **options) as hook,
            Acquisition(directory="images", name=name, image_process_fn=hook.process) as acq,
        ):
            acq.acquire(events)
        return hook.problems

    stack = {"num_time_points": 2, "z_start": -11, "z_end": 11, "z_step": 2}
    events = multi_d_acquisition_events(
        **stack,
        channel_group="Channel",
        channels=["FITC", "DAPI"],
        channel_exposures_ms=[1, 1],
        xy_positions=[[0, 0], [6, 0]],
        order="ptcz",
    )
    with open_rig(small_plan("unused", 1)) as rig:
        problems = run("places", events, channel="DAPI")
        rig.core.set_property("Z", "UseSequences", "Yes")
        problems += run("sequenced", multi_d_acquisition_events(**stack))
    return problems, rig.camera.sightings


def listening():
    from pymmcore_plus import CMMCorePlus
    from useq import MDASequence

    from livelineage.acquisition.microscope.clock import Clock
    from livelineage.acquisition.microscope.demo import DemoCamera

    camera, core = DemoCamera(small_plan("unused", 1).simulation, 12, 2, Clock()), CMMCorePlus()
    core.loadSystemConfiguration()
    core.getImage = lambda *_, **__: camera.plane(
        (*core.getXYPosition(), core.getPosition()), core.getCurrentConfig("Channel")
    )
    sequence = MDASequence(
        time_plan={"interval": 0, "loops": 2},
        stage_positions=[{"x": 0, "y": 0, "z": 0, "name": "0"}, {"x": 6, "y": 0, "z": 0}],
        channels=[{"config": name, "exposure": 1} for name in ("FITC", "DAPI")],
        z_plan={"range": 22, "step": 2},
        axis_order="ptcz",
    )
    options = {"endpoint": sys.argv[2], "channel": "DAPI", "pixel_size_um": 0.8}
    with MDAHook(core, sequence, name="places", **options) as hook:
        core.run_mda(sequence, block=True)
    return hook.problems, camera.sightings


if __name__ == "__main__":
    Path("result.pickle").write_bytes(pickle.dumps(globals()[sys.argv[1]](*sys.argv[3:])))
