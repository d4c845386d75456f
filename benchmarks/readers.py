"""Time each reader on a large synthetic movie, and measure its peak memory.

Each movie is written, read from the page cache by a process of its own, and deleted. NDTiff needs
the `microscope` extra. Needs Linux or macOS.
"""

import argparse
import bz2
import struct
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tifffile
from speed import MB, measure

from livelineage.acquisition.readers import open_movie
from livelineage.acquisition.stream import Image


def hyperstack(folder: Path, movie: Image) -> None:
    """One OME-TIFF."""
    stacks = (plane for image in movie for plane in image)
    options = {"shape": movie.shape, "dtype": movie.dtype, "bigtiff": True}
    tifffile.imwrite(folder / "a.ome.tif", stacks, metadata={"axes": "TZYX"}, **options)  # type: ignore[arg-type]


def volumes(folder: Path, movie: Image) -> None:
    """A TIFF for each time point."""
    for t, image in enumerate(movie):
        tifffile.imwrite(folder / f"t{t}.tif", image, photometric="minisblack")


def planes(folder: Path, movie: Image) -> None:
    """A TIFF for each plane."""
    for t, z in np.ndindex(movie.shape[:2]):
        tifffile.imwrite(folder / f"t{t}_z{z}.tif", movie[t, z])


def mmstack(folder: Path, movie: Image) -> None:
    """A file for each time point, with the header and index that Micro-Manager gives it."""
    for t, image in enumerate(movie):
        file = folder / f"a_MMStack_{t}.ome.tif"
        with tifffile.TiffWriter(file) as tif:
            tif.filehandle.write(bytes(64))
            tif.write(image, photometric="minisblack", metadata=None)
        with tifffile.TiffFile(file) as tif, file.open("r+b") as raw:
            index = [(0, z, t, 0, page.offset) for z, page in enumerate(tif.pages)]
            end = raw.seek(0, 2)
            raw.write(struct.pack("<II", 3453623, len(index)) + np.array(index, "<u4").tobytes())
            raw.seek(8)
            raw.write(struct.pack("<8I", 54773648, end, 0, 0, 0, 0, 2355492, 2) + b"{}")


def ndtiff(folder: Path, movie: Image) -> None:
    """By pycromanager's own writer."""
    from ndstorage import NDTiffDataset

    data = NDTiffDataset(str(folder), writable=True)
    data.initialize({})
    for t, z in np.ndindex(movie.shape[:2]):
        data.put_image({"time": t, "z": z}, movie[t, z], {"ElapsedTime-ms": 1000 * t})
    data.finish()
    data.close()


def ome_zarr(folder: Path, movie: Image) -> None:
    """Blosc with LZ4."""
    import zarr

    group = zarr.open_group(folder, mode="w", zarr_format=2)
    array = group.create_array("0", shape=movie.shape, dtype=movie.dtype, chunks=(1, 16, 256, 256))
    for t, image in enumerate(movie):
        array[t] = image
    group.attrs["multiscales"] = [{"axes": list("tzyx"), "datasets": [{"path": "0"}]}]


def bdv(folder: Path, movie: Image) -> None:
    """Without compression."""
    import h5py

    with h5py.File(folder / "a.h5", "w") as file:
        file.create_group("s00")
        for t, image in enumerate(movie):
            file.create_dataset(f"t{t:05}/s00/0/cells", data=image.view("i2"), chunks=(16, 32, 32))
    (folder / "a.xml").write_text(
        '<SpimData><SequenceDescription><ImageLoader format="bdv.hdf5"><hdf5>a.h5</hdf5>'
        "</ImageLoader><ViewSetups><ViewSetup><id>0</id></ViewSetup></ViewSetups>"
        "</SequenceDescription></SpimData>"
    )


def klb(folder: Path, movie: Image) -> None:
    """With bzip2, which is slow, so two frames only."""
    blocks = [bz2.compress(plane.tobytes()) for plane in movie[0]]
    sizes = movie.shape[:0:-1]
    header = struct.pack("<B5I5fBB256x5I", 2, *sizes, 1, 1, *[1] * 5, 1, 1, *sizes[:2], 1, 1, 1)
    ends = np.cumsum([len(block) for block in blocks], dtype="<u8").tobytes()
    for t in range(2):
        (folder / f"t{t}.klb").write_bytes(b"".join([header, ends, *blocks]))


WRITERS: dict[str, Callable[[Path, Image], None]] = {
    write.__name__: write
    for write in (hyperstack, volumes, planes, mmstack, ndtiff, ome_zarr, bdv, klb)
}


def read(folder: Path) -> None:
    """Print the frames, the seconds to open them and the megabytes read in a second."""
    began = time.perf_counter()
    movie = open_movie(folder, (1, 1, 1))
    opened = time.perf_counter()
    size = sum(frame.image.nbytes for frame in movie) / MB
    print(f"{len(movie):6} {opened - began:7.2f} {size / (time.perf_counter() - opened):7.0f}")


def main() -> None:
    """Print a line for each format."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", type=int, nargs=4, default=[20, 64, 1024, 1024], metavar="N")
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=list(WRITERS))
    parser.add_argument("--step", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        step, folder = options.step
        if step == "read":
            return read(Path(folder))
        image = np.random.default_rng(0).integers(90, 130, options.shape[1:], np.uint16)
        return WRITERS[step](Path(folder), np.broadcast_to(image, options.shape))
    print(f"{'format':10} {'frames':>6} {'open s':>7} {'MB/s':>7} {'peak MB':>8}")
    command = [sys.executable, __file__, "--shape", *map(str, options.shape), "--step"]
    for name in options.formats:
        with tempfile.TemporaryDirectory() as folder:
            measure(*command, name, folder)
            done = measure(*command, "read", folder)
        print(f"{name:10} {done.output.rstrip()} {done.peak_mb:8.0f}", flush=True)


if __name__ == "__main__":
    main()
