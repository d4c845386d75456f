import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from livelineage.acquisition.readers import InputError, open_movie

MOVIE = np.random.default_rng(0).integers(1, 4000, (3, 5, 12, 14), dtype=np.uint16)
VOXEL = (2.0, 0.5, 0.25)
GREY = {"photometric": "minisblack"}
PLAIN = GREY | {"metadata": None}


def imagej(axes, unit="um", per_um=1.0, **metadata):
    return {
        "imagej": True,
        "resolution": (4 / per_um, 2 / per_um),
        "metadata": {"axes": axes, "unit": unit, "spacing": 2 * per_um} | metadata,
    }


def ome(axes, **metadata):
    sizes = {f"PhysicalSize{axis}": size for axis, size in zip("ZYX", VOXEL, strict=True)}
    return {"ome": True, "metadata": {"axes": axes} | sizes | metadata} | GREY


def read(path, **options):
    return np.stack([frame.image for frame in open_movie([str(path)], **options)])


def write_folder(folder, names=("t0.tif", "t1.tif", "t2.tif"), movie=MOVIE, **options):
    for name, image in zip(names, movie, strict=True):
        tifffile.imwrite(folder / name, image, **(options or PLAIN))


@pytest.fixture
def file(tmp_path):
    return tmp_path / "movie.tif"


HYPERSTACKS = {
    "imagej": imagej("TZYX"),
    "imagej big-endian": imagej("TZYX") | {"byteorder": ">"},
    "imagej with one page header, as over 4 GB": imagej("TZYX") | {"truncate": True},
    "imagej compressed": imagej("TZYX") | {"compression": "zlib"},
    "ome": ome("TZYX"),
    "ome lzw bigtiff": ome("TZYX") | {"compression": "lzw", "bigtiff": True},
    "ome tiled big-endian": ome("TZYX") | {"tile": (16, 16), "byteorder": ">"},
}


@pytest.mark.parametrize("options", HYPERSTACKS.values(), ids=HYPERSTACKS)
def test_hyperstacks(file, options):
    tifffile.imwrite(file, MOVIE, **options)
    np.testing.assert_array_equal(read(file), MOVIE, strict=True)
    assert open_movie([str(file)]).info.voxel_size == VOXEL


@settings(max_examples=40)
@given(st.permutations("TZC"), st.sampled_from([None, "zlib"]), st.booleans())
def test_any_axis_order(tmp_path_factory, order, compression, labelled):
    file, axes = tmp_path_factory.mktemp("order") / "movie.tif", "".join(order) + "YX"
    both = np.stack([MOVIE + 1, MOVIE], axis=2).transpose(["TZCYX".index(a) for a in axes])
    tifffile.imwrite(file, both, compression=compression, **(ome(axes) if labelled else GREY))
    stated = None if labelled else axes.lower()
    np.testing.assert_array_equal(read(file, channel=1, axes=stated, voxel_size=VOXEL), MOVIE)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
def test_pixel_values_are_unchanged(file, dtype):
    movie = (MOVIE - 2000.5).astype(np.float32 if dtype == "float32" else int).astype(dtype)
    tifffile.imwrite(file, movie, **ome("TZYX"))
    np.testing.assert_array_equal(read(file), movie, strict=True)


def test_a_folder_as_people_keep_it(tmp_path):
    write_folder(tmp_path, ["t1.TIF", "t2.tiff", "t10.tif"])
    tifffile.imwrite(tmp_path / "MAX_t1.tif", MOVIE[0, 0])
    for stray in ("._t1.TIF", "Thumbs.db", "notes.txt"):
        (tmp_path / stray).write_bytes(b"stray")
    for given_as in (tmp_path, tmp_path / "t*"):
        np.testing.assert_array_equal(read(given_as, voxel_size=VOXEL), MOVIE)
    assert "MAX_t1.tif" in open_movie([str(tmp_path)], voxel_size=VOXEL).notes[0]
    assert len(open_movie([str(path) for path in tmp_path.iterdir()], voxel_size=VOXEL)) == 3


def test_time_stamps_order_files(tmp_path):
    write_folder(tmp_path, [f"2024-05-01_{time}.tif" for time in ("09-00", "09-30", "10-00")])
    np.testing.assert_array_equal(read(tmp_path, voxel_size=VOXEL), MOVIE)


def test_a_missing_time_point_is_noted(tmp_path):
    write_folder(tmp_path, [f"t{t}.tif" for t in (1, 2, 3, 5)], MOVIE[0, :4])
    assert "gap after t3.tif" in open_movie([str(tmp_path)]).notes[0]


@pytest.mark.parametrize("channels", [("v1", "v2"), ("gfp", "rfp")])
def test_channels_in_separate_files_are_never_interleaved(tmp_path, channels):
    for add, channel in enumerate(channels):
        write_folder(tmp_path, [f"t{t}_{channel}.tif" for t in range(3)], MOVIE + add)
    with pytest.raises(InputError, match="glob"):
        read(tmp_path, voxel_size=VOXEL)
    np.testing.assert_array_equal(read(tmp_path / f"*{channels[1]}*", voxel_size=VOXEL), MOVIE + 1)


def test_several_movies_are_not_joined(tmp_path):
    write_folder(tmp_path, ["embryo1.tif", "embryo2.tif"], [MOVIE, MOVIE], **imagej("TZYX"))
    with pytest.raises(InputError, match="pass one file"):
        read(tmp_path)


def test_an_ome_movie_spread_over_files(tmp_path):
    data = "".join(
        f'<TiffData FirstT="{t}" IFD="0" PlaneCount="5">'
        f'<UUID FileName="t{t}.ome.tif">urn:uuid:{t}</UUID></TiffData>'
        for t in range(3)
    )
    for t, image in enumerate(MOVIE):
        xml = (
            f'<?xml version="1.0"?><OME xmlns="ome" UUID="urn:uuid:{t}"><Image><Pixels '
            'DimensionOrder="XYZCT" Type="uint16" SizeX="14" SizeY="12" SizeZ="5" SizeC="1" '
            f'SizeT="3"><Channel SamplesPerPixel="1"/>{data}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"t{t}.ome.tif", image, description=xml, **PLAIN)
    np.testing.assert_array_equal(read(tmp_path, voxel_size=VOXEL), MOVIE)
    (tmp_path / "t2.ome.tif").unlink()
    with pytest.raises(InputError, match=r"frame 2 .*missing"):
        read(tmp_path, voxel_size=VOXEL)


def test_volumes_appended_one_at_a_time(file):
    for image in MOVIE:
        tifffile.imwrite(file, image, append=True, **GREY)
    np.testing.assert_array_equal(read(file, axes="TZYX", voxel_size=VOXEL), MOVIE)


@pytest.mark.parametrize(
    ("unit", "per_um"),
    [("micron", 1), ("\\u00B5m", 1), ("nm", 1000), ("mm", 1e-3), ("inch", 1 / 25400)],
)
def test_imagej_units(file, unit, per_um):
    tifffile.imwrite(file, MOVIE, **imagej("TZYX", unit, per_um, finterval=1.5, tunit="min"))
    info = open_movie([str(file)]).info
    assert info.voxel_size == pytest.approx(VOXEL)
    assert info.interval_s == 90


def test_ome_units_and_overrides(file):
    stated = {"PhysicalSizeZ": 1500, "PhysicalSizeZUnit": "nm", "PhysicalSizeYUnit": "µm"}
    tifffile.imwrite(
        file, MOVIE, **ome("TZYX", TimeIncrement=500, TimeIncrementUnit="ms", **stated)
    )
    info = open_movie([str(file)]).info
    assert (info.voxel_size, info.interval_s) == ((1.5, 0.5, 0.25), 0.5)
    info = open_movie([str(file)], voxel_size=(3, 2, 1), interval_s=7).info
    assert (info.voxel_size, info.interval_s) == ((3, 2, 1), 7)


@pytest.mark.parametrize(
    ("resolution", "unit", "expected"),
    [(72, "inch", None), (300, "inch", None), (1, "none", None), (20000, "centimeter", (0.5, 0.5))],
)
def test_print_resolutions_are_no_calibration(file, resolution, unit, expected):
    tifffile.imwrite(file, MOVIE[0, 0], resolution=(resolution, resolution), resolutionunit=unit)
    assert open_movie([str(file)]).info.voxel_size == expected


def test_unlabelled_pages_of_one_file_need_axes(file):
    tifffile.imwrite(file, MOVIE[0], **PLAIN)
    with pytest.raises(InputError, match=r"--axes ZYX .* --axes TYX"):
        read(file)
    with pytest.raises(InputError, match="--voxel-size Z Y X"):
        read(file, axes="ZYX")
    np.testing.assert_array_equal(read(file, axes="TYX"), MOVIE[0])
    np.testing.assert_array_equal(read(file, axes="ZYX", voxel_size=VOXEL), MOVIE[:1])
    assert open_movie([str(file)], axes="TYX", voxel_size=VOXEL).info.voxel_size == VOXEL[1:]


def test_axes_may_name_the_time_that_runs_across_files(tmp_path):
    write_folder(tmp_path, **imagej("TYX"))
    np.testing.assert_array_equal(read(tmp_path, axes="TZYX"), MOVIE)


def test_colour_needs_a_channel(tmp_path):
    rgb = np.moveaxis(MOVIE[:, :3], 1, -1).astype(np.uint8)
    write_folder(tmp_path, movie=rgb, photometric="rgb")
    with pytest.raises(InputError, match="--channel 0, 1 or 2"):
        read(tmp_path)
    np.testing.assert_array_equal(read(tmp_path, channel=2), rgb[..., 2])


def test_the_default_channel_is_announced(file):
    tifffile.imwrite(file, np.stack([MOVIE, MOVIE + 1], axis=2), **imagej("TZCYX"))
    np.testing.assert_array_equal(read(file), MOVIE)
    assert open_movie([str(file)]).notes == ["Using channel 0 of 2; pass --channel for another."]


def test_planes_saved_as_channels_are_refused(file):
    tifffile.imwrite(file, MOVIE, imagej=True)
    with pytest.raises(InputError, match="claims 5 channels"):
        read(file, voxel_size=VOXEL)


def test_ome_series_are_positions(file):
    with tifffile.TiffWriter(file, ome=True) as tif:
        for add in range(2):
            metadata = ome("TZYX", PhysicalSizeZ=1 + add)["metadata"]
            tif.write(MOVIE + add, metadata=metadata, **GREY)
    np.testing.assert_array_equal(read(file, position=1), MOVIE + 1)
    info = open_movie([str(file)], position=1).info
    assert (info.position, info.voxel_size[0]) == (1, 2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"axes": "ZYX"}, "does not fit"),
        ({"axes": "TTYX"}, "each once"),
        ({"channel": 1}, "--channel 1 is out of range"),
        ({"position": -1}, "--position -1 is out of range"),
        ({"voxel_size": (0, 1, 1)}, "--voxel-size"),
        ({"voxel_size": (2e-6, 4e-7, 4e-7)}, "micrometres"),
        ({"interval_s": float("nan")}, "--interval"),
    ],
)
def test_bad_options_are_named(file, options, cause):
    tifffile.imwrite(file, MOVIE, **imagej("TZYX"))
    with pytest.raises(InputError, match=cause):
        read(file, **options)


def test_what_is_no_movie(tmp_path, file):
    with pytest.raises(InputError, match="no such file"):
        read(file)
    with pytest.raises(InputError, match="no TIFF files"):
        read(tmp_path)
    file.write_text("text")
    with pytest.raises(InputError, match="not a TIFF"):
        read(file)


def test_an_oversized_frame_is_refused_unread(file):
    tifffile.imwrite(file, MOVIE[0], **imagej("ZYX"))
    tifffile.tiffcomment(file, "ImageJ=1.54\nimages=99999999\nslices=99999999\n")
    with pytest.raises(InputError, match="8 GiB"):
        open_movie([str(file)], voxel_size=VOXEL)


def test_a_change_of_shape_names_the_frame(tmp_path):
    write_folder(tmp_path, movie=[MOVIE[0], MOVIE[1], MOVIE[2, :, :10]])
    with pytest.raises(InputError, match=r"frame 2 \(.*t2.tif\).*\(5, 10, 14\)"):
        read(tmp_path, voxel_size=VOXEL)


def test_a_truncated_imagej_hyperstack_yields_its_whole_frames(file):
    tifffile.imwrite(file, MOVIE, **imagej("TZYX"))
    file.write_bytes(file.read_bytes()[: 600 + 2 * MOVIE[0].nbytes])
    frames = iter(open_movie([str(file)]))
    np.testing.assert_array_equal([next(frames).image, next(frames).image], MOVIE[:2])
    with pytest.raises(InputError, match=r"frame 2 .*truncated"):
        next(frames)


VOLUMES = [PLAIN, GREY, PLAIN | {"compression": "zlib"}, GREY | {"compression": "packbits"}]


@settings(max_examples=300)
@given(
    st.sampled_from([(o, MOVIE) for o in HYPERSTACKS.values()] + [(o, MOVIE[:1]) for o in VOLUMES]),
    st.integers(0, 999),
)
def test_a_truncated_file_is_never_misread(tmp_path_factory, case, thousandths):
    (options, movie), folder = case, tmp_path_factory.mktemp("cut")
    tifffile.imwrite(folder / "t0.tif", movie.squeeze(), **options)
    whole = (folder / "t0.tif").read_bytes()
    (folder / "t0.tif").write_bytes(whole[: len(whole) * thousandths // 1000])
    try:
        images = read(folder, voxel_size=VOXEL)
    except InputError:
        return
    np.testing.assert_array_equal(images, movie)


@pytest.mark.parametrize(
    ("path", "options", "frames", "shape"),
    [
        ("drosophila/images", {"voxel_size": VOXEL}, 31, (29, 101, 151)),
        ("hacat/images", {}, 206, (328, 323)),
        ("formats/ome-tiff/4D-series.ome.tif", {"voxel_size": VOXEL}, 7, (5, 167, 439)),
    ],
)
def test_real_movies(shared_data, path, options, frames, shape):
    assert read(shared_data / path, **options).shape == (frames, *shape)


def test_a_real_micro_manager_stack(shared_data):
    [file] = (shared_data / "formats/ome-tiff").glob("*MMStack*")
    np.testing.assert_array_equal(read(file, position=1), tifffile.imread(file)[:, 1])
    info = open_movie([str(file)]).info
    assert (info.voxel_size, info.interval_s) == ((5.2304, 5.2304), 5)
