import bz2
import struct
from functools import partial
from itertools import product
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
import zarr

from livelineage.acquisition.readers import InputError, open_movie


def write_zarr(path, pixels, version, units=("minute", "nanometer")):
    group = zarr.open_group(path, mode="w", zarr_format=2 + (version == "0.5"))
    group.create_array("full", data=pixels, chunks=(1, 1, 2, 8, 8))
    axes = [{"name": "t", "type": "time", "unit": units[0]}, {"name": "ch", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": units[1]} for name in "zyx"]
    level = [{"type": "scale", "scale": [1, 1, 2000, 500, 250]}, {"translation": [0] * 5}]
    image = {
        "axes": axes,
        "datasets": [{"path": "full", "coordinateTransformations": level}],
        "coordinateTransformations": [{"type": "scale", "scale": [1.5, 1, 1, 1, 1]}],
    }
    stated = {"multiscales": [image], "omero": {"channels": [{"label": "H2B"}, {"label": "GFP"}]}}
    group.attrs.update({"ome": stated} if version == "0.5" else stated)


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr(tmp_path, pixels, same, version):
    write_zarr(tmp_path / "embryo", pixels, version)
    movie = same(tmp_path / "embryo")
    assert (movie.info.voxel_size, movie.info.interval_s) == ((2, 0.5, 0.25), 90)
    assert "0: H2B, 1: GFP" in movie.notes[0]


@pytest.mark.parametrize("plate", [False, True])
def test_the_images_of_a_zarr_set_are_positions(tmp_path, pixels, same, plate):
    root = zarr.open_group(tmp_path, mode="w", zarr_format=2)
    for number, well in enumerate(["A/1", "B/2"] if plate else ["0", "1"]):
        if plate:
            root.create_group(well).attrs["well"] = {"images": [{"path": "0"}]}
            root.attrs["plate"] = {"wells": [{"path": "A/1"}, {"path": "B/2"}]}
        write_zarr(tmp_path / well / ("0" * plate), pixels + number, "0.4")
    assert same(tmp_path, pixels + 1, position=1).info.position == 1


def test_zarr_that_says_too_little(tmp_path, pixels):
    write_zarr(tmp_path / "a", pixels, "0.4", units=(None, None))
    zarr.open_group(tmp_path / "plain", mode="w")
    for name, cause in {"a": "--voxel-size", "a/full": "bare Zarr", "plain": "multiscales"}.items():
        with pytest.raises(InputError, match=cause):
            open_movie(tmp_path / name)
    (tmp_path / "a/full/1.0.0.0.0").write_bytes(b"damaged")
    with pytest.raises(InputError, match=r"frame 1 .* not OME-Zarr"):
        open_movie(tmp_path / "a", (1, 1, 1))[1]


def test_a_real_ome_zarr(shared_data):
    path = shared_data / "formats/image-03.zarr"
    movie = open_movie(path)
    np.testing.assert_array_equal(movie[0].image, zarr.open_array(path / "0", mode="r"))
    assert (len(movie), movie.info.voxel_size) == (1, (1, 1, 1))


def test_bigdataviewer(tmp_path, pixels, same, write_bdv):
    write_bdv(tmp_path / "data.xml", [pixels, pixels + 1])
    for path in (tmp_path, tmp_path / "data.h5", tmp_path / "data.xml"):
        movie = same(path, pixels + 1, position=1, channel=1)
    assert movie.info.voxel_size == (2, 0.5, 0.25)
    with h5py.File(tmp_path / "data.h5", "r+") as file:
        del file["t00006"]
    assert "lacks 1 time point" in same(tmp_path, pixels[[0, 2]]).notes[-1]
    (tmp_path / "data.h5").write_bytes((tmp_path / "data.h5").read_bytes()[:5000])
    with pytest.raises(InputError, match="truncated"):
        open_movie(tmp_path)


def test_bigdataviewer_as_npy2bdv_writes_it(tmp_path, pixels, same):
    writer = pytest.importorskip("npy2bdv").BdvWriter(str(tmp_path / "a.h5"), nchannels=2)
    for t, c in np.ndindex(3, 2):
        size = {"voxel_size_xyz": (0.25, 0.5, 2), "voxel_units": "um"}
        writer.append_view(pixels[t, c], time=t, channel=c, **size)
    writer.write_xml()
    writer.close()
    assert same(tmp_path / "a.xml").info.voxel_size == (2, 0.5, 0.25)


def write_klb(pixels, file, pixelspacing_tczyx=(1,) * 5, block=(2, 1, 4, 8, 8)):
    pixels = pixels.reshape((1, 1, *pixels.shape)[-5:])
    corners = product(*map(range, [0] * 5, pixels.shape, block))
    parts = [
        bz2.compress(pixels[tuple(map(slice, low, np.add(low, block)))].tobytes())
        for low in corners
    ]
    fields = (2, *pixels.shape[::-1], *pixelspacing_tczyx[::-1], 1, 1, b"", *block[::-1])
    ends = np.cumsum([len(part) for part in parts], dtype="<u8").tobytes()
    Path(file).write_bytes(struct.pack("<B5I5fBB256s5I", *fields) + ends + b"".join(parts))


@pytest.mark.parametrize("compression", [None, "bzip2", "zlib", "none"])
def test_klb(tmp_path, pixels, same, compression):
    write = write_klb
    if compression:
        write = partial(pytest.importorskip("pyklb").writefull, compression=compression)
    write(pixels, str(tmp_path / "all.klb"), pixelspacing_tczyx=[30, 1, 2, 0.406, 0.406])
    info = same(tmp_path / "all.klb").info
    assert (info.voxel_size, info.interval_s) == ((2, 0.406, 0.406), 30)
    for t, c in np.ndindex(3, 2):
        write(pixels[t, c], str(tmp_path / f"SPM00_TM{t:06}_CHN{c:02}.klb"))
    with pytest.raises(InputError, match="--voxel-size"):
        open_movie(tmp_path)
    same(tmp_path, voxel_size=(1, 1, 1))
    cut = tmp_path / "SPM00_TM000002_CHN00.klb"
    cut.write_bytes(cut.read_bytes()[:-10])
    with pytest.raises(InputError, match=r"frame 2 .* truncated"):
        open_movie(tmp_path, (1, 1, 1))[2]


def test_a_tiff_beside_a_klb_series_is_not_the_movie(tmp_path, pixels, same):
    for t, c in np.ndindex(3, 2):
        write_klb(pixels[t, c], tmp_path / f"TM{t}_CHN{c}.klb")
    tifffile.imwrite(tmp_path / "mask.tif", pixels[0, 0, 0])
    same(tmp_path, voxel_size=(1, 1, 1))


def test_the_real_klb_is_the_first_frame_of_the_fly(shared_data):
    image = open_movie(shared_data / "formats/klb/img.klb", (1, 1, 1))[0].image
    fly = tifffile.imread(shared_data / "drosophila/images/t000.tif")
    np.testing.assert_array_equal(image.swapaxes(1, 2), fly)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.klb", "", "not KLB"),
        ("a.CZI", "", "Zeiss CZI files are not read"),
        ("a.nd2", "", "Nikon ND2"),
        ("a.ims", "", "Imaris"),
        ("a.h5", "", "only through BigDataViewer's XML"),
        ("a.xml", "<TrackMate/>", "does not describe a BigDataViewer"),
        (
            "a.xml",
            '<SpimData><SequenceDescription><ImageLoader format="bdv.n5"/></SequenceDescription>'
            "</SpimData>",
            r"bdv\.n5 is not read",
        ),
        ("a.txt", "notes", "not TGMM's"),
    ],
)
def test_other_formats_are_refused_by_name(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    for path in (tmp_path / name, tmp_path)[: 1 + name.endswith(("CZI", "nd2", "klb"))]:
        with pytest.raises(InputError, match=cause):
            open_movie(path)


def test_ome_tiff_frames_have_their_own_times(tmp_path, pixels, same):
    seconds = [5 + 30 * t + t**2 + z / 10 for t, _, z in np.ndindex(3, 2, 5)]
    metadata = {"axes": "TCZYX", "Plane": {"DeltaT": seconds}}
    tifffile.imwrite(tmp_path / "a.ome.tif", pixels, metadata=metadata)
    movie = same(tmp_path / "a.ome.tif", voxel_size=(1, 1, 1))
    assert [frame.time_s for frame in movie.frames_read] == [0, 31, 64]
