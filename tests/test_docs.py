import dataclasses
import re
import runpy
import tomllib

import pytest

from livelineage.acquisition.microscope.options import FeedOptions
from livelineage.acquisition.notes import Trigger
from livelineage.acquisition.updates import EVENT, Snapshot, Update
from livelineage.config import ConfigFile
from livelineage.export.job import COLUMNS
from livelineage.rules import Target
from livelineage.store import RunInfo
from livelineage.tracker import NUCLEUS, Estimates


@pytest.fixture
def page(root):
    return lambda name: (root / "docs" / name).read_text("utf-8")


def test_the_generated_pages_are_current(root, page):
    render = runpy.run_path(str(root / "docs/settings.py"))["render"]
    for name in ("settings.md", "plan.md"):
        assert page(name) == render(name), "run `python docs/settings.py`"
    [example] = re.findall(r"```toml\n(.*?)```", page("settings.md"), re.S)
    assert ConfigFile.model_validate(tomllib.loads(example)).crop.x == (20, 180)


def test_everything_stored_is_exported_and_documented(page):
    assert set(COLUMNS) == {*NUCLEUS.names, "time_s", "position"}
    names = {*COLUMNS, *RunInfo.model_fields, *(f.name for f in dataclasses.fields(Estimates))}
    assert not names - set(re.findall(r"`(\w+)`", page("run-format.md")))


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("adaptive.md", [*Target.__annotations__, *Trigger.model_fields.keys() - {"kind"}]),
        ("microscope.md", FeedOptions.__annotations__),
        ("subscription.md", [*Update.__annotations__, *Snapshot.__annotations__, *EVENT.names]),
    ],
)
def test_every_field_is_documented(page, name, fields):
    assert not set(fields) - set(re.findall(r"`(\w+)`", page(name)))


def test_links_lead_to_pages(root):
    for file in (root / "README.md", *root.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", file.read_text("utf-8")):
            assert (file.parent / target).exists(), f"{file.name} links to {target}"
