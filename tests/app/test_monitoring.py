"""The server under a real Prometheus and a real notify socket, and the files that go with them."""

import json
import os
import re
import runpy
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest

from livelineage import Run, Sender
from livelineage.acquisition.notes import Trigger

ALERT_TESTS = Path(__file__).with_name("alerts.test.yml")
WATCHDOG_S = 2


def tool(name, *arguments, **options):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    done = subprocess.run([name, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def get(url):
    with build_opener(ProxyHandler({})).open(url, timeout=60) as answer:
        return answer.read().decode()


def logged(file, pattern):
    while not (match := re.search(pattern, file.read_text())):
        time.sleep(0.05)
    return match[1]


@pytest.fixture(scope="module")
def live(tmp_path_factory, device):
    """`livelineage serve`, started as systemd would."""
    folder = tmp_path_factory.mktemp("live")
    log, name = folder / "log", f"livelineage-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify, log.open("w") as sink:
        notify.bind(f"\0{name}")
        systemd = {
            "NOTIFY_SOCKET": f"@{name}",
            "WATCHDOG_USEC": f"{WATCHDOG_S * 10**6}",
            "JOURNAL_STREAM": f"{log.stat().st_dev}:{log.stat().st_ino}",
        }
        line = "serve --out runs --listen tcp://127.0.0.1:* --metrics-port 0 --device cpu --no-page"
        command = [sys.executable, "-m", "livelineage", *line.split()]
        options = {"cwd": folder, "env": os.environ | systemd, "stdout": sink, "stderr": sink}
        with subprocess.Popen(command, **options) as process:
            try:
                first = notify.recv(64)
                yield SimpleNamespace(
                    folder=folder,
                    log=log,
                    notify=notify,
                    first=(first, log.read_text()),
                    metrics=logged(log, r"Metrics on (\S+)"),
                    endpoint=logged(log, r"Listening on (\S+)"),
                )
            finally:
                process.kill()


def test_readiness_and_a_watchdog_that_needs_progress(live, movie):
    def stalled_s():
        return float(re.search(r"\nlivelineage_stalled_seconds (\S+)", get(live.metrics))[1])

    def told():
        messages = []
        with suppress(BlockingIOError):
            while True:
                messages.append(live.notify.recv(64, socket.MSG_DONTWAIT))
        return messages

    assert (live.first[0], "Ready." in live.first[1]) == (b"READY=1", True)
    assert live.notify.recv(64) == b"WATCHDOG=1"
    with Sender(live.endpoint, name="stuck", timeout_s=300) as sender:
        sender.send(movie.images[0][7])
        sender.wait()
        with closing(sqlite3.connect(live.folder / "runs/stuck/run.sqlite", timeout=60)) as db:
            db.execute("BEGIN IMMEDIATE")  # the run's next write hangs
            sender.send(movie.images[1][7])
            while (before := stalled_s()) < WATCHDOG_S:
                time.sleep(0.1)
            told()
            time.sleep(WATCHDOG_S / 2)
            assert (told(), stalled_s() > before) == ([], True)
        assert live.notify.recv(64) == b"WATCHDOG=1"
    assert Run(live.folder / "runs/stuck").summary().frames == 2
    assert "\n<6>Run 'stuck' started" in live.log.read_text()


def test_prometheus_answers_every_query_of_the_dashboard(root, tmp_path, live, movie):
    tool("prometheus", "--version")
    shutil.copytree(root / "dashboards/prometheus", tmp_path, dirs_exist_ok=True)
    config = (tmp_path / "prometheus.yml").read_text().replace("5s", "500ms", 1)
    config = re.sub(r"alerting:.*?\n\n", "", config, flags=re.S)
    config = config.replace("127.0.0.1:9871", live.metrics.split("/")[2])
    (tmp_path / "prometheus.yml").write_text(config)
    board = json.loads((root / "dashboards/grafana/dashboards/livelineage.json").read_text())
    queries = [target["expr"] for panel in board["panels"] for target in panel.get("targets", ())]
    assert len(queries) > 20
    with ExitStack() as stack:
        sink = stack.enter_context((tmp_path / "log").open("w"))
        line = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        line += ["--web.listen-address=127.0.0.1:0"]
        stack.callback(stack.enter_context(subprocess.Popen(line, cwd=tmp_path, stderr=sink)).kill)
        address = logged(tmp_path / "log", r'"Listening on" address=(\S+)')
        logged(tmp_path / "log", "(ready to receive)")

        def values(query):
            query = query.replace("$run", "embryo").replace("$window", "15m")
            answer = json.loads(get(f"http://{address}/api/v1/query?{urlencode({'query': query})}"))
            return [float(row["value"][1]) for row in answer["data"]["result"]]

        sender = stack.enter_context(Sender(live.endpoint, name="embryo", interval_s=30))
        for outcome in ("done", "failed"):
            facts = {"rule": "r", "t": 0, "cause": "", "time_s": 0, "latency_ms": 1, "detail": ""}
            sender.note(Trigger(number=0, outcome=outcome, **facts))
        frames = cycle([*movie.images, *movie.images[::-1]])
        while not any(values('increase(livelineage_final_nuclei_total{run="$run"}[15m])')):
            sender.send(next(frames)[7])
            sender.wait()
            time.sleep(0.3)
        while values('livelineage_frames_tracked_total{run="$run"}') != [sender.tracked]:
            time.sleep(0.1)
        for query in queries:
            assert values(query), query
            assert all(value >= 0 for value in values(query)), query
        assert values('livelineage_nuclei{run="$run"}') == [4]
        assert values("sum(livelineage_triggers_total)") == [1]
        assert 0 < values('livelineage_drift_meters{run="$run"}')[0] < 1e-5
        text = get(live.metrics)
    assert tool("promtool", "check", "metrics", input=text) == ""
    names = set(re.findall(r"# TYPE (\S+)", text))
    assert all(name.startswith("livelineage_") for name in names)
    assert set(re.findall(r"(?<!:)livelineage_\w+", (tmp_path / "alerts.yml").read_text())) <= names
    documented = (root / "docs/operations.md").read_text("utf-8")
    own = (name.removeprefix("livelineage_") for name in names if "_process_" not in name)
    assert not [name for name in own if f"`{name}`" not in documented]


def test_the_configuration_and_each_alert_pass_promtool(root):
    tool("promtool", "check", "config", root / "dashboards/prometheus/prometheus.yml")
    tool("promtool", "test", "rules", ALERT_TESTS)
    rules = (root / "dashboards/prometheus/alerts.yml").read_text()
    alerts = re.findall(r"- alert: (\w+)", rules)
    assert set(alerts) == set(re.findall(r'alertname="(\w+)"', ALERT_TESTS.read_text()))
    assert rules.count(" action: ") == len(alerts)


def test_the_dashboard_is_current(root):
    source = runpy.run_path(str(root / "docs/dashboard.py"))
    assert source["FILE"].read_text() == source["render"](), "run `python docs/dashboard.py`"


@pytest.mark.parametrize("unit", ["livelineage.service", "livelineage-acquire.service"])
def test_a_unit_is_valid_and_hardened(root, tmp_path, unit):
    text = (root / "systemd" / unit).read_text().replace("/opt/livelineage", sys.prefix)
    (tmp_path / unit).write_text(text)
    assert tool("systemd-analyze", "verify", "--recursive-errors=no", tmp_path / unit) == ""
    tool("systemd-analyze", "security", "--offline=true", "--threshold=30", tmp_path / unit)
