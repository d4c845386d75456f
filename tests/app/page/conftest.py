import dataclasses
import io
import shutil
from base64 import b64decode
from contextlib import ExitStack

import numpy as np
import pytest
from PIL import Image
from selenium import webdriver
from selenium.common import StaleElementReferenceException, TimeoutException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

from livelineage.page.api import Api
from livelineage.page.server import PageServer
from livelineage.store import RunInfo, RunWriter
from livelineage.tracker import NUCLEUS, Estimates, FinalFrame, FrameResult

INFO = RunInfo(
    software="livelineage 0.1.0",
    started="2027-01-01T00:00:00+00:00",
    device="cpu",
    device_description="CPU",
    settings={"window": {"lag": 0}},
    mask=None,
    images=None,
    voxel_size=(2, 0.5, 0.5),
    interval_s=30,
    length_unit="um",
    time_unit="s",
    shape=(10, 200, 200),
)


@pytest.fixture(scope="session")
def write_run():
    """Stores frames given as lists of (id, parent_id, y, x, confidence), with optional columns."""

    def write(folder, frames, finish=True, extra=(), **info):
        writer, tracks = RunWriter(folder, INFO.model_copy(update=info), None), {}
        estimates = Estimates(*[3] * len(dataclasses.fields(Estimates)))
        for t, rows in enumerate(frames):
            nuclei = np.zeros(len(rows), [*NUCLEUS.descr, *extra])
            nuclei[["id", "parent_id", "y", "x", "confidence", *dict(extra)]] = rows
            nuclei[["t", "z", "z_voxel", "radius", "axial_radius"]] = (t, 8, 4, 3, 3)
            nuclei["y_voxel"], nuclei["x_voxel"] = 2 * nuclei["y"], 2 * nuclei["x"]
            family = np.bincount(nuclei["parent_id"] + 1)[nuclei["parent_id"] + 1]
            for (nucleus, parent, *_), size in zip(rows, family, strict=True):
                tracks[nucleus] = tracks[parent] if parent >= 0 and size == 1 else nucleus
            nuclei["track_id"] = [tracks[row[0]] for row in rows]
            nuclei["division_confidence"][(family > 1) & (nuclei["parent_id"] >= 0)] = 0.8
            final = (FinalFrame(t, nuclei, None),)
            result = FrameResult(t, nuclei, None, final, nuclei[:0], np.zeros(0, int), estimates)
            writer.add(0, result, 30.0 * t, (0, 0, 0))
        if not finish:
            return writer
        writer.flush(0, [])
        writer.update(state="finished")
        writer.close()
        return folder

    return write


@pytest.fixture(scope="session")
def crossing():
    """The tracker swapped two cells in frame 2, and took a speck (30, 31) for a nucleus.

    t = 0   0    10
    t = 1   1    11   30
              \\/       |
              /\\       |
    t = 2   2    12   31
    t = 3   3    13
           / \\    |
    t = 4 4   5  14
    """
    return [
        [(0, -1, 20, 20, 1), (10, -1, 20, 40, 1)],
        [(1, 0, 25, 24, 0.999), (11, 10, 25, 36, 0.999), (30, -1, 70, 70, 0.6)],
        [(2, 11, 30, 27, 0.3), (12, 1, 30, 33, 0.4), (31, 30, 70, 71, 0.9)],
        [(3, 2, 35, 24, 0.99), (13, 12, 35, 36, 0.99)],
        [(4, 3, 40, 18, 0.95), (5, 3, 40, 26, 0.95), (14, 13, 40, 40, 0.99)],
    ]


class Browser:
    """The page as a user has it. Every reading waits for what it expects."""

    def __init__(self, driver):
        self.driver = driver

    def __getitem__(self, selector):
        return self.driver.find_element("css selector", selector)

    def until(self, condition, what=""):
        wait = WebDriverWait(self.driver, 90, 0.1, [StaleElementReferenceException])
        return wait.until(lambda _: condition(), what)

    def shows(self, selector, text):
        try:
            self.until(lambda: text in self[selector].text)
        except TimeoutException:
            pytest.fail(f"{selector} shows {self[selector].text!r}; {self['#message'].text!r}")

    def idle(self):
        self.until(lambda: self["body"].get_attribute("aria-busy") != "true")

    def press(self, key, shift=False):
        self.idle()
        keys = ActionChains(self.driver, duration=0)
        (keys.key_down(Keys.SHIFT) if shift else keys).send_keys(key).key_up(Keys.SHIFT).perform()
        self.idle()

    def point(self, selector, x=0, y=0, click=True):
        """At an offset from the middle of an element."""
        moves = ActionChains(self.driver, duration=0).move_to_element_with_offset(
            self[selector], x, y
        )
        (moves.click() if click else moves).perform()

    def choose(self, selector, text):
        Select(self[selector]).select_by_visible_text(text)

    def pixels(self, selector):
        """The colours on a canvas, as rows of red, green, blue and opacity."""
        url = self.driver.execute_script("return arguments[0].toDataURL()", self[selector])
        return np.asarray(Image.open(io.BytesIO(b64decode(url.split(",")[1]))).convert("RGBA"), int)

    def errors(self):
        return [
            each["message"] for each in self.driver.get_log("browser") if each["level"] == "SEVERE"
        ]


@pytest.fixture(scope="session")
def chromium():
    programs = shutil.which("chromium"), shutil.which("chromedriver")
    if None in programs:
        pytest.skip("needs Debian's chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = programs[0]
    for flag in ("headless", "no-sandbox", "disable-gpu", "disable-dev-shm-usage"):
        options.add_argument(f"--{flag}")
    options.add_argument("--window-size=1300,900")
    # No name resolves, so the page cannot depend on the internet. One stands for another site.
    rules = "MAP other.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    options.add_argument(f"--host-resolver-rules={rules}")
    options.add_argument("--no-proxy-server")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(programs[1])) as driver:
        yield driver


@pytest.fixture
def browser(chromium):
    chromium.get_log("browser")
    yield Browser(chromium)
    chromium.get("about:blank")


@pytest.fixture
def show():
    """Serves the page for a folder until the test ends."""
    with ExitStack() as running:
        yield lambda folder, images=None: running.enter_context(
            PageServer(Api(folder, images), "127.0.0.1:*")
        )
