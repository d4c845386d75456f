import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from livelineage.tracker.neighbours import nearest


@given(
    seed=st.integers(0, 2**32 - 1),
    points=st.sampled_from([0, 1, 2, 9, 300, 5000]),
    count=st.sampled_from([1, 4, 20, 250]),
    extent=st.tuples(*[st.sampled_from([0, 1, 100])] * 3),
    reach=st.sampled_from([0.5, 12, np.inf]),
)
def test_the_search_agrees_with_a_k_d_tree(seed, points, count, extent, reach):
    rng = np.random.default_rng(seed)
    cloud = rng.normal(size=(points, 3)) ** 3 * extent
    queries = rng.normal(size=(70, 3)) * rng.choice([1, 300], (70, 1))
    distances, found = nearest(cloud, queries, count, reach)
    wanted = cKDTree(cloud).query(queries, count, distance_upper_bound=reach)[0]
    np.testing.assert_allclose(distances, wanted.reshape(70, count), rtol=2e-7)
    row, slot = np.nonzero(found >= 0)
    apart = np.linalg.norm(cloud[found[row, slot]] - queries[row], axis=1)
    np.testing.assert_allclose(apart, distances[np.isfinite(distances)], rtol=2e-7)
    assert all(len(set(each[each >= 0])) == (each >= 0).sum() for each in found)


def test_many_queries_among_too_few_points_end():
    queries = np.random.default_rng(0).uniform(0, 50, (100_000, 3))
    distances, found = nearest(np.zeros((1, 3)), queries, 3)
    assert (found == (0, -1, -1)).all()
    assert np.allclose(distances[:, 0], np.linalg.norm(queries, axis=1))
