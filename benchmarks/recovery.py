"""Kills processes and breaks links at random moments, and compares the runs with unbroken ones.

kills     `kill -9` to the server, to `replay`, to both, or to `track`.
triggers  `kill -9` to the server, to `acquire` or to both, while rules fire.
links     Faults of a cable between two network namespaces, with keys. Needs root and iproute2.
"""

import argparse
import os
import re
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from harness import PLAN, Command, Lab, contents, equals_its_images, newest, require, wait_for

from livelineage import Run
from livelineage.acquisition.simulation import demo_movie

MOVIE = "movie.tif", "--axes", "TYX", "--voxel-size", 1, 0.67, 0.67, "--interval", 60
Rng = np.random.Generator
DRIFT = "{ event = 'drift', xy_um = 1e-9 }"
LASER = """
def fire(target):
    with open("shots", "a") as shots:
        print(target.rule, file=shots)
"""
FAULTS = {
    "cable pulled": ("ip link set wire down", "ip link set wire up"),
    "packets dropped": (
        "tc qdisc add dev wire root tbf rate 8bit burst 64 limit 1",
        "tc qdisc del dev wire root",
    ),
    "link throttled": (
        "tc qdisc add dev wire root tbf rate 200kbit burst 4k limit 4k",
        "tc qdisc del dev wire root",
    ),
    "address lost": (
        "ip address del {address}/30 dev wire",
        "ip address add {address}/30 dev wire",
    ),
}


def unbroken(lab: Lab, frames: int) -> list[object]:
    """Film a dividing colony, and return its tracks."""
    movie = demo_movie(frames=frames, flat=True)
    movie = replace(movie, interval_s=6000 / frames)
    tifffile.imwrite(lab.folder / MOVIE[0], np.stack([image for image, _ in movie]))
    lab.start("track", *MOVIE, "--out", "unbroken", "--device", "cpu").succeed()
    print(f"Unbroken: {Run(lab.folder / 'unbroken').summary()}")
    return contents(lab.folder / "unbroken")


def await_moment(rng: Rng, progress: Callable[[], int], client: Command, most_s: float) -> bool:
    """Wait until a random moment, mostly one of work. False if the client has ended by then."""
    before = progress()
    if rng.random() < 0.85:  # otherwise it falls in the start-up
        wait_for(lambda: progress() != before or client.poll() is not None, "progress")
    time.sleep(rng.uniform(0, most_s))
    return client.poll() is None


def kills(lab: Lab, rng: Rng, count: int, frames: int) -> None:
    """Track the movie again and again, every third time with `track`, until the kills are spent."""
    wanted, done, runs = unbroken(lab, frames), Counter[str](), 0
    server = lab.serve()
    while done.total() < count:
        runs += 1
        run, served = lab.folder / "runs" / f"run-{runs}", runs % 3 != 1
        options = "--to", lab.endpoint, "--name", run.name, "--timeout", 600, "--rate", 40
        local = "--out", run, "--device", "cpu"
        line = ("replay", *MOVIE, *options) if served else ("track", *MOVIE, *local)
        client, share = lab.start(*line), done.total() + max(count // 3, 1)
        while done.total() < min(count, share) and await_moment(
            rng, partial(newest, run), client, min(2, frames / 100)
        ):
            victim = str(rng.choice(["server", "server", "replay", "both"])) if served else "track"
            if victim in ("server", "both"):
                server.end()
                server = lab.serve()
            if victim != "server":
                client.end()
                client = lab.start(*line)
            done[victim] += 1
        client.wait()
        if "already exists" not in client.output:  # it was killed after the run had finished
            client.succeed()
        require(contents(run) == wanted, f"{run} differs from the unbroken run")
    resumed = sum(
        len(re.findall(r"(?i)resum\w+ at frame [1-9]", log.read_text("utf-8")))
        for log in lab.folder.glob("*.log")
    )
    print(f"{count} kills {dict(done)}, {resumed} resumptions: all {runs} runs are identical")


def triggers(lab: Lab, rng: Rng, count: int, frames: int) -> None:
    """One rule fires once, and one in every frame. Each writes a line when it acts."""
    plan = PLAN.format(
        images="images", endpoint=lab.endpoint, duration_s=300 * (frames - 1), timeout_s=600
    )
    for name, when in (("once", "{ event = 'count', at_least = 1 }"), ("always", DRIFT)):
        plan += f"[[rules]]\nname = '{name}'\nwhen = {when}\ncooldown_s = 0\nexpires_s = 1e6\n"
        plan += "do = { action = 'call', function = 'laser.py:fire' }\n"
    (lab.folder / "plan.toml").write_text(plan, "utf-8")
    (lab.folder / "laser.py").write_text(LASER, "utf-8")
    run, done = lab.folder / "runs/film", Counter[str]()
    server = lab.serve()
    server.expect("Ready.")
    client = lab.start("acquire", "plan.toml", "--once")
    while done.total() < count and await_moment(rng, partial(newest, run), client, 0.5):
        victim = ("acquire", "both", "server")[done.total() % 3]
        if victim != "acquire":
            server.end()
            server = lab.serve()
        if victim != "server":
            client.end()
            if victim == "both":  # or the simulation, which skips idle time, would be over at once
                server.expect("Ready.")
            client = lab.start("acquire", "plan.toml", "--once")
        done[victim] += 1
    client.succeed()
    shots = (lab.folder / "shots").read_text("utf-8").splitlines()
    stored, gaps = Run(run).triggers(), [i for i in Run(run).incidents() if "gap" in i.detail]
    outcomes = Counter(each.outcome for each in stored)
    require(shots.count("once") <= 1, "a rule that fires once fired again")
    require(len({(each.rule, each.t) for each in stored}) == len(stored), "a trigger fired twice")
    require(0 <= len(shots) - outcomes["done"] <= outcomes["failed"], "a shot is not on record")
    require(Run(run).info.state == "finished" and gaps, "the run has not ended, or shows no gap")
    require(equals_its_images(run, lab.folder / "images/film"), "the run differs from its images")
    print(
        f"{done.total()} kills {dict(done)}: {len(shots)} shots, none twice, {dict(outcomes)}; "
        f"{len(gaps)} gaps; {Run(run).summary().frames} frames agree with the saved images"
    )


def links(lab: Lab, rng: Rng, count: int, frames: int) -> None:
    """Every fourth fault outlasts the sender's patience with a connection."""
    wanted, done, runs = unbroken(lab, frames), Counter[str](), 0
    hosts = {f"livelineage-{os.getpid()}-{n}": f"192.0.2.{n}" for n in (1, 2)}
    (there, address), (here, _) = hosts.items()
    within = {host: ["ip", "netns", "exec", host] for host in hosts}

    def do(host: str, line: str) -> None:
        subprocess.run([*within[host], *line.format(address=hosts[host]).split()], check=True)

    for host in hosts:
        subprocess.run(["ip", "netns", "add", host], check=True)
        lab.callback(subprocess.run, ["ip", "netns", "delete", host])
    do(here, f"ip link add wire type veth peer name wire netns {there}")
    for host in hosts:
        do(host, FAULTS["address lost"][1])
        do(host, FAULTS["cable pulled"][1])
    lab.endpoint = f"tcp://{address}:5871"
    lab.start("keys", "keys").succeed()
    lab.serve("--keys", "keys", within=within[there]).expect("Ready.")
    while done.total() < count:
        runs += 1
        run = lab.folder / "runs" / f"run-{runs}"
        options = "--to", lab.endpoint, "--key", "keys/microscope.key", "--name", run.name
        pace = "--timeout", "600", "--rate", "20"
        client = lab.start("replay", *MOVIE, *options, *pace, within=within[here])
        while done.total() < count and await_moment(rng, partial(newest, run), client, 0.3):
            fault, host = str(rng.choice(list(FAULTS))), str(rng.choice(list(hosts)))
            do(host, FAULTS[fault][0])
            time.sleep(rng.uniform(12, 16) if done.total() % 4 == 0 else rng.uniform(0.1, 3))
            do(host, FAULTS[fault][1])
            done[fault] += 1
        client.succeed()
        require(contents(run) == wanted, f"{run} differs from the unbroken run")
    print(f"{count} faults {dict(done)}: all {runs} runs are identical")


def main() -> None:
    """Run the trial named on the command line. It exits with 1 if the trial fails."""
    trials = {"kills": (kills, 100), "triggers": (triggers, 20), "links": (links, 24)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("trial", choices=trials)
    parser.add_argument("--count", type=int, help="of kills or faults")
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="an empty folder for the runs and logs")
    given = parser.parse_args()
    trial, count = trials[given.trial]
    with (
        tempfile.TemporaryDirectory() as scratch,
        Lab(Path(given.keep or scratch).absolute()) as lab,
    ):
        trial(lab, np.random.default_rng(given.seed), given.count or count, given.frames)


if __name__ == "__main__":
    main()
