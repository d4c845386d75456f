import numpy as np
import pytest
import tifffile

from livelineage.acquisition.readers import InputError, open_movie

VOXEL = {"voxel_size": (2, 1, 1)}


def write_planes(folder, pixels, pattern, **options):
    for number, (t, c, z) in enumerate(np.ndindex(pixels.shape[:3])):
        file = folder / pattern.format(t=t + 9, c=c, z=z + 8, n=number)
        file.parent.mkdir(exist_ok=True)
        tifffile.imwrite(file, pixels[t, c, z], **options)


@pytest.mark.parametrize(
    ("pattern", "channels"),
    [
        ("img_channel{c:03}_position000_time{t:09}_z{z:03}.tif", 2),  # Micro-Manager 2
        ("img_{t:09}_GFP_{z:03}.tif", 1),  # Micro-Manager 1
        ("Series004_t{t}_z{z}_ch{c:02}.TIF", 2),  # Leica
        ("s_C{c:03}Z{z:03}T{t:03}.tif", 2),  # Olympus
        ("081505_L1-t{t:03}-p{z:02}.tif", 1),  # StarryNite
        ("embryo2_z{z}_t{t}_{n:04}.tif", 1),
    ],
)
def test_a_tiff_for_each_plane(tmp_path, pixels, same, pattern, channels):
    write_planes(tmp_path, pixels[:, :channels], pattern)
    same(tmp_path, pixels[:, :channels], channel=channels - 1, **VOXEL)


def test_a_folder_for_each_time_point(tmp_path, pixels, same):
    write_planes(tmp_path, pixels[:, :1], "T{t}/slice{z}.tif")
    with pytest.raises(InputError, match="quoted glob"):
        open_movie(tmp_path)
    info = same(tmp_path / "*/*.tif", pixels[:, :1], **VOXEL).info
    assert (info.images, info.read_as.pattern) == (str(tmp_path), str(tmp_path / "*/*.tif"))


def test_unlabelled_numbers_need_axes(tmp_path, pixels, same):
    write_planes(tmp_path, pixels[:, :1], "a_{z}_{t}.tif")
    with pytest.raises(InputError, match="--axes TZYX"):
        open_movie(tmp_path, **VOXEL)
    same(tmp_path, pixels[:, :1], axes="ZTYX", **VOXEL)


def test_volumes_by_channel_and_position(tmp_path, pixels, same):
    for t, c, position in np.ndindex(3, 2, 2):
        file = tmp_path / f"exp_w{c + 1}_s{position + 1}_t{t + 1}.tif"
        tifffile.imwrite(file, pixels[t, c] + position, photometric="minisblack")
    assert same(tmp_path, pixels + 1, position=1, **VOXEL).info.position == 1


def test_channels_within_the_files_of_a_series(tmp_path, pixels, same):
    for t, image in enumerate(pixels):
        tifffile.imwrite(tmp_path / f"s{t}.tif", image.swapaxes(0, 1), imagej=True)
    assert same(tmp_path, channel=1, **VOXEL).info.read_as.channel == 1


def test_micro_managers_metadata_gives_the_z_step(tmp_path, pixels, same):
    calibrated = {"imagej": True, "resolution": (4, 4), "metadata": {"unit": "um"}}
    write_planes(tmp_path, pixels, "img_channel{c}_time{t}_z{z}.tif", **calibrated)
    (tmp_path / "metadata.txt").write_text('{"Summary": {"z-step_um": 1.5, "Interval_ms": 6e4,')
    info = same(tmp_path).info
    assert (info.voxel_size, info.interval_s) == ((1.5, 0.25, 0.25), 60)


def test_missing_planes_are_never_closed_up(tmp_path, pixels, same):
    write_planes(tmp_path, pixels[:, :1], "t{t}_z{z}.tif")
    (tmp_path / "t11_z12.tif").unlink()
    assert "Left out the last" in same(tmp_path, pixels[:2, :1], **VOXEL).notes[0]
    (tmp_path / "t10_z9.tif").unlink()
    with pytest.raises(InputError, match=r"frame 1 .* 4 planes, not the first one's 5"):
        list(open_movie(tmp_path, **VOXEL))


def test_frames_read_early_come_in_order_and_a_damaged_one_in_its_turn(tmp_path):
    for t in range(12):
        tifffile.imwrite(tmp_path / f"t{t}.tif", np.full((5, 16, 16), t, np.uint16))
    movie, seen = open_movie([str(tmp_path)], **VOXEL), []
    movie.read_early()
    assert [int(frame.image.max()) for frame in movie] == list(range(12))
    (tmp_path / "t4.tif").write_bytes((tmp_path / "t4.tif").read_bytes()[:900])
    movie.read_early()
    with pytest.raises(InputError, match="frame 4"):
        seen.extend(int(frame.image.max()) for frame in movie)
    assert seen == [0, 1, 2, 3]
