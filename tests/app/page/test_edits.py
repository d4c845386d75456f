import csv
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livelineage import Run, RunError
from livelineage.curation import Editor, Sample, marked_sample
from livelineage.export import export
from livelineage.store.edits import Change


@pytest.fixture
def editor(tmp_path, write_run, crossing):
    return Editor(write_run(tmp_path / "run #1?", crossing))


def column(run, name):
    return dict(run.nuclei()[["id", name]].tolist())


def test_a_swap_is_mended_in_every_later_frame_and_in_the_export(editor, tmp_path):
    stored = (editor.run.folder / "run.sqlite").read_bytes()
    editor.relink(2, 2, 1)
    assert (column(editor.run, "parent_id")[12], column(editor.run, "confidence")[12]) == (-1, 0)
    editor.relink(2, 12, 11)
    editor.background(2, 31)
    export(Run(editor.run.folder), tmp_path / "tracks.csv")
    rows = {row["id"]: row for row in csv.DictReader((tmp_path / "tracks.csv").open())}
    assert [rows[key]["track_id"] for key in ("2", "3", "4", "12", "14")] == [
        "0", "0", "4", "10", "10",
    ]  # fmt: skip
    assert (rows["2"]["parent_id"], rows["2"]["confidence"]) == ("1", "1")
    assert not {"30", "31"} & rows.keys()
    assert column(Run(editor.run.folder, edits=False), "parent_id")[2] == 11
    assert (editor.run.folder / "run.sqlite").read_bytes() == stored


def test_divisions_are_accepted_made_and_dissolved(editor):
    editor.accept(4, 5)
    assert [column(editor.run, "division_confidence")[each] for each in (4, 5, 14)] == [1, 1, 0]
    editor.relink(4, 5, 13, sister=True)
    assert [column(editor.run, "division_confidence")[each] for each in (4, 5, 14)] == [0, 1, 1]
    assert [column(editor.run, "track_id")[each] for each in (4, 5, 14)] == [10, 5, 14]


def test_an_added_nucleus_bridges_a_gap(editor):
    editor.delete(3, 13)
    added = editor.add(3, (8, 35, 37), parent=12, child=14)
    [row] = editor.run.frame(3).nuclei[-1:]
    assert row[["id", "parent_id", "track_id", "x_voxel", "radius"]].item() == (added, 12, 0, 74, 3)
    assert column(editor.run, "track_id")[14] == 0


@pytest.mark.parametrize(
    ("action", "arguments", "message"),
    [
        ("accept", (9, 1), "not final"),
        ("delete", (1, 2), "no nucleus 2"),
        ("relink", (2, 2, 0), "frame 1 has no nucleus 0"),
        ("relink", (0, 0, 1), "first frame"),
        ("add", (1, (8, 500, 5)), "outside"),
        ("add", (1, (8, np.nan, 5)), "outside"),
        ("undo", (), "nothing to undo"),
    ],
)
def test_impossible_edits_are_refused(editor, action, arguments, message):
    with pytest.raises(RunError, match=message):
        getattr(editor, action)(*arguments)
    assert editor.log.changes() == []


def test_an_edit_of_an_outdated_view_is_refused(editor):
    seen = editor.log.revision()
    Editor(editor.run.folder).delete(1, 1)
    with pytest.raises(RunError, match="edited elsewhere"):
        editor.log.append("relink", [Change("link", 2, 2, 1)], seen)


def test_edits_reach_frames_that_become_final_later(tmp_path, write_run, crossing):
    whole = Run(write_run(tmp_path / "whole", crossing))
    writer, editor = write_run(tmp_path / "run", crossing[:3], False), Editor(tmp_path / "run")
    editor.delete(2, 2)
    editor.relink(2, 12, 11)
    assert len(editor.run.nuclei()) == 7
    with writer._db as db:
        db.execute("ATTACH ? AS whole", [str(whole.folder / "run.sqlite")])
        for table in ("frames", "nuclei"):
            db.execute(f"INSERT INTO {table} SELECT * FROM whole.{table} WHERE t > 2")
    assert editor.run.frame(3).nuclei[["parent_id", "track_id"]].tolist() == [(-1, 3), (12, 10)]
    writer.close()


@settings(max_examples=40)
@given(data=st.data())
def test_any_edits_leave_a_consistent_lineage_and_can_be_undone(
    tmp_path_factory, write_run, crossing, data
):
    editor = Editor(write_run(tmp_path_factory.mktemp("run"), crossing))
    run, history = editor.run, []
    for _ in range(data.draw(st.integers(1, 8))):
        history.append(rows := run.nuclei())
        if not len(rows):
            return
        t, nucleus = data.draw(st.sampled_from(rows[["t", "id"]].tolist()))
        parent = data.draw(st.sampled_from([*rows["id"][rows["t"] == t - 1].tolist(), -1]))
        child = data.draw(st.sampled_from([*rows["id"][rows["t"] == t + 1].tolist(), None]))
        action = data.draw(st.sampled_from(["relink", "add", "delete", "background", "accept"]))
        if action == "relink":
            editor.relink(t, nucleus, parent, sister=data.draw(st.booleans()))
            assert column(run, "parent_id")[nucleus] == parent
        elif action == "add":
            editor.add(t, (8, 50, 50), parent, child, sister=data.draw(st.booleans()))
        else:
            getattr(editor, action)(t, nucleus)

        rows = run.nuclei()
        times, tracks, family = column(run, "t"), {}, Counter(rows["parent_id"].tolist())
        assert len(times) == len(rows)
        for nucleus, parent, t, track in rows[["id", "parent_id", "t", "track_id"]].tolist():
            assert parent == -1 or (times[parent] == t - 1 and family[parent] <= 2)
            tracks[nucleus] = tracks[parent] if parent >= 0 and family[parent] == 1 else nucleus
            assert track == tracks[nucleus]
        start = data.draw(st.integers(0, 4))
        assert Run(run.folder).frame(start).nuclei.tobytes() == rows[rows["t"] == start].tobytes()
        summary, divisions = run.summary(), sum(n == 2 for p, n in family.items() if p >= 0)
        assert (summary.nuclei, summary.divisions) == (len(rows), divisions)
    for rows in reversed(history):
        editor.undo()
        assert run.nuclei().tobytes() == rows.tobytes()


def test_the_sample_draws_each_automatic_link_once(editor):
    editor.delete(2, 2)
    sample, automatic = Sample(editor.run.folder), Run(editor.run.folder, edits=False)
    edited = editor.run.nuclei()
    assert sample.draw() == Sample(editor.run.folder).draw()
    with pytest.raises(RunError, match="drawn"):
        sample.mark(0, "right")
    while link := sample.draw():
        sample.mark(link[1], {2: "wrong", 12: "wrong", 31: "unsure"}.get(link[1], "right"))
    marked = marked_sample(editor.run)
    links = {(n, p) for n, p in column(automatic, "parent_id").items() if p >= 0 and n != 31}
    assert sorted(marked[["id", "parent_id"]].tolist()) == sorted(links)
    assert set(marked["id"][~marked["right"]]) == {2, 12}
    assert sample.tally() == {"right": 7, "wrong": 2, "unsure": 1}
    np.testing.assert_array_equal(editor.run.nuclei(), edited)


def test_taking_back_marks_stops_at_a_correction(editor):
    editor.delete(2, 2)
    sample = Sample(editor.run.folder)
    sample.mark((link := sample.draw())[1], "wrong")
    assert sample.unmark() == Change("wrong", *link)
    with pytest.raises(RunError, match="undo it in Curate"):
        sample.unmark()
    assert editor.log.changes() == [Change("delete", 2, 2)]
