import csv
import json
import re
import sqlite3
from contextlib import closing
from html.parser import HTMLParser
from urllib.request import urlopen

import numpy as np
import pytest
from PIL import Image
from pyarrow import parquet
from typer.testing import CliRunner

from livelineage.acquisition.notes import Incident, Trigger
from livelineage.analysis import report, tree
from livelineage.cli import app
from livelineage.curation import Editor, Sample
from livelineage.errors import RunError
from livelineage.previews import Volume
from livelineage.previews.album import AlbumWriter

NASTY = '<script>alert("&")</script>'


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(file.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data + " "


@pytest.fixture
def rows(sketch):
    """AB divides at frame 4, and only one daughter expresses the reporter."""
    lineage = sketch(name="U40", intensity_gfp="f8")
    mother = lineage.still(range(4), 0, name="AB")
    lineage.still(range(4, 12), -4, mother, name="=ABa", intensity_gfp=90)
    lineage.still(range(4, 12), 4, mother, name=NASTY)
    return lineage.rows


@pytest.fixture
def reference(rows, tmp_path):
    columns = ["id", "parent_id", "t", "z", "y", "x"]
    with (tmp_path / "truth.csv").open("w", newline="") as file:
        csv.writer(file).writerows([columns, *rows[columns].tolist()])
    return tmp_path / "truth.csv"


def test_evaluate_judges_a_growing_run_with_or_without_its_edits(rows, reference, store):
    broken = rows[rows["t"] < 10]
    nucleus = broken[-1].copy()
    broken["parent_id"][-1] = -1
    run = store(broken, state="running").folder
    Editor(run).relink(9, int(nucleus["id"]), int(nucleus["parent_id"]))
    edited = json.loads(command("evaluate", run, reference, "--json"))
    automatic = json.loads(command("evaluate", run, reference, "--json", "--automatic"))
    assert (edited["last_frame"], edited["missed_links"], automatic["missed_links"]) == (9, 0, 1)
    text = command("evaluate", run, reference, "--automatic")
    assert re.search(r"Linkage +93\.33% \(\d", text)
    assert "0 detection, 1 linking" in text
    assert json.loads(command("evaluate", run, run, "--json", "--automatic"))["missed_links"] == 1
    with pytest.raises(RunError, match="--start"):
        command("evaluate", run, reference, "--start", 50)


def test_evaluate_takes_the_links_marked_in_the_page(rows, store):
    run = store(rows).folder
    with pytest.raises(RunError, match="nothing to compare"):
        command("evaluate", run)
    sample = Sample(run)
    for verdict in ["right"] * 8 + ["wrong"] * 2 + ["unsure"] * 2:
        sample.mark(sample.draw()[1], verdict)
    figures = json.loads(command("evaluate", run, "--json"))
    wanted = {"value": 0.8, "low": 0.4902, "high": 0.9433, "n": 10}
    assert figures["right_links"] == pytest.approx(wanted, abs=1e-4)
    assert figures["right_if_unsure_are_wrong"]["value"] == pytest.approx(8 / 12)
    assert "10 of 19 links" in command("evaluate", run)


def test_measure_writes_a_table_and_plots_and_replaces_neither(rows, store, tmp_path, root):
    run = store(rows, channels=("gfp",)).folder
    assert "3: 1 divide, 0 end, 2 continue" in command("measure", run)
    with (run / "measures.csv").open() as file:
        table = list(csv.DictReader(file))
    assert [row["name"] for row in table] == ["AB", "'=ABa", NASTY]
    assert [row["division_time"] for row in table] == ["240", "", ""]
    documented = re.findall(r"`(\w+)", (root / "docs/analysis.md").read_text("utf-8"))
    assert set(table[0]) - set(documented) == {"mean_intensity_gfp"}
    assert (run / "measures.png").read_bytes().startswith(b"\x89PNG")

    (tmp_path / "mine.png").write_text("mine")
    with pytest.raises(RunError, match=r"mine\.png already exists"):
        command("measure", run, tmp_path / "mine.parquet")
    assert {file.name for file in tmp_path.iterdir()} == {"run", "mine.png"}
    command("measure", run, tmp_path / "mine.parquet", "--overwrite")
    assert parquet.read_table(tmp_path / "mine.parquet")["name"].to_pylist()[1] == "=ABa"
    with pytest.raises(RunError, match=r"must end in \.csv"):
        command("measure", run, run / "run.sqlite", "--overwrite")
    with pytest.raises(RunError, match=r"tracks\.png is named like one of a run's own files"):
        command("measure", run, run / "tracks.csv", "--overwrite")


def test_the_report_stands_alone_and_keeps_text_as_text(rows, reference, store):
    details = {"time_s": 5, "detail": NASTY}
    fired = Trigger(number=0, rule="zap", t=3, cause=NASTY, latency_ms=7, outcome="done", **details)
    info = {"channels": ("gfp",), "images": NASTY, "state": "failed", "reason": NASTY}
    run = store(rows, notes=[fired, Incident(**details)], **info).folder
    command("report", run, "--reference", reference)
    page = Page(run / "report.html")
    assert "script" not in dict(page.tags)
    assert page.text.count(NASTY) == 7  # the name twice, images, reason, cause and both details
    links = [
        value for _, each in page.tags for key, value in each.items() if key in ("src", "href")
    ]
    assert {link[:11] for link in links} == {"data:image/"}
    assert "1 at the start, 2 at the end" in page.text
    assert "TRA 1.0000" in page.text
    strokes = [each["stroke"] for _, each in page.tags if "stroke" in each]
    assert strokes[0] == strokes[2] != strokes[1]


def test_the_report_counts_a_division_at_its_division_time(rows, store, monkeypatch):
    plotted = {}
    monkeypatch.setattr(report, "plot_course", lambda *given: plotted.update(given[-1]) or b"")
    command("report", store(rows).folder)
    assert plotted["Divisions so far"].tolist() == [0] * 4 + [1] * 8


def test_a_growing_run_is_pictured_from_its_previews(sketch, store):
    lineage = sketch()
    lineage.track(0, [(0, 20, 60)] * 3)
    run = store(lineage.rows, state="running", shape=(1, 50, 100)).folder
    with closing(AlbumWriter(run)) as album:
        album.put(2, "z", [Volume(np.zeros((1, 25, 50)), np.zeros(3), np.array([1, 2, 2]))])
        album.commit(2, 2)
    command("report", run)
    with urlopen(
        next(each["src"] for tag, each in Page(run / "report.html").tags if tag == "img")
    ) as png:
        pixels = np.asarray(Image.open(png).convert("RGB"))[:600]
    ring = np.argwhere(pixels.any(axis=2)).mean(axis=0) / 12  # 100 µm are 1,200 pixels
    assert ring == pytest.approx((21, 61), abs=0.2)  # the first sample reaches 1 µm to each side


def test_the_tree_of_a_large_run_shows_its_largest_families(sketch, store, monkeypatch):
    monkeypatch.setattr(tree, "MAX_TRACKS", 4)
    lineage = sketch()
    for x in range(5):
        lineage.still(range(2), 20 + 10 * x)
    mother = lineage.still(range(2), 0)
    last = [lineage.still([2], x, mother) for x in (-4, 4)][-1]
    run = store(lineage.rows).folder
    command("report", run)
    text = Page(run / "report.html").text
    assert "4 of 8 tracks" in text
    assert f"track {last}, frames 2 to 2" in text


def test_a_run_without_nuclei_is_reported_but_not_measured(rows, reference, store):
    run = store(rows[:0], state="running").folder
    command("report", run)
    assert "no final nuclei" in Page(run / "report.html").text
    with pytest.raises(RunError, match="no final nuclei yet"):
        command("measure", run)
    with pytest.raises(RunError, match="no final frame yet"):
        command("evaluate", run, reference)


def test_frames_in_which_nothing_was_found_count_as_missed(rows, reference, store):
    rows = rows[np.isin(rows["t"], (11,))]
    figures = json.loads(command("evaluate", store(rows).folder, reference, "--json"))
    assert (figures["missed_nuclei"], figures["linkage"]["value"]) == (18, 0)


def test_a_run_of_the_first_format_is_reported(root, tmp_path):
    with closing(sqlite3.connect(tmp_path / "run.sqlite")) as db:
        db.executescript((root / "tests/app/format-1/run.sql").read_text("utf-8"))
    command("report", tmp_path, tmp_path / "old.html")
    assert "Lineage" in Page(tmp_path / "old.html").text
