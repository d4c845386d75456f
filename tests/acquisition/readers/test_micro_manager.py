import json
import struct

import numpy as np
import pytest
import tifffile

from livelineage.acquisition.readers import InputError, open_movie


def planes(pixels):
    return [(pixels[t, c, z], t, c, z) for t, c, z in np.ndindex(pixels.shape[:3])]


def test_ndtiff_with_positions_channels_times_and_focus(tmp_path, ndtiff, pixels, same):
    put = ndtiff(tmp_path / "embryo_1")
    for image, *place in planes(pixels):
        put(image, *place, position="left")
        put(image + 1, *place, position="far right")
    movie = same(tmp_path / "embryo_1", pixels + 1, position=1, channel=1)
    assert (movie.info.voxel_size, movie.info.channels) == ((2, 0.25, 0.25), ("H2B",))
    assert [frame.time_s for frame in movie.frames_read] == [0, 30.1, 60.4]
    # Planes run downwards and the focus rises, so the stack moves towards its own first plane.
    assert [frame.offset_um[0] for frame in movie.frames_read] == [0, -1, -2]
    for path in (tmp_path, *(tmp_path / "embryo_1").iterdir()):
        assert "(0: left, 1: far right)" in same(path).notes[0]
    assert same(tmp_path, interval_s=5).frames_read[1].time_s is None


def test_ndtiff_with_missing_planes(tmp_path, ndtiff, pixels):
    put = ndtiff(tmp_path / "set")
    for image, t, c, z in planes(pixels):
        if (t, c, z) != (1, 0, 0) and (t, c) != (1, 1) and (t < 2 or z < 2):
            put(image, t, c, z)
    movie = open_movie(tmp_path / "set", channel=0)
    assert len(movie) == 2
    np.testing.assert_array_equal(movie[1].image, pixels[1, 0, [1, 1, 2, 3, 4]])
    assert (movie[1].channels, movie[1].offset_um[0]) == ({}, -1)
    assert "Time point 1 lacks" in movie.notes[0]
    assert "Left out 1 time point" in movie.notes[1]


def test_ndtiff_data_sets_are_joined_only_if_they_continue(tmp_path, ndtiff, pixels, same):
    puts = [ndtiff(tmp_path / f"embryo_{number}") for number in (1, 2)]
    for image, t, c, z in planes(pixels):
        puts[t > 0](image, t, c, z)
    same(tmp_path)
    ndtiff(tmp_path / "other_1")(*planes(pixels)[0])
    with pytest.raises(InputError, match=r"several NDTiff data sets.*other_1"):
        open_movie(tmp_path)


def test_ndtiff_never_gives_the_zeros_of_an_unwritten_plane(tmp_path, ndtiff, pixels):
    put = ndtiff(tmp_path / "set")
    for plane in planes(pixels):
        put(*plane)
    entries = list(tifffile.read_ndtiff_index(tmp_path / "set/NDTiff.index"))
    with (tmp_path / "set" / entries[0][1]).open("r+b") as file:
        file.seek(entries[24][2] + 20)
        file.write(bytes(10_000))
    movie = open_movie(tmp_path / "set")
    np.testing.assert_array_equal(movie[1].image, pixels[1, 0])
    with pytest.raises(InputError, match=r"frame 2 .* truncated"):
        movie[2]


@pytest.mark.parametrize("name", ["ndtiff3.2_multichannel", "ndtiffv3.0_test"])
def test_real_ndtiff_is_what_ndstorage_reads(shared_data, same, name):
    from ndstorage import Dataset

    data = Dataset(str(shared_data / "formats/ndtiff" / name))
    axes = [axis for axis in ("time", "channel", "z") if axis in data.axes]
    movie = same(shared_data / "formats/ndtiff" / name, np.asarray(data.as_array(axes)))
    assert movie.info.voxel_size == ((0.4, 1, 1) if "z" in axes else (1, 1))
    data.close()


def test_real_ndtiff_with_named_positions(shared_data):
    movie = open_movie(shared_data / "formats/ndtiff/labeled_positions_1", position=2)
    assert (len(movie), movie[0].image.shape, movie.info.position) == (1, (512, 512), 2)


def write_stack(file, images, planned=9):
    """Micro-Manager's layout: header, summary, index, and then each plane after its tags."""
    stated = {"MicroManagerVersion": "2", "Frames": planned, "ChNames": ["H2B", "GFP"]}
    summary = json.dumps(stated | {"z-step_um": -2, "Interval_ms": 30000}).encode()
    summary += b" " * (len(summary) % 2)
    start = 40 + len(summary) + 8 + 20 * (len(images) + 3)
    index, body = b"", b""
    for number, (image, t, c, z, position) in enumerate(images, 1):
        text = json.dumps({"PixelSizeUm": 0.25, "ElapsedTime-ms": 31000 * t + z}).encode()
        text += b"\0" * (2 - len(text) % 2)
        at = start + len(body)
        pixels_at = at + 2 + 12 * 8 + 4
        tags = [(256, 4, 1, image.shape[1]), (257, 4, 1, image.shape[0]), (258, 3, 1, 16)]
        tags += [(262, 3, 1, 1), (273, 4, 1, pixels_at), (278, 4, 1, image.shape[0])]
        tags += [(279, 4, 1, image.nbytes), (51123, 2, len(text), pixels_at + image.nbytes)]
        following = (pixels_at + image.nbytes + len(text)) * (number < len(images))
        body += struct.pack("<H" + "HHII" * 8 + "I", 8, *np.ravel(tags), following)
        body += image.tobytes() + text
        index += struct.pack("<5I", c, z, t, position, at)
    header = (start, 54773648, 40 + len(summary), 483765892, 0, 99384722, 0, 2355492, len(summary))
    index = struct.pack("<II", 3453623, len(images) + 3) + index + bytes(60)
    file.write_bytes(b"II*\0" + struct.pack("<9I", *header) + summary + index + body)


def test_an_aborted_mmstack_in_several_files_for_each_position(tmp_path, pixels, same):
    folder = tmp_path / "[day 1]"
    folder.mkdir()
    for position in range(2):
        images = [(*plane, position) for plane in planes(pixels + position)]
        images.append((pixels[0, 0, 0], 3, 0, 0, position))
        write_stack(folder / f"embryo_MMStack_Pos{position}.ome.tif", images[:13])
        write_stack(folder / f"embryo_MMStack_Pos{position}_1.ome.tif", images[13:])
    movie = same(folder, pixels + 1, position=1, channel=1)
    assert (movie.info.voxel_size, movie.info.interval_s) == ((2, 0.25, 0.25), 30)
    assert [frame.time_s for frame in movie.frames_read] == [0, 31, 62]
    assert "Left out 1 time point" in same(folder).notes[-1]
    # A position's own file means that position.
    assert same(folder / "embryo_MMStack_Pos1.ome.tif", pixels + 1).info.position == 1
    write_stack(folder / "other_MMStack_Pos0.ome.tif", images)
    with pytest.raises(InputError, match="several acquisitions"):
        open_movie(folder)


def test_a_truncated_mmstack_keeps_its_whole_frames(tmp_path, pixels):
    file = tmp_path / "renamed.tif"
    write_stack(file, [(*plane, 0) for plane in planes(pixels)])
    file.write_bytes(file.read_bytes()[:-1700])
    with open_movie(file) as movie:
        np.testing.assert_array_equal(movie[1].image, pixels[1, 0])
        with pytest.raises(InputError, match=r"frame 2 .* truncated"):
            movie[2]
