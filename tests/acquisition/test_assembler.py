from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from livelineage import MicroscopeError
from livelineage.acquisition.microscope.assembler import Assembler
from livelineage.acquisition.microscope.layout import read_layouts
from livelineage.acquisition.microscope.planes import Plane

AXES = {"time": range(3), "channel": ["H2B", "GFP"], "z": range(-2, 10), "side": ["L", "R"]}


def planes(order=("time", "side", "channel", "z")):
    every = (dict(zip(order, at, strict=True)) for at in product(*map(AXES.get, order)))
    return [Plane.of_event({"axes": axes, "z": 1.5 * axes["z"]}) for axes in every]


def level(plane):
    return 1000 * plane.time + 500 * (plane.view["side"] == "R") + 100 * (plane.channel == "GFP")


def assemble(planned, arriving, memory=2**20):
    """The stacks, each with the number of planes that had arrived; and what was reported."""
    [layout], reports, stacks = read_layouts(planned, "H2B", {"side": "R"}).values(), [], []
    assembler = Assembler(layout, memory, reports.append)
    for count, plane in enumerate(each for each in arriving if each.shows({"side": "R"})):
        image = np.full((2, 3), level(plane) + plane.z, np.uint16)
        stacks += [(stack, count + 1) for stack in assembler.add(image, plane, count)]
    return [*stacks, *((stack, None) for stack in assembler.flush())], reports


@given(st.permutations(list(AXES)))
def test_any_axis_order_gives_the_chosen_views_stacks(order):
    stacks, reports = assemble(planes(order), planes(order))
    assert ([stack.time for stack, _ in stacks], reports) == ([0, 1, 2], [])
    for stack, arrived in stacks:
        assert arrived is not None
        for channel, base in (("H2B", 500), ("GFP", 600)):
            expected = 1000 * stack.time + base + np.arange(-2, 10)
            np.testing.assert_array_equal(stack.images[channel][:, 0, 0], expected)


@given(st.permutations(list(AXES)), st.sampled_from(AXES["z"]))
def test_a_missing_plane_is_reported_filled_and_waited_for_no_longer_than_the_next(order, z):
    arriving = [
        each for each in planes(order) if (each.time, each.channel, each.z) != (1, "H2B", z)
    ]
    stacks, [report] = assemble(planes(order), arriving)
    assert [stack.time for stack, arrived in stacks if arrived] == [0, 1, 2]
    assert f"time point 1, channel 'H2B', lacks 1 of 12 planes, from plane {z + 2}" in report
    assert abs(int(stacks[1][0].images["H2B"][z + 2, 0, 0]) - (1500 + z)) == 1


def test_a_stack_with_many_holes_is_left_out():
    lost = {(0, "GFP"), (1, "H2B")}
    arriving = [each for each in planes() if (each.time, each.channel) not in lost or each.z > 3]
    stacks, reports = assemble(planes(), arriving)
    assert [(s.time, sorted(s.images)) for s, _ in stacks] == [(0, ["H2B"]), (2, ["GFP", "H2B"])]
    assert [report.split("; ")[1] for report in reports] == [
        "it is not measured",
        "it is not tracked",
    ]


def test_a_time_point_that_never_came_is_reported():
    _, reports = assemble(planes(), [each for each in planes() if each.time != 1])
    assert reports == ["no plane arrived of 1 time point(s) from 1 on"]


def test_a_channel_taken_now_and_then_is_not_waited_for():
    sparse = [each for each in planes() if each.channel == "H2B" or each.time == 1]
    stacks, reports = assemble(sparse, sparse)
    assert [(len(stack.images), arrived) for stack, arrived in stacks] == [
        (1, 12),
        (2, 36),
        (1, 48),
    ]
    assert not reports


def test_one_time_point_describes_the_rest():
    stacks, _ = assemble([each for each in planes() if each.time == 0], planes())
    assert [arrived for _, arrived in stacks] == [24, 48, 72]


def test_an_unannounced_second_camera_is_not_interleaved():
    [layout] = read_layouts([Plane.of_event({"axes": {"z": z}}) for z in (0, 1)], None, {}).values()
    assembler, stacks = Assembler(layout, 2**20, pytest.fail), []
    for time, z, camera in product(range(2), range(2), "AB"):
        plane = Plane.of_metadata({"Axes": {"time": time, "z": z}, "Camera": camera})
        stacks += assembler.add(np.full((2, 2), ord(camera)), plane, 0)
    assert [np.unique(stack.images[""]).tolist() for stack in stacks] == [[65], [65]]


def test_open_stacks_are_bounded():
    order = ("z", "time", "side", "channel")
    with pytest.raises(ValueError, match="make time the outer axis"):
        assemble(planes(order), planes(order), memory=300)


@pytest.mark.parametrize(
    ("channel", "view", "cause"),
    [
        (None, {}, "pass view={'side': 'L'} or {'side': 'R'}"),
        (None, {"side": "top"}, "no event has the view"),
        ("DAPI", {"side": "L"}, "the channels are .'H2B', 'GFP'."),
    ],
)
def test_an_unclear_layout_is_refused(channel, view, cause):
    with pytest.raises(MicroscopeError, match=cause):
        read_layouts(planes(), channel, view)
