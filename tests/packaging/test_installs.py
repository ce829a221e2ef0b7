"""Kuntur as users get it: installed outside the checkout, with packages from an index."""

import json
import os
import runpy
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from tests.integration.pools import clean_environment

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]

CHECKOUT = Path(__file__).parents[2]
PINNED = ["--constraint", CHECKOUT / "constraints.txt"]


def run(*words, cwd):
    environment = clean_environment()
    environment.pop("PYTHONPATH", None)
    done = subprocess.run(words, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed elsewhere: unsaved work is tested, and old builds are not."""
    folder = tmp_path_factory.mktemp("repository")
    listing = run(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT
    )
    for name in filter(None, listing.split("\0")):
        if os.path.lexists(CHECKOUT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name, follow_symlinks=False)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    settings = ["-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    run("git", *settings, "commit", "--message", "Snapshot", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """`build` makes the source archive first and the wheel from that, so both are tested."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, repository, cwd=folder)
    [wheel] = folder.glob("*.whl")
    return wheel


def install_and_run_example(folder, *requirements):
    scripts = folder / "venv" / "bin"
    run(sys.executable, "-m", "venv", "venv", cwd=folder)
    run(scripts / "python", "-m", "pip", "install", *requirements, cwd=folder)
    assert not list(scripts.glob("condor*"))

    example = folder / "ising"
    shutil.copytree(CHECKOUT / "examples/ising", example, ignore=shutil.ignore_patterns("results"))
    run(scripts / "kuntur", "run", "ising.sub", cwd=example)

    rows = (example / "temperatures.csv").read_text().split()[1:]
    onsager = runpy.run_path(str(example / "plot.py"))["onsager"]
    assert onsager(2.0) == pytest.approx(0.9113, abs=1e-4)
    for name in (row.split(",")[0] for row in rows):
        result = json.loads((example / "results" / f"{name}.json").read_text())
        temperature = float(name)
        assert result["temperature"] == temperature
        # Near the critical point, a finite lattice is far from the infinite one.
        if temperature <= 2.1:
            assert result["magnetisation"] == pytest.approx(onsager(temperature), abs=0.01)
        elif temperature >= 2.6:
            assert 0 < result["magnetisation"] < 0.2
    assert run(scripts / "python", "plot.py", cwd=example).count("|") == len(rows) + 1


def test_the_wheel_holds_all_of_kuntur_and_nothing_else(wheel, repository):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    sources = {
        str(Path(folder, name).relative_to(repository))
        for folder, _, files in os.walk(repository / "kuntur", followlinks=True)
        if "__pycache__" not in folder
        for name in files
    }
    assert names == sources
    assert names >= {
        "kuntur/classad/__init__.py",
        "kuntur/daemons/schedd/__main__.py",
        "kuntur/presets/laptop.conf",
        "kuntur/py.typed",
    }


def test_the_example_runs_from_the_wheel(wheel, tmp_path):
    install_and_run_example(tmp_path, *PINNED, wheel)


def test_the_example_runs_from_git(repository, tmp_path):
    install_and_run_example(tmp_path, *PINNED, f"git+{repository.as_uri()}")


def test_the_example_runs_on_the_oldest_versions_that_we_allow(wheel, tmp_path):
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    oldest = [requirement.replace(">=", "==") for requirement in project["dependencies"]]
    install_and_run_example(tmp_path, wheel, *oldest)
