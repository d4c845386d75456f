"""The watcher's clock is simulated, and the microscope writes while it sleeps."""

import io
from itertools import islice

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from livelineage.acquisition.readers import InputError, Watch, open_movie

MOVIE = np.random.default_rng(0).integers(1, 4000, (4, 3, 8, 10), dtype=np.uint16)


def watching(path, steps, idle_s=100, **options):
    """Each frame with the second at which it came, and the notes."""
    ticks = [0]

    def sleep(_):
        ticks[0] += 1
        next(steps, None)

    watch = Watch(idle_s=idle_s, poll_s=1, clock=lambda: ticks[0], sleep=sleep)
    movie = open_movie(path, (1, 1, 1), watch=watch, **options)
    frames = [(frame.image, ticks[0]) for frame in movie]
    return np.array([image for image, _ in frames]), [when for _, when in frames], movie.notes


def encoded(image, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, image, photometric="minisblack", **options)
    return buffer.getvalue()


def pause(seconds):
    yield from range(seconds)


def in_pieces(file, image, stall):
    data = encoded(image, compression="zlib")
    for end in (0, 9, len(data) // 2, len(data) - 3, len(data)):
        file.write_bytes(data[:end])
        yield from pause(stall)


def preallocated(file, image, stall):
    data = encoded(image)
    start = data.index(image.tobytes())
    for done in (0, image.nbytes // 2, image.nbytes - 30, image.nbytes):
        unwritten = bytes(image.nbytes - done)
        file.write_bytes(data[: start + done] + unwritten + data[start + image.nbytes :])
        yield from pause(stall)


def page_by_page(file, image, stall):
    for plane in image:
        tifffile.imwrite(file, plane, append=True, metadata=None)
        yield from pause(stall)


def plane_files(file, image, stall):
    for z, plane in enumerate(image):
        yield from in_pieces(file.with_stem(f"{file.stem}_z{z}"), plane, min(stall, 3))


def renamed(file, image, stall):
    yield from in_pieces(file.with_suffix(".tmp"), image, min(stall, 3))
    file.with_suffix(".tmp").rename(file)


@settings(max_examples=25)
@given(
    st.sampled_from([in_pieces, preallocated, page_by_page, plane_files, renamed]),
    st.lists(st.sampled_from([0, 1, 4, 40]), min_size=4, max_size=4),
)
def test_a_half_written_file_is_never_read(tmp_path_factory, write, stalls):
    folder = tmp_path_factory.mktemp("watched") / "not there yet"

    def microscope():
        yield from pause(1)
        folder.mkdir()
        for t, (image, stall) in enumerate(zip(MOVIE, stalls, strict=True)):
            yield from write(folder / f"t{t}.tif", image, stall)

    np.testing.assert_array_equal(watching(folder, microscope(), idle_s=50)[0], MOVIE)


def test_a_frame_comes_without_waiting_for_the_next(tmp_path):
    def microscope():
        for t, image in enumerate(MOVIE):
            (tmp_path / f"t{t}.tif").write_bytes(encoded(image))
            yield from pause(20)

    _, times, _ = watching(tmp_path, microscope(), idle_s=25)
    assert times[1:] == pytest.approx([23, 43, 63], abs=1)


def test_files_that_come_out_of_order(tmp_path):
    def copier(order):
        for t in order:
            (tmp_path / str(order) / f"t{t}.tif").parent.mkdir(exist_ok=True)
            (tmp_path / str(order) / f"t{t}.tif").write_bytes(encoded(MOVIE[t]))
            yield from pause(40 if order[-1] == 1 else 10)

    images, _, _ = watching(tmp_path / "(0, 2, 1, 3)", copier((0, 2, 1, 3)), idle_s=15)
    np.testing.assert_array_equal(images, MOVIE)
    images, _, notes = watching(tmp_path / "(0, 2, 3, 1)", copier((0, 2, 3, 1)), idle_s=45)
    np.testing.assert_array_equal(images, MOVIE[[0, 2, 3]])
    assert notes == [
        "The numbering has a gap before t2.tif.",
        "Left out t1.tif: it came after later files.",
    ]


@pytest.mark.parametrize("cut", [1, 3])
def test_a_file_that_stays_damaged_is_named(tmp_path, cut):
    for t, image in enumerate(MOVIE):
        (tmp_path / f"t{t}.tif").write_bytes(encoded(image)[: 400 if t == cut else None])
    with pytest.raises(InputError, match=rf"frame {cut} .*t{cut}\.tif.*truncated"):
        watching(tmp_path, iter(()), idle_s=40)


def test_a_writer_that_dies_in_a_preallocated_file(tmp_path):
    def microscope():
        for t in range(2):
            yield from preallocated(tmp_path / f"t{t}.tif", MOVIE[t], 1)
        yield from islice(preallocated(tmp_path / "t2.tif", MOVIE[2], 1), 2)

    images, _, notes = watching(tmp_path, microscope(), idle_s=40)
    np.testing.assert_array_equal(images, MOVIE[:2])
    assert "ends in zeros" in notes[0]


def test_a_growing_ndtiff(tmp_path, ndtiff):
    def microscope():
        put = ndtiff(tmp_path / "embryo_1")
        for t, z, c in np.ndindex(4, 3, 2):
            put(MOVIE[t, z] + c, t, c, z)
            yield from pause(1 + 10 * ((z, c) == (2, 1)))

    images, times, _ = watching(tmp_path, microscope(), idle_s=15, channel=1)
    np.testing.assert_array_equal(images, MOVIE + 1)
    assert times[1:] == pytest.approx([22, 38, 54], abs=1)


def test_what_cannot_be_watched(tmp_path):
    with pytest.raises(InputError, match="no TIFF files"):
        watching(tmp_path, iter(()), idle_s=3)
    (tmp_path / ".zgroup").touch()
    with pytest.raises(InputError, match="not watched"):
        watching(tmp_path, iter(()))
    with pytest.raises(InputError, match="one folder"):
        watching(tmp_path / ".zgroup", iter(()))
