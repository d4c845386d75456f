import runpy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib import recfunctions
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from livelineage.analysis import Forest, challenge, evaluate, match
from livelineage.analysis.intervals import mean, share
from livelineage.errors import RunError


def family(sketch, born=5, end=10):
    """A cell at x = 0 whose daughters appear at -4 and 4, and a bystander at 40."""
    lineage = sketch()
    mother = lineage.still(range(born), 0)
    lineage.still(range(born, end), -4, mother)
    lineage.still(range(born, end), 4, mother)
    lineage.still(range(end), 40)
    return lineage


def faults(result):
    return result.missed_nuclei, result.false_nuclei, result.missed_links, result.false_links


def edits(result):
    return result.edits.detection, result.edits.linking


def random_pair(seed):
    """A crowded dividing colony, and a copy with every kind of fault."""
    rng = np.random.default_rng(seed)
    places, ids, rows = rng.uniform(0, 25, (14, 3)), np.full(14, -1), []
    for t in range(9):
        new = len(rows) + np.arange(len(ids))
        for row in zip(new, ids, places, strict=True):
            rows.append((row[0], row[1], t, *row[2], 3.0, row[2][0] > 2))
        heirs = rng.choice([0, 1, 2], len(new), p=[0.03, 0.85, 0.12])
        ids, places = new.repeat(heirs), places.repeat(heirs, axis=0)
        places = places + rng.normal(0, 1.5, places.shape)
    kinds = [(n, "i8") for n in ("id", "parent_id", "t")] + [(n, "f8") for n in (*"zyx", "radius")]
    true = np.array(rows, [*kinds, ("scored", "?")])
    found = true[rng.random(len(true)) > 0.05]
    for axis in "zyx":
        found[axis] += rng.normal(0, np.where(rng.random(len(found)) < 0.08, 4, 0.4))
    for row in np.flatnonzero((rng.random(len(found)) < 0.08) & (found["t"] > 0)):
        found["parent_id"][row] = rng.choice(found["id"][found["t"] == found["t"][row] - 1])
    return true, found


def test_a_perfect_run_has_no_fault(sketch, store):
    rows = family(sketch).rows
    result = evaluate(store(rows), rows)
    assert faults(result) == (0, 0, 0, 0)
    assert edits(result) == (0, 0)
    assert (result.linkage.value, result.linkage.n, result.divisions.f1) == (1, 23, 1)
    assert result.challenge.tra == result.challenge.det == result.challenge.lnk == 1


def test_distances_are_as_tgmm_defines_them(sketch):
    true, found = sketch(), sketch()
    for x in (0, 20, 100):
        true.still([0], x)
    for x in (1, 18, 22):  # the second nucleus is split in two, and the third is missed
        found.still([0], x)
    result = evaluate(found.rows, true.rows)
    assert result.distance.value == pytest.approx((1 + 2 + 78) / 3)
    assert result.normalised_distance.value == pytest.approx((1 / 17 + 2 / 4 + 1) / 3)
    counts = result.one_centre, result.several_centres, result.no_centre
    assert [count.value for count in counts] == pytest.approx([1 / 3] * 3)


def test_a_gap_or_a_speck_is_one_edit_however_long(sketch):
    true, found = sketch(), sketch()
    true.still(range(10), 0)
    found.still(range(3), 0)
    found.still(range(7, 10), 0)
    found.still(range(2, 5), 50)
    result = evaluate(found.rows, true.rows)
    assert faults(result) == (4, 3, 5, 2)
    assert edits(result) == (2, 0)
    assert result.challenge.aogm == 4 * 10 + 3 + 5 * 1.5
    assert result.challenge.tra == pytest.approx(1 - 50.5 / (10 * 10 + 9 * 1.5))


def test_deleting_a_false_bridge_needs_no_linking_edit(sketch):
    true, found = sketch(), sketch()
    true.still(range(3), 0)
    true.still(range(5, 8), 0)
    for lineage in (true, found):
        lineage.still(range(8), 40)
    found.still(range(8), 0)
    assert edits(evaluate(found.rows, true.rows)) == (1, 0)


def test_a_swap_is_two_linking_edits(sketch):
    true, found = sketch(), sketch()
    for here, there in ((0, 10), (10, 0)):
        true.still(range(6), here)
        found.still(range(3, 6), there, found.still(range(3), here))
    result = evaluate(found.rows, true.rows)
    assert (faults(result), edits(result)) == ((0, 0, 2, 2), (0, 2))
    assert (result.linkage.value, result.whole_tracks.value) == (0.8, 0)


def test_a_merger_that_ends_in_a_false_division_needs_both_kinds_of_edit(sketch):
    true, found = sketch(), sketch()
    true.still(range(9), 0)
    true.still(range(9), 7)
    found.still(range(2), 7)
    mother = found.still(range(5), 0)
    found.still(range(5, 9), 0, mother)
    found.still(range(5, 9), 7, mother)
    result = evaluate(found.rows, true.rows)
    assert edits(result) == (1, 1)
    assert (result.divisions.false_splitting_a_merger, result.divisions.right) == (1, 0)


@pytest.mark.parametrize(("born", "right"), [(3, 0), (4, 1), (6, 1), (7, 0)])
def test_a_division_may_be_one_frame_off(sketch, born, right):
    result = evaluate(family(sketch, born).rows, family(sketch).rows)
    assert (result.divisions.right, result.divisions.missed) == (right, 1 - right)
    assert (sum(faults(result)) == 0) == (sum(edits(result)) == 0) == bool(right)


def test_a_partial_reference_does_not_make_the_other_cells_false(sketch):
    found, true = family(sketch), sketch()
    true.still(range(2, 5), 40)
    true.still(range(5, 8), 40)  # annotated apart, which does not deny the link between
    result = evaluate(found.rows, true.rows)
    assert result.partial
    assert (faults(result), edits(result)) == ((0, None, 0, 0), (0, 0))
    assert result.precision is result.challenge is None
    assert evaluate(found.rows, true.rows, partial=False).false_nuclei == 9


def test_a_reference_of_every_third_frame_is_followed_through_the_others(sketch):
    found = family(sketch).rows
    thinned = Forest.of(found).only(found["t"] % 3 == 0)
    true = found[found["t"] % 3 == 0]
    true["parent_id"] = np.where(thinned.parents >= 0, thinned.ids[thinned.parents], -1)
    result = evaluate(found, true)
    assert (faults(result), result.divisions.f1, result.linkage.n) == ((0, 0, 0, 0), 1, 8)


def test_only_shared_frames_and_those_up_to_a_cell_count_are_judged(sketch):
    true, found = family(sketch).rows, family(sketch, born=6, end=8)
    found.still([7], 90)
    assert evaluate(found.rows, true).last_frame == 7
    result = evaluate(found.rows, true, up_to_cells=3)
    assert (result.last_frame, faults(result)) == (5, (0, 0, 0, 0))
    with pytest.raises(RunError, match=r"reaches 3 nuclei .* not 4"):
        evaluate(found.rows, true, up_to_cells=4)
    true["t"] += 20
    with pytest.raises(RunError, match="frames 20 to 29 and the run 0 to 7"):
        evaluate(found.rows, true)
    assert evaluate(found.rows, true, start=-20).false_nuclei == 1


def test_pairing_gives_way_so_that_both_nuclei_match(sketch):
    true, found = sketch(), sketch()
    for lineage, x in ((true, 0), (true, 3), (found, 1), (found, -2.5)):
        lineage.still([0], x)
    assert match(Forest.of(true.rows), Forest.of(found.rows)).matches.tolist() == [1, 0]


@settings(max_examples=15)
@given(seed=st.integers(0, 1000), batch=st.sampled_from([20, 1000]))
def test_traccuracy_gives_the_same_for_the_whole_graphs(seed, batch):
    import networkx as nx
    from traccuracy import TrackingGraph
    from traccuracy.matchers import Matched
    from traccuracy.metrics import CTCMetrics

    matching = match(*map(Forest.of, random_pair(seed)))
    graphs = []
    for forest in (matching.true, matching.found):
        graph = nx.DiGraph((up, row) for row, up in enumerate(forest.parents.tolist()) if up >= 0)
        graph.add_nodes_from((row, {"t": t}) for row, t in enumerate(forest.t))
        graphs.append(TrackingGraph(graph))
    pairs = [pair for pair in enumerate(matching.matches.tolist()) if pair[1] >= 0]
    whole = CTCMetrics().compute(Matched(*graphs, pairs, {})).results
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(challenge, "_BATCH", batch)
        ours = vars(challenge.score_challenge(matching))
    assert ours == pytest.approx({k.lower(): v for k, v in whole.items() if k != "ns_nodes"})


@pytest.mark.parametrize("seed", range(6))
def test_the_benchmark_suites_scorer_agrees(shared_data, tmp_path, seed):
    suite = runpy.run_path(str(shared_data.parent / "bench/score.py"))
    true, found = random_pair(seed)
    for name, rows in (("true", true), ("found", found)):
        values = recfunctions.structured_to_unstructured(rows, float)
        np.savetxt(
            tmp_path / name, values, "%g", ",", header=",".join(rows.dtype.names), comments=""
        )
    tables = [suite["load"](tmp_path / name).astype({"scored": bool}) for name in ("true", "found")]
    result = evaluate(found, true, challenge=False)
    ours = {key: getattr(result, key).value for key in ("recall", "precision", "linkage")} | {
        "errors": result.errors_per_1000,
        "whole_tracks": result.whole_tracks.value,
        "division_precision": result.divisions.precision.value,
        "division_recall": result.divisions.recall.value,
        "division_f1": result.divisions.f1,
    }
    assert ours == pytest.approx(suite["score"](*tables), abs=1e-4)


def test_the_interval_of_independent_cases_is_wilsons():
    estimate = share(np.arange(100) < 90)
    assert (estimate.low, estimate.high) == pytest.approx((0.8256, 0.9448), abs=1e-4)


def test_intervals_cover_the_truth_when_errors_come_in_bad_tracks():
    rng, tracks = np.random.default_rng(0), np.arange(100).repeat(30)
    covered = np.zeros(3)
    for _ in range(400):
        hits = rng.random(3000) > 0.5 * (rng.random(100) < 0.2)[tracks]
        estimates = share(hits, tracks), mean(hits * 1.0, tracks), share(hits)
        covered += [each.low <= 0.9 <= each.high for each in estimates]
    assert (covered[:2] / 400 > 0.92).all()
    assert (covered[:2] / 400 < 0.98).all()
    assert covered[2] / 400 < 0.6  # as it would be if nuclei were taken as independent


def test_a_crowd_is_paired_as_well_as_by_a_dense_assignment(sketch):
    rng, true, found = np.random.default_rng(0), sketch(), sketch()
    for place in rng.uniform(0, 70, (1500, 3)):
        true.track(0, [place])
        found.track(0, [place + rng.normal(0, 1.5, 3)])
    matching = match(Forest.of(true.rows), Forest.of(found.rows))
    distances = cdist(matching.true.centres, matching.found.centres)
    distances[distances > np.sort(distances)[:, 3:4].clip(max=3)] = 1e4
    best = distances[linear_sum_assignment(distances)]
    ours = distances[np.arange(1500), matching.matches][matching.matches >= 0]
    assert np.sort(ours) == pytest.approx(np.sort(best[best < 1e4]))
