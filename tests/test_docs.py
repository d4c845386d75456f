import dataclasses
import re
import runpy
import tomllib

import pytest

from livelineage.config import ConfigFile
from livelineage.export.csv import COLUMNS
from livelineage.store import RunInfo
from livelineage.tracker import NUCLEUS, Estimates


@pytest.fixture
def page(root):
    return lambda name: (root / "docs" / name).read_text("utf-8")


def test_the_settings_page_is_current(root, page):
    rendered = runpy.run_path(root / "docs/settings.py")["render"]()
    assert page("settings.md") == rendered, "run `python docs/settings.py`"
    [example] = re.findall(r"```toml\n(.*?)```", rendered, re.S)
    assert ConfigFile.model_validate(tomllib.loads(example)).crop.x == (20, 180)


def test_everything_stored_is_exported_and_documented(page):
    assert set(COLUMNS) == {*NUCLEUS.names, "time_s", "position"}
    names = {*COLUMNS, *RunInfo.model_fields, *(f.name for f in dataclasses.fields(Estimates))}
    assert not names - set(re.findall(r"`(\w+)`", page("run-format.md")))


def test_links_lead_to_pages(root):
    for file in (root / "README.md", *root.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", file.read_text("utf-8")):
            assert (file.parent / target).exists(), f"{file.name} links to {target}"
