"""Short, seeded versions of the trials in benchmarks/, which exit with 1 if they fail."""

import os
import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the trials need Linux")
PRIVATE = "unshare", "--map-root-user", "--mount"


@pytest.fixture
def trial(root, tmp_path, device):
    def run(script, *arguments, within=()):
        line = *within, sys.executable, root / "benchmarks" / script, *arguments, "--keep", tmp_path
        threads = {"NUMBA_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        done = subprocess.run(
            list(map(str, line)), capture_output=True, text=True, env=os.environ | threads
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def needs(*line):
    if not shutil.which(line[0]) or subprocess.run(line, capture_output=True).returncode:
        pytest.skip(f"`{' '.join(line)}` does not work here")


def test_kills_change_no_result(trial):
    assert "runs are identical" in trial("recovery.py", "kills", "--count", 3, "--frames", 80)


def test_a_killed_acquisition_goes_on_and_repeats_no_trigger(trial):
    assert "none twice" in trial("recovery.py", "triggers", "--count", 2, "--frames", 30)


def test_link_faults_change_no_result(trial):
    needs("unshare", "--net", "--mount", "ip", "link", "add", "type", "veth")
    assert "runs are identical" in trial("recovery.py", "links", "--count", 2, "--frames", 40)


def test_a_flood_under_a_memory_cap_loses_nothing(trial):
    assert "0 were lost" in trial("endurance.py", "flood", "--frames", 120)


def test_a_dead_server_and_a_small_disk_leave_the_recording_intact(trial):
    needs(*PRIVATE, "mount", "-t", "tmpfs", "tmpfs", "/mnt")
    assert "all 30 frames" in trial("endurance.py", "disk", "--frames", 30, within=PRIVATE)
