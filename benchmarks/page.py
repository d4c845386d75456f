"""Time the page in Chromium: on a stored run, and with --scene beside a tracker.

`exports.py --make RUN` makes a run of ten million nuclei. The browser is open beforehand, and
draws without a GPU. Needs Debian's chromium and chromium-driver.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.webdriver import WebDriver
from speed import measure

from livelineage import Run

COMMAND = (sys.executable, "-m", "livelineage")
# Each script may await, and has the page's own modules at hand.
PRELUDE = """
const done = arguments[0], $ = (id) => document.getElementById(id);
const until = async (holds) => { while (!holds()) await new Promise((go) => setTimeout(go, 5)); };
const painted = () => new Promise((go) => requestAnimationFrame(() => setTimeout(go)));
const median = async (work) => {
  const times = [];
  for (let i = 0; i < 21; i++) {
    const began = performance.now();
    await work(i);
    times.push(performance.now() - began);
  }
  return times.sort((a, b) => a - b)[10];
};
Promise.all([import("/viewer.js"), import("/state.js")])
  .then(async ([{ viewer, showFrame }, { goTo, state }]) => { %s }).then(done);
"""
MEDIANS = {
    "Dragging, a repaint": "return median(() => { viewer.move(1, 1); return painted(); })",
    "Stepping to the next frame": "return median((i) => { goTo(i); return showFrame(); })",
    "Deleting a nucleus, until the next place shows": """
        const idle = () => until(() => document.body.ariaBusy === "false");
        const press = (selector) => { document.querySelector(selector).click(); return idle(); };
        await press("nav [data-mode=curate]");
        return median(() => press("[data-key=d]"));
    """,
}


@contextmanager
def started(*arguments: str | Path, until: str) -> Iterator[str]:
    """Run a command in the background, and yield what it printed up to a line with `until`."""
    command = [*COMMAND, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            output = ""
            while until not in output and process.stdout and (line := process.stdout.readline()):
                output += line.decode()
            yield output
        finally:
            process.terminate()


def time_view(browser: WebDriver, run: Path) -> None:
    """The edits go to a scratch folder that links to the run's database."""

    def script(body: str) -> float:
        return float(browser.execute_async_script(PRELUDE % body) or 0)

    print(Run(run).summary())
    with tempfile.TemporaryDirectory() as folder:
        for file in {*run.glob("*.sqlite")} - {run / "edits.sqlite"}:
            Path(folder, file.name).symlink_to(file.resolve())
        began = time.perf_counter()
        with started("view", folder, until="Page:") as output:
            browser.get(output.split()[1])
            script('await until(() => $("viewer").dataset.t); await painted()')
            print(f"From the command to the first frame drawn: {time.perf_counter() - began:.2f} s")
            script('await until(() => $("tree").dataset.nuclei); await showFrame()')
            print(f"To the tree: {time.perf_counter() - began:.2f} s")
            for name, body in MEDIANS.items():
                print(f"{name}: {script(body):.0f} ms")
            browser.get("about:blank")


def time_tracking(browser: WebDriver, scene: Path) -> None:
    """Replay a scene as fast as it is tracked, in turns with the page closed and open."""
    with (
        tempfile.TemporaryDirectory() as out,
        started("serve", "--out", out, "--listen", "tcp://127.0.0.1:*", until="Ready") as output,
    ):
        [url], [endpoint] = (re.findall(rf"{kind}://\S+", output) for kind in ("http", "tcp"))
        for turn in range(4):
            browser.get(url if turn % 2 else "about:blank")
            done = measure(*COMMAND, "replay", scene / "images", "--to", endpoint, f"--name={turn}")
            print(f"Replay with the page {'open' if turn % 2 else 'closed'}: {done.seconds:.1f} s")


def main() -> None:
    """Print a line for each figure."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--scene", type=Path, help="a folder with images/")
    arguments, options = parser.parse_args(), webdriver.ChromeOptions()
    for flag in ("headless", "no-sandbox", "disable-gpu", "window-size=1440,950"):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(
        options, webdriver.ChromeService(shutil.which("chromedriver"))
    ) as browser:
        browser.set_script_timeout(600)
        time_view(browser, arguments.run)
        if arguments.scene:
            time_tracking(browser, arguments.scene)


if __name__ == "__main__":
    main()
