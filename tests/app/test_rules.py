from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from livelineage import rules
from livelineage.acquisition.updates import EVENT
from livelineage.rules.evaluator import MAX_PER_FRAME, Evaluator
from livelineage.tracker import NUCLEUS

ROW = np.dtype(
    [*NUCLEUS.descr, ("intensity_GFP", float), ("name", "U9"), ("name_confidence", float)]
)


def frame(t, count=1, drift=(0, 0, 0), move=0.0, events=(), **columns):
    """Nucleus i has track i, unless the columns say otherwise."""
    nuclei = np.zeros(count, ROW)
    tracks = np.arange(count)
    usual = {"id": 1000 * t + tracks, "parent_id": 1000 * (t - 1) + tracks, "track_id": tracks}
    for name, values in (usual | {"radius": 3, "intensity": 100} | columns).items():
        nuclei[name] = values
    table = np.array(
        [(k, 0, 7, t, 1, 2, 3, sure, gone, "Ea", 1) for k, sure, gone in events], EVENT
    )
    moves = np.full((count, 3), (0, 0, move))
    return rules.Snapshot(t, 100.0 * t, 100.0, (9, 9, 9), (0, 0, 0), drift, nuclei, moves, table)


def fired(when, frames, **bounds):
    """The frame and track of each firing, with frames 100 s apart."""
    evaluator = Evaluator(rules.Rule(name="rule", when=when, do=rules.Stop(), **bounds))
    causes = [cause for each in frames for cause in evaluator.causes(each, each.time_s)]
    return [(cause.t, cause.track_id) for cause in causes]


def series(**values):
    [(name, each)] = values.items()
    return [frame(t, **{name: value}) for t, value in enumerate(each)]


GFP = {"channel": "GFP", "threshold": 100}


@pytest.mark.parametrize(
    ("when", "frames", "expected"),
    [
        (
            rules.DivisionImminent(probability=0.2),
            series(divides_soon=[0, 0.6, 0.15, 0.9, 0.05, 0.7]),
            [1, 5],
        ),
        (rules.Count(at_least=20), series(count=[10, 20, 19, 21, 10, 25]), [1, 5]),
        (rules.Count(at_most=0), series(count=[5, 1, 0, 0]), [2]),
        (rules.Enters(x=(10, 20)), series(x=[15, 5, 11, 9, 11, 30, 20]), [2, 6]),
        (rules.Reporter(**GFP), series(intensity_GFP=[120, 50, np.nan, 101, 95, 105]), [3]),
        (rules.Reporter(**GFP, direction="falling"), series(intensity_GFP=[50, 120, 99]), [2]),
        (rules.Drift(), series(drift=[(1, 3, 3), (0, 4, 4), (0, 4, 4), (-2, 0, 0)]), [1, 2, 3]),
        (rules.TooFast(), series(move=[np.nan, 2, 4, np.nan, 1]), [2, 3]),
        (rules.SignalLost(), series(count=[9, 9, 0, 9, 9, 9, 1, 0, 1, 0, 0]), [8]),
        (rules.SignalLost(), series(intensity=100 * 0.95 ** np.arange(60)), []),
        (rules.Death(), series(events=[[("exit", 1, False)], [("death", 1, False)]]), [1]),
        (
            rules.Division(),
            series(
                events=[[("division", p, gone)] for p, gone in [(0.2, 0), (1, 1), (1, 0), (1, 0)]]
            ),
            [2],
        ),
        (lambda frame: len(frame.nuclei) > 1, series(count=[1, 2, 2]), [1]),
        (lambda frame: frame.nuclei["x"] > 1, series(x=[2, 2, 0, 2]), [0, 3]),
    ],
)
def test_each_event_fires_once_for_each_occurrence(when, frames, expected):
    assert [t for t, _ in fired(when, frames)] == expected


def test_daughters_inherit_what_held_for_their_mother():
    def family(before, after):
        daughters = frame(1, 2, parent_id=0, track_id=[5, 6], intensity_GFP=after)
        return fired(rules.Reporter(**GFP), [frame(0, intensity_GFP=before), daughters])

    assert family(150, 150) == []
    assert family(50, [150, 50]) == [(1, 5)]


def test_a_nucleus_that_is_missed_for_a_frame_does_not_fire_again():
    frames = [frame(t, count, divides_soon=1) for t, count in enumerate([1, 0, 1])]
    assert fired(rules.DivisionImminent(probability=0.2), frames) == [(0, 0)]


def test_a_cooldown_delays_one_cell_and_not_another():
    soon = [[1, 0], [0, 1], [1, 1], [1, 1]]
    frames = [frame(t, 2, divides_soon=values) for t, values in enumerate(soon)]
    assert fired(rules.DivisionImminent(probability=0.2), frames, cooldown_s=250) == [
        (0, 0),
        (1, 1),
        (3, 0),
    ]


def test_a_crowd_fires_over_several_frames():
    frames = [frame(t, MAX_PER_FRAME + 5, divides_soon=1) for t in range(3)]
    assert np.bincount(
        [t for t, _ in fired(rules.DivisionImminent(probability=0.2), frames)]
    ).tolist() == [100, 5]


def test_what_fired_too_late_fires_again_from_fresh_results():
    rule = rules.Rule(
        name="late", when=rules.DivisionImminent(probability=0.2), do=rules.Stop(), limit=1
    )
    evaluator = Evaluator(rule)
    frames = series(divides_soon=[1, 1, 1])
    counts = [len(evaluator.causes(each, each.time_s, stale=each.t == 0)) for each in frames]
    assert counts == [1, 1, 0]


@given(st.lists(st.booleans(), max_size=30), st.integers(0, 500), st.integers(1, 10))
def test_cooldown_and_limit_always_hold(drifting, cooldown, limit):
    frames = series(drift=[(9 * far, 0, 0) for far in drifting])
    times = [t for t, _ in fired(rules.Drift(), frames, cooldown_s=cooldown, limit=limit)]
    assert len(times) <= limit
    assert bool(times) == any(drifting)
    assert all(drifting[t] for t in times)
    assert (100 * np.diff(times) >= cooldown).all()


@pytest.mark.parametrize(
    ("cells", "tracks"),
    [("abplpa", [1]), (["ABplp*"], [0, 1, 2]), (["EMS*", "ABplp"], [0, 3]), (["Ca"], [])],
)
def test_cells_are_chosen_by_name(cells, tracks):
    names = ["ABplp", "ABplpa", "ABplpap", "Eal", "", "Ca"]
    both = [
        frame(t, 6, divides_soon=1, name=names, name_confidence=[1] * 5 + [0.3]) for t in (0, 1)
    ]
    assert fired(rules.DivisionImminent(cells=cells), both) == [(0, track) for track in tracks]


def test_a_name_that_comes_late_or_wavers_fires_once():
    names = enumerate(["", "Ea", "Ep", "Ea"])
    frames = [frame(t, divides_soon=1, name=name, name_confidence=1) for t, name in names]
    assert fired(rules.DivisionImminent(cells="Ea"), frames) == [(1, 0)]


def test_a_division_has_its_mothers_name():
    frames = [frame(0, events=[("division", 1, False)])]
    assert fired(rules.Division(cells="E*"), frames) == [(0, 7)]
    assert fired(rules.Division(cells="Ep"), frames) == []


def test_names_are_checked():
    with pytest.raises(ValueError, match="'ABx' is not a Sulston name"):
        rules.Division(cells=["ABa", "ABx"])
    unnamed = replace(frame(0), nuclei=np.zeros(1, NUCLEUS))
    with pytest.raises(ValueError, match="--preset"):
        fired(rules.Division(cells="Ea"), [unnamed])


@pytest.mark.parametrize(
    ("later", "false"), [([0, 0.1, 0, 0], True), ([0, 0, 0], False), ([0, 0.2, 0, 0, 0, 0], False)]
)
def test_a_foreseen_division_is_a_false_alarm_only_if_the_next_frames_all_deny_it(later, false):
    evaluator = Evaluator(rules.Rule(name="rule", when=rules.DivisionImminent(), do=rules.Stop()))
    frames = series(divides_soon=[0, 0.5, *later])
    [cause] = [cause for each in frames for cause in evaluator.causes(each, each.time_s)]
    assert list(evaluator.false_alarms) == [cause] * false
