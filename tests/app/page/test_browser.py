"""Debian's Chromium drives the page."""

import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from selenium.webdriver import Keys

from livelineage import Run, Sender
from livelineage.acquisition.notes import Trigger
from livelineage.curation import marked_sample
from livelineage.page import api
from livelineage.store.edits import FIRST_ADDED_ID, EditLog

IMAGE, OUTLINES = "#viewer canvas:nth-child(1)", "#viewer canvas:nth-child(2)"
TREE = "#tree canvas:nth-child(1)"


def parents(folder):
    return dict(Run(folder).nuclei()[["id", "parent_id"]].tolist())


def coloured(pixels):
    return (np.ptp(pixels[..., :3], axis=2) > 60) & (pixels[..., 3] > 100)


def test_a_live_run_is_shown_from_its_first_frame_and_edited(
    browser, spawn, device, movie, tmp_path
):
    with spawn(
        "serve", "--out", "runs", "--listen", "tcp://127.0.0.1:*", "--page", "127.0.0.1:*"
    ) as serve:
        lines = (re.match(r"(?:Page:|Listening on) (\S+)", line) for line in serve.stdout)
        found = filter(None, lines)
        url, endpoint = next(found)[1], next(found)[1]
        browser.driver.get(url)
        browser.shows("#state", "Waiting for a run")

        with Sender(endpoint, name="embryo", voxel_size=movie.voxel_size) as sender:
            sender.send(movie.images[0])
            browser.shows("#viewer .caption", "Maximum projection · 4 nuclei, provisional")
            browser.shows("#verdict", "Looks right")
            browser.shows("#count-backlog", "0")
            # The outlines lie around the bright places.
            browser.until(lambda: coloured(browser.pixels(OUTLINES)).any())
            rings, bright = coloured(browser.pixels(OUTLINES)), browser.pixels(IMAGE)[..., 0] > 180
            assert abs(np.argwhere(rings).mean(0) - np.argwhere(bright).mean(0)).max() < 10
            # The sender did not say where the images are, yet the first frame has slices.
            browser.press("m")
            browser.shows("#viewer .caption", "z 7 of 0–13 (preview)")
            browser.press("m")

            for image in movie.images[1:7]:
                sender.send(image)
            browser.shows("#clock", "Frame 6 of 0–6")
            browser.press(Keys.ARROW_LEFT)
            browser.shows("#clock", "Frame 5 of")
            browser.shows("#viewer .caption", "4 nuclei, provisional")
            browser.shows("#tree .caption", "4 lineages")

            browser["nav [data-mode=curate]"].click()
            browser.shows("#question", "(white)")
            browser.shows("#close-1 .caption", "frame")
            browser.press("d")
            browser.shows("#count-edits", "1")
            for image in movie.images[7:]:
                sender.send(image)
        browser.shows("#state", "finished")
        assert browser.errors() == []
        folder = tmp_path / "runs/embryo"
        assert (len(Run(folder).nuclei()), len(Run(folder, edits=False).nuclei())) == (35, 36)

        serve.kill()  # the page's process goes with it
        browser.shows("#message", "does not answer")


def test_the_queue_is_worked_through_by_keyboard(browser, show, tmp_path, write_run, crossing):
    folder = write_run(tmp_path / "run", crossing)
    before = parents(folder)
    browser.driver.get(show(folder).url)
    browser.shows("#tree .caption", "3 lineages")
    browser["nav [data-mode=curate]"].click()
    browser.shows("#question", "Is nucleus 2 (white) the blue")
    browser.press("1")  # the nearest in the frame before
    browser.shows("#question", "Is nucleus 12 (white) a real nucleus that first appears")
    browser.press("1")
    assert parents(folder) == before | {2: 1, 12: 11}

    browser.shows("#question", "track of nucleus 31 (white) end")
    browser.press("j")
    browser.shows("#question", "nucleus 30")
    browser.press("k")
    browser.shows("#question", "nucleus 31")
    browser.press("b")
    browser.shows("#tree .caption", "2 lineages")
    browser.shows("#question", "daughters")
    browser.press(Keys.ENTER)
    assert Run(folder).frame(4).nuclei["division_confidence"].tolist() == [1, 1, 0]

    browser.shows("#question", "Is nucleus 3 (white)")
    browser.press("2", shift=True)
    assert (parents(folder)[3], parents(folder)[13]) == (12, 12)
    browser.press("u")
    browser.shows("#question", "Is nucleus 3 (white)")
    browser.point("#close-0", 0, 40, click=False)
    browser.press("n")
    [added] = (rows := Run(folder).frame(2).nuclei)[rows["id"] >= FIRST_ADDED_ID]
    assert parents(folder)[3] == added["id"]
    pixel = 8 * 3 / browser["#close-0"].size["height"]  # a close-up spans eight radii
    np.testing.assert_allclose(added[["z", "y", "x"]].item(), (8, 35 + 40 * pixel, 24), atol=0.3)

    for _ in range(5):
        browser.press("u")
    assert parents(folder) == before
    assert browser.errors() == []

    browser["nav [data-mode=sample]"].click()
    browser.shows("#sample-question", "ringed")
    for key in "yynyus":
        browser.press(key)
    assert marked_sample(Run(folder))["right"].tolist() == [True, True, False]
    assert browser["#tally"].text.split() == ["Right", "2", "Wrong", "1", "Cannot", "tell", "1"]


def test_the_tree_names_colours_and_log_of_a_viewed_run(
    browser, spawn, tmp_path, write_run, crossing
):
    hostile = "<img src=x onerror=alert(1)>"
    frames = [[(*row, 100.0 * (row[0] == 14), f"AB{row[0]}") for row in rows] for rows in crossing]
    extra = [(f"intensity_{hostile}", float), ("name", "U8")]
    writer = write_run(tmp_path / "run", frames, False, extra, channels=(hostile,))
    facts = {"time_s": 1, "latency_ms": 80, "outcome": "done", "detail": hostile}
    writer.note(Trigger(number=0, rule="mitosis", t=3, track_id=10, cause="it divides", **facts))
    writer.close()
    with spawn("view", "run", "--page", "127.0.0.1:*") as view:
        browser.driver.get(view.stdout.readline().split()[1])
        browser.shows("#log", hostile)
        browser["#log li"].click()
        browser.shows("#selection", "AB3")
        browser.shows("#clock", "Frame 3 of 0–4 · 0:01:30")

        browser["#find"].send_keys("ab14", Keys.ENTER)
        browser.shows("#selection", "14 in frame 4")
        browser.choose("#colour", f"Expression: {hostile}")
        browser.shows("#legend", "100")

        def yellow():
            return np.argwhere((abs(browser.pixels(TREE) - (245, 233, 62, 255)) < 20).all(axis=2))

        browser.until(lambda: len(yellow()))
        # Only the last step of one track expresses, and a click on it leads to that nucleus.
        (y, x), size = yellow().max(axis=0), browser["#tree"].size
        assert yellow()[:, 0].min() > 0.7 * size["height"]
        browser["#find"].clear()
        browser["#find"].send_keys("30", Keys.ENTER)
        browser.shows("#selection", "30 in frame 1")
        browser.point("#tree", x - size["width"] // 2, y - size["height"] // 2)
        browser.shows("#selection", "14 in frame 4")
        assert browser.errors() == []
        view.terminate()
        assert view.wait() == 0


def test_a_search_waits_for_the_tree(browser, show, tmp_path, write_run, crossing, monkeypatch):
    asked, tree = threading.Event(), api._ROUTES["/api/tree"]
    monkeypatch.setitem(api._ROUTES, "/api/tree", lambda *given: asked.wait(90) and tree(*given))
    browser.driver.get(show(write_run(tmp_path / "run", crossing)).url)
    browser.shows("#tree .caption", "Reading the lineage")
    browser["#find"].send_keys("30", Keys.ENTER)
    asked.set()
    browser.shows("#selection", "30 in frame 1")


def test_thousands_of_nuclei_are_drawn_and_picked(browser, show, tmp_path, write_run):
    grid = [(y, x) for y in np.arange(1, 100, 2.0) for x in np.arange(1, 100, 2.0)]
    count = len(grid)
    frames = [
        [
            (t * count + i, (t - 1) * count + i if t else -1, *place, 0.9)
            for i, place in enumerate(grid)
        ]
        for t in range(2)
    ]
    browser.driver.get(show(write_run(tmp_path / "run", frames)).url)
    browser.shows("#tree .caption", "96 of 2,500 lineages")
    browser.until(lambda: coloured(browser.pixels(OUTLINES)).sum() >= count)
    step = round(1.25 * min(browser["#viewer"].size.values()) / 100)  # from the middle to (51, 51)
    browser.point("#viewer", step, step)
    browser.shows("#selection", f"{count + grid.index((51, 51))} in frame 1")
    browser.shows("#tree .caption", "97 of 2,500 lineages")


def test_the_token_is_taken_from_the_address(browser, show, tmp_path, write_run, crossing):
    server = show(write_run(tmp_path / "run", crossing))
    server.token = "secret"
    browser.driver.get(server.url)
    browser.shows("#message", "needs its token")
    browser.driver.get(f"{server.url}#token=secret")
    browser.shows("#count-frames", "5")
    assert "secret" not in browser.driver.current_url


def test_another_site_can_neither_read_nor_edit(browser, show, tmp_path, write_run, crossing):
    folder = write_run(tmp_path / "run", crossing)
    url = show(folder).url
    attempt = """
        const [url, done] = arguments;
        const body = JSON.stringify({action: "delete", revision: [0, 0], t: 0, id: 0});
        const json = {"Content-Type": "application/json"};
        Promise.all([
            fetch(`${url}api/state?run=run`),
            fetch(`${url}api/edit?run=run`, {method: "POST", body, headers: json}),
            fetch(`${url}api/edit?run=run`, {method: "POST", body, mode: "no-cors"}),
        ].map((each) => each.then((response) => response.ok, () => false))).then(done);
    """
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as site:
        threading.Thread(target=site.serve_forever, args=[0.05], daemon=True).start()
        browser.driver.get(f"http://127.0.0.1:{site.server_port}/")
        assert browser.driver.execute_async_script(attempt, url) == [False] * 3
        browser.driver.get(rebound := url.replace("127.0.0.1", "other.test"))
        site.shutdown()
    assert browser.driver.execute_async_script(attempt, rebound) == [False] * 3
    assert EditLog(folder).changes() == []
    browser.driver.get(url)
    assert browser.driver.execute_async_script(attempt, url) == [True, True, False]
