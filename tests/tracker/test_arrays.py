import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from livelineage.tracker.arrays import pick, quantile
from livelineage.tracker.device.cpu import Cpu, group

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.sampled_from([(1,), (2,), (501,), (1, 3), (40, 3)]), st.floats(0, 1))
def test_quantiles_agree_with_numpy(seed, shape, share):
    values = np.random.default_rng(seed).normal(size=shape).round(1)
    np.testing.assert_allclose(quantile(values, share), np.quantile(values, share, 0), atol=1e-9)


@given(seeds, st.sampled_from([(9,), (9, 4), (9, 2, 3)]), st.integers(0, 20))
def test_picking_is_indexing(seed, shape, count):
    rng = np.random.default_rng(seed)
    values, rows = rng.normal(size=shape).astype(np.float32), rng.integers(-1, 9, count)
    np.testing.assert_array_equal(pick(values, rows), values[rows])


@given(st.lists(st.integers(-1, 5)))
def test_grouping_is_a_stable_sort(keys):
    keys = np.array(keys, np.int64)
    order, firsts = group(keys, 6)
    for key in range(6):
        assert order[firsts[key] : firsts[key + 1]].tolist() == np.flatnonzero(keys == key).tolist()


def test_work_beside_the_caller_gives_its_result_or_its_error():
    for threads in (1, 2):
        waits = [Cpu(threads=threads).beside(lambda i=i: 6 // i) for i in (1, 2, 3, 0)]
        assert [wait() for wait in waits[:3]] == [6, 3, 2]
        with np.testing.assert_raises(ZeroDivisionError):
            waits[3]()
