"""Aims a laser at one cell, by a rule in Python. Start `livelineage serve --out runs` first."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from livelineage import acquire, load_plan
from livelineage.rules import Rule, Snapshot, Target


def brightest(frame: Snapshot) -> NDArray[np.bool_]:
    """Pick the brightest nucleus, once there is motion to predict from."""
    levels = frame.nuclei["intensity"]
    return np.asarray((levels == levels.max(initial=0)) & (frame.t >= 3))


def fire(target: Target) -> None:
    """Steer the laser here."""
    plane, row, column = target.voxel
    print(f"Fire at track {target.track_id}: plane {plane:.1f}, row {row:.1f}, column {column:.1f}")


plan = load_plan(Path(__file__).with_name("plan.toml"))
plan = plan.changed(name="ablation", duration_s=1800, rules=[])
acquire(plan, [Rule(name="ablate", when=brightest, do=fire, limit=1)])
