import numpy as np
import pytest
from scipy import ndimage

from livelineage.acquisition.simulation import Biology, Habitat, Specimen, demo_movie, random_movie


@pytest.mark.parametrize("seed", range(8))
def test_a_random_movie_repeats_and_has_a_valid_lineage(seed):
    movie = random_movie(seed, 4)
    images, truth = zip(*movie, strict=True)
    assert np.array_equal(images[-1], list(movie)[-1][0])
    assert images[0].shape == movie.shape
    rows = np.concatenate(truth)
    assert rows["id"].tolist() == list(range(len(rows)))
    later = rows[rows["t"] > 0]
    assert (rows["t"][later["parent_id"]] == later["t"] - 1).all()
    assert np.bincount(later["parent_id"]).max() <= 2


def test_the_light_is_where_the_truth_says():
    movie = demo_movie(frames=1)
    image, truth = next(iter(movie))
    voxels = [truth[axis] / size for axis, size in zip("zyx", movie.voxel_size, strict=True)]
    assert ndimage.map_coordinates(image, voxels, order=1).min() > np.quantile(image, 0.8)


def test_every_cell_divides_once_in_a_cycle():
    biology = Biology(
        Habitat("solid", (0, 0, 0), (40, 40, 40)), count=20, cycle=1000, cycle_spread=0
    )
    specimen = Specimen(biology, np.random.default_rng(0))
    for _ in range(10):
        specimen.advance(100)
    assert len(specimen.cells) == 40
    assert sorted(label for _, label in specimen.divisions) == list(range(20))
    assert all(0 <= time <= 1000 for time, _ in specimen.divisions)
