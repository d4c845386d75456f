import shutil
import tempfile
import time
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livelineage import SenderError
from livelineage.acquisition import Spill
from livelineage.acquisition.buffers import Buffers
from livelineage.acquisition.outbox import Outbox
from livelineage.acquisition.protocol import FrameHeader

SIZE = 6 * 8 * 2


def packed(index):
    """Every third frame has a second channel."""
    channels = ("red",) * (index % 3 == 2)
    header = FrameHeader(token="abcdefgh", index=index, shape=(6, 8), dtype="uint16")
    images = [np.arange(48, dtype="<u2").reshape(6, 8) + 2 * index + c for c in range(2)]
    return header.model_copy(update={"channels": channels}), images[: 1 + len(channels)]


def comes(outbox, index):
    while not (taken := outbox.take(index)) and index not in outbox.lost:
        time.sleep(0.001)
    if taken:
        assert (taken[0].index, taken[0].channels) == (index, packed(index)[0].channels)
        np.testing.assert_array_equal(taken[1], packed(index)[1])
    return bool(taken)


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from(["put", "put", "put", "track", "checkpoint", "restart"]), min_size=20),
    st.integers(0, 6),
    st.sampled_from([(1000, False), (0, True), (5, True)]),
)
def test_every_frame_comes_back_and_memory_stays_bounded(steps, limit, room):
    with tempfile.TemporaryDirectory() as folder:
        outbox = Outbox(limit * SIZE, Spill(folder, room[0] * SIZE, 0), 0, lambda: None)
        outbox.reload = packed if room[1] else None
        tracked = released = 0
        for step in [*steps, "restart", *["track"] * len(steps)]:
            if step == "put":
                outbox.put(*packed(outbox.count))
                assert outbox._spare_bytes <= (limit + 6) * SIZE
            elif step == "track" and tracked < outbox.count:
                assert comes(outbox, tracked)
                tracked += 1
            released = tracked if step == "checkpoint" else released
            tracked = released if step == "restart" else tracked
            outbox.settle(tracked, released)
            assert outbox._file.slots <= room[0]
        outbox.close()
    assert tracked == steps.count("put")


@pytest.mark.parametrize("saved", [False, True])
def test_the_spill_gives_its_space_to_the_recording(tmp_path, monkeypatch, saved):
    disk = SimpleNamespace(left=20 * SIZE)
    outbox = Outbox(SIZE, Spill(tmp_path, reserve=10 * SIZE), 0, lambda: None)
    monkeypatch.setattr(
        shutil, "disk_usage", lambda _: SimpleNamespace(free=disk.left - outbox._file.slots * SIZE)
    )
    with pytest.raises(SenderError, match="down to its reserve"):  # noqa: PT012
        while True:
            outbox.put(*packed(outbox.count))
    assert 9 <= outbox._file.slots <= 10
    outbox.reload = packed if saved else None
    disk.left -= 7 * SIZE
    while outbox._file.slots > 3:
        time.sleep(0.01)
    came = [comes(outbox, index) for index in range(outbox.count)]
    outbox.close()
    assert all(came[:4])
    assert (all(came), len(outbox.lost)) == (saved, came.count(False))
    assert not list(tmp_path.iterdir())


def test_frames_outlive_the_spills_folder(tmp_path):
    outbox = Outbox(SIZE, Spill(tmp_path / "cache", reserve=0), 0, lambda: None)
    for index in range(9):
        outbox.put(*packed(index))
    (tmp_path / "cache").rmdir()
    assert outbox._file.slots
    assert not outbox._file.crowding
    assert all(comes(outbox, index) for index in range(9))
    outbox.close()


def test_a_buffer_is_used_again_only_when_nothing_refers_to_its_copy():
    buffers, image = Buffers(), np.arange(24, dtype=">u2").reshape(4, 6).T
    first = buffers.copy(image)
    address, row, wire = first.ctypes.data, first[1], first.data
    assert (first.dtype.str, first.flags.c_contiguous) == ("<u2", True)
    del first
    held = [buffers.copy(0 * image)]
    del wire
    held.append(buffers.copy(0 * image))
    np.testing.assert_array_equal(row, image[1])
    del row
    assert buffers.copy(image).ctypes.data == address
