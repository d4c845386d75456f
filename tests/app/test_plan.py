"""Plans, and the arithmetic that keeps an acquisition safe. No microscope is needed."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from livelineage import acquire, load_plan
from livelineage.acquisition.microscope.calibration import Calibration
from livelineage.control.firing import DeclinedError
from livelineage.control.plan import StageLimits
from livelineage.control.schedule import Schedule
from livelineage.control.stage import Stage
from livelineage.errors import ConfigError

LEAST = """
name = "embryo"
images = 'images'
interval_s = 300
duration_s = 3600
stack = { planes = 5, step_um = 2 }
channels = [{ name = "DAPI", exposure_ms = 10 }]
"""
STAGE = "stage = { x_um = [-50, 50], y_um = [-50, 50], z_um = [-20, 20] }\n"


def rule(when="event = 'drift'", do="action = 'stop'"):
    return f"[[rules]]\nname = 'r'\nwhen = {{ {when} }}\ndo = {{ {do} }}\n"


@pytest.fixture
def load(tmp_path):
    def write_and_load(text):
        (tmp_path / "plan.toml").write_text(LEAST + text)
        return load_plan(tmp_path / "plan.toml")

    return write_and_load


def test_paths_and_functions_are_found_beside_the_plan(tmp_path, load):
    (tmp_path / "laser.py").write_text("def fire(target):\n    return 2 * target\n")
    plan = load(
        STAGE + rule("event = 'enters', x = [1, 2]", "action='call', function='laser.py:fire'")
    )
    plan = plan.changed(dry_run=True)
    assert (plan.images, plan.stage.calibration.parent) == (tmp_path / "images", tmp_path)
    assert (plan.time_points, plan.rules[0].when.x, plan.rules[0].do.function(4)) == (13, (1, 2), 8)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("dryrun = true", "did you mean dry_run"),
        ("light_budget = true", "light_budget: .* number"),
        (rule() + "dry_run = true", r"rules.0.dry_run is not a setting \(did you mean dry_run"),
        (rule("event = 'mitosis'"), "division_imminent"),
        (rule("event = 'count'"), "either at_least or at_most"),
        (rule("event = 'enters', x = [2, 1]"), "low to high"),
        (rule("event = 'division_imminent', probability = true"), "probability: .* number"),
        (rule(do="action = 'interval'"), "interval_s: Field required"),
        (rule(do="action = 'recentre'"), r"moves the stage, so \[stage\] must limit it"),
        (rule(do="action = 'call', function = 'absent.py:f'"), "cannot load absent.py"),
        (rule() + rule(), "two rules have the same name"),
        ('[microscope]\nmicro_manager = "C:\\tools"\nconfig = "a"', "single quotes"),
    ],
)
def test_mistakes_are_named(load, text, cause):
    with pytest.raises(ConfigError, match=f"plan.toml: .*{cause}"):
        load(text)


def test_no_rule_moves_the_stage_without_a_sound_calibration(tmp_path, load):
    plan = load(STAGE + rule(do="action = 'recentre'"))
    with pytest.raises(ConfigError, match="run `livelineage calibrate`"):
        acquire(plan)
    (tmp_path / "calibration.toml").write_text("pixel_size_um = 0.5\nx = [0, 2]\ny = [0, 2]")
    with pytest.raises(ConfigError, match=r"moves the image by 0\.00 to 1\.41"):
        acquire(plan)


vectors = st.tuples(*[st.floats(-200, 200)] * 3).map(np.array)


@given(st.lists(vectors, min_size=1, max_size=6), st.floats(0, 7), st.sampled_from([1, -1]))
def test_the_stage_keeps_to_its_limits_and_steps_and_gets_there(goals, angle, mirror):
    x, y = (math.sin(angle), math.cos(angle)), (mirror * math.cos(angle), -mirror * math.sin(angle))
    limits = StageLimits(x_um=(-100, 100), y_um=(-100, 100), z_um=(-30, 30))
    stage, start = Stage(limits, Calibration(pixel_size_um=1, x=x, y=y)), np.array([5.0, 6, 7])
    now = start
    for goal in [*goals, *[np.array([3.0, 40, -50])] * 20]:
        now, before = stage.towards(start, goal, now, depth=20), now
        assert (np.abs(now) <= (100, 100, 20)).all()
        assert np.hypot(*(now - before)[:2]) <= 20 + 1e-9
        assert abs(now[2] - before[2]) <= 5 + 1e-9
    np.testing.assert_allclose(stage.offset(now - start), (3, 40, -50), atol=1e-6)
    with pytest.raises(DeclinedError, match="limits"):
        stage.towards(start, np.zeros(3), now, depth=70)


def times_of(wanted_at):
    schedule, times, now = Schedule(300, 5), [], 0
    while schedule.planned_due < math.inf:
        wanted = wanted_at(now)
        now = min(schedule.planned_due, schedule.fast_due(wanted))
        if now == schedule.planned_due:
            rests = schedule.rests(now, wanted)
            schedule.advance(now)
            if rests:
                continue
        schedule.took(now)
        times.append(now)
    return times


@given(st.floats(5, 300), st.floats(0, 1200))
def test_fast_stacks_never_displace_planned_ones(interval, until):
    times = np.array(times_of(lambda now: [interval, 900] if now < until else []))
    assert {0, 300, 600, 900, 1200} <= set(times)
    gaps = np.diff(times)[times[:-1] < until]
    assert ((gaps <= interval + 1e-6) & (gaps >= interval / 2 - 1e-6)).all()


def test_a_longer_interval_leaves_planned_stacks_out():
    assert times_of(lambda _: [600]) == [0, 600, 1200]


def test_a_stall_is_not_made_up_for_in_a_burst():
    schedule = Schedule(300, 10)
    assert (schedule.advance(0), schedule.advance(1000), schedule.planned_due) == (0, 2, 1200)
