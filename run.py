"""Set up `.venv` in this checkout, then run the demo, the tests or the linters in it."""

import argparse
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PINS = "constraints.txt"


def call(program: str, *arguments: str, cwd: Path = ROOT, **environment: str) -> None:
    """Run a program of the environment, and exit with its status if it fails."""
    command = [str(BIN / program), *arguments]
    if status := subprocess.call(command, cwd=cwd, env=os.environ | environment):
        sys.exit(status)


def install(*requirements: str) -> None:
    """Bring the environment up to date with the pinned versions."""
    if shutil.which("uv", path=BIN) is None:
        print(f"Setting up {VENV}", flush=True)
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
        call("python", "-m", "pip", "install", "--quiet", "--constraint", PINS, "uv")
    options = ["--quiet", "--compile-bytecode", "--python", str(VENV), "--constraint", PINS]
    call("uv", "pip", "install", *options, *requirements)


def assemble() -> Path:
    """Copy the source folders into one package tree, which mypy and import-linter need."""
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    tree = ROOT / "build" / "lint"
    shutil.rmtree(tree, ignore_errors=True)
    for package, folder in project["tool"]["setuptools"]["package-dir"].items():
        target = tree.joinpath(*package.split("."))
        shutil.copytree(ROOT / folder, target, ignore=shutil.ignore_patterns("__pycache__"))
    return tree


def lint() -> None:
    """Check style everywhere, and types and import directions in the source."""
    call("ruff", "check", ".")
    call("ruff", "format", "--check", ".")
    tree = str(assemble())
    call("mypy", "-p", "livelineage", MYPYPATH=tree)
    call("mypy", "run.py", "benchmarks", "docs", "examples", MYPYPATH=tree)
    call("lint-imports", "--no-cache", "--no-logo", PYTHONPATH=tree)


def main() -> None:
    """Run the task named on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["demo", "test", "lint"])
    parser.add_argument("options", nargs=argparse.REMAINDER, help="passed to the demo or pytest")
    arguments = parser.parse_args()
    if sys.version_info < (3, 11):  # noqa: UP036 (this script is what an older Python meets first)
        sys.exit("livelineage needs Python 3.11 or later.")

    if arguments.task == "demo":
        install("--editable", ".")
        call("livelineage", "demo", *arguments.options, cwd=Path.cwd())
        return
    install("--editable", ".[demo,train]", "--group", "dev")
    if arguments.task == "test":
        call("pytest", "--numprocesses", "2", "--dist", "loadfile", *arguments.options)
    else:
        lint()


if __name__ == "__main__":
    main()
