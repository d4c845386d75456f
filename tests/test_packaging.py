import os
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest
from packaging.requirements import Requirement


@pytest.fixture(scope="module")
def project(root):
    return tomllib.loads((root / "pyproject.toml").read_text("utf-8"))


@pytest.fixture(scope="module")
def folders(project):
    return project["tool"]["setuptools"]["package-dir"]


@pytest.fixture(scope="module")
def wheel(root, folders, tmp_path_factory):
    """Built from a copy, where no earlier build can supply a missing file."""
    copy = tmp_path_factory.mktemp("source")
    for folder in folders.values():
        shutil.copytree(root / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(root / file, copy)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=copy, check=True, capture_output=True)
    return next((copy / "dist").glob("*.whl"))


def test_the_wheel_holds_exactly_the_source_tree(root, folders, wheel):
    expected = {
        "/".join([*package.split("."), *file.relative_to(root / folder).parts])
        for package, folder in folders.items()
        for file in (root / folder).rglob("[!.]*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_the_wheel_imports_outside_the_checkout(wheel, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    script = (
        "import sys, livelineage.cli; from livelineage import *\n"
        "for name, module in list(sys.modules.items()):\n"
        "    if name.startswith('livelineage'): print(module.__file__)"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    files = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True
    ).splitlines()
    assert len(files) > 20
    assert all(file.startswith(str(tmp_path)) for file in files)


def test_every_requirement_is_pinned_within_its_bounds(root, project):
    pins = [Requirement(line) for line in (root / "constraints.txt").read_text().splitlines()]
    for text in (
        *project["project"]["dependencies"],
        *project["project"]["optional-dependencies"]["train"],
        *project["project"]["optional-dependencies"]["microscope"],
        *project["project"]["optional-dependencies"]["demo"][1:],
        *project["dependency-groups"]["dev"],
    ):
        requirement = Requirement(text)
        versions = [
            s.version for pin in pins if pin.name == requirement.name for s in pin.specifier
        ]
        assert versions, text
        assert all(version in requirement.specifier for version in versions), text
