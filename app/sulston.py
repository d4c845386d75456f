"""Sulston's names for the cells of *C. elegans*: a daughter adds a letter to its mother's name."""

import re

FOUNDERS = {
    "P0": ("AB", "P1"),
    "P1": ("EMS", "P2"),
    "EMS": ("MS", "E"),
    "P2": ("C", "P3"),
    "P3": ("D", "P4"),
    "P4": ("Z2", "Z3"),
}
"""The divisions whose daughters have names of their own."""
_MOTHERS = {daughter: mother for mother, pair in FOUNDERS.items() for daughter in pair}
_NAME = re.compile(r"(EMS|P[0-4]|Z[23])|(AB|MS|E|C|D)([aplrdv]*)", re.IGNORECASE)


def canonical(name: str) -> str | None:
    """The name in its usual letter case, or None if it is not a Sulston name."""
    match = _NAME.fullmatch(name)
    if not match:
        return None
    return match[1].upper() if match[1] else match[2].upper() + match[3].lower()


def mother(name: str) -> str:
    """The mother's name; empty for the zygote."""
    return "" if name == "P0" else _MOTHERS.get(name, name[:-1])


def ancestry(name: str) -> list[str]:
    """The name, its mother's, and so on up to the zygote's."""
    line = []
    while name:
        line.append(name)
        name = mother(name)
    return line
