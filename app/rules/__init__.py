"""Trigger rules: an event in the tracker's results, and what the microscope does about it."""

from livelineage.acquisition.updates import Snapshot
from livelineage.rules.actions import Call, ExtraStack, Interval, Recentre, Stop, Target
from livelineage.rules.events import (
    Count,
    Death,
    Division,
    DivisionImminent,
    Drift,
    Enters,
    Reporter,
    SignalLost,
    TooFast,
)
from livelineage.rules.rule import Rule

__all__ = [
    "Call",
    "Count",
    "Death",
    "Division",
    "DivisionImminent",
    "Drift",
    "Enters",
    "ExtraStack",
    "Interval",
    "Recentre",
    "Reporter",
    "Rule",
    "SignalLost",
    "Snapshot",
    "Stop",
    "Target",
    "TooFast",
]
