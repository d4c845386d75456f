import numpy as np
import pytest

from livelineage import open_movie


@pytest.fixture
def pixels():
    """Time, channel, z, y, x."""
    return np.random.default_rng(0).integers(1, 60000, (3, 2, 5, 12, 14), dtype=np.uint16)


@pytest.fixture
def same(pixels):
    """Opens a movie, and checks one channel's frames and that the other is measured."""

    def check(path, expected=pixels, **options):
        channel = options.get("channel", 0)
        with open_movie(path, **options) as movie:
            frames = list(movie)
            np.testing.assert_array_equal(movie[1].image, frames[1].image)
        images = np.stack([frame.image for frame in frames])
        np.testing.assert_array_equal(images, expected[:, channel], strict=True)
        if expected.shape[1] > 1:
            [other] = movie.info.channels
            measured = [frame.channels[other] for frame in frames]
            np.testing.assert_array_equal(measured, expected[:, 1 - channel])
        movie.frames_read = frames
        return movie

    return check


@pytest.fixture
def ndtiff():
    """Starts a data set with pycromanager's own writer."""
    from ndstorage import NDTiffDataset

    opened = []

    def start(folder):
        folder.mkdir(parents=True)
        data = NDTiffDataset(str(folder), writable=True)
        data.initialize({"PixelSize_um": 0.25})
        opened.append(data)

        def put(image, time, channel, z, **axes):
            metadata = {
                "ElapsedTime-ms": 700 + 30_000 * time + 100 * time**2 + 10 * z,
                "ZPosition_um_Intended": 100 - 2 * z + time,
            }
            axes |= {"time": time, "channel": ("H2B", "GFP")[channel], "z": z}
            data.put_image(axes, np.ascontiguousarray(image), metadata)
            data._index_file.flush()

        return put

    yield start
    for data in opened:
        data.finish()
        data.close()
