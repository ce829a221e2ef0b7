"""HTCondor's recorded answers, asked of the commands themselves."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.integration.pools import running_pool

pytestmark = pytest.mark.real

DATA = Path(__file__).parents[1] / "data/conformance"


def each_case(name):
    cases = [json.loads(line) for line in (DATA / name).read_text().splitlines()]
    return pytest.mark.parametrize("recorded", cases, ids=lambda case: case["name"])


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    """The folder of condor_* names. Its pool is stopped, as these commands need none."""
    with running_pool(tmp_path_factory.mktemp("stopped")) as pool:
        return pool.directory.bin


@pytest.fixture
def case(recorded, tmp_path):
    case = json.loads(json.dumps(recorded).replace("@DIR@", str(tmp_path)))
    for name, text in case["files"].items():
        file = tmp_path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode())
        file.chmod(0o755 if text.startswith("#!") else 0o644)
    return case


@pytest.fixture
def output_of(case, commands, tmp_path):
    def run(config, *words):
        basics = {"PATH": f"{commands}:{os.defpath}", "HOME": tmp_path, "CONDOR_CONFIG": config}
        done = subprocess.run(
            words, cwd=tmp_path, env=basics | case["env"], capture_output=True, text=True
        )
        assert "Traceback" not in done.stderr
        assert done.returncode == int(case.get("error", False)), done.stderr
        return done.stdout

    return run


def jobs_in(dry_run):
    """A cluster's first ad is whole, and the others give only what differs from it."""
    jobs = []
    for block in dry_run.split("\n.\n"):
        ad = dict(re.findall(r"^(\w+) ?= ?(.*)$", block, re.MULTILINE))
        if ad.get("ProcId") == "0":
            cluster = ad
        if ad:
            jobs.append(cluster | ad)
    return jobs


@each_case("submit.jsonl")
def test_condor_submit(case, output_of, tmp_path_factory):
    empty = tmp_path_factory.mktemp("config") / "empty"
    empty.touch()
    jobs = jobs_in(output_of(empty, "condor_submit", "-dry-run", "-", "job.sub", *case["argv"]))
    expected = [] if case.get("error") else case["jobs"]
    pairs = zip(jobs, expected, strict=True)
    assert [{name: job.get(name) for name in listed} for job, listed in pairs] == expected


@each_case("config.jsonl")
def test_condor_config_val(case, output_of, tmp_path):
    command = (tmp_path / "condor_config", "condor_config_val", *case["argv"])
    if case.get("error"):
        # This knob has a default, so only the bad file can make the command fail.
        assert output_of(*command, "NUM_CPUS") == ""
    else:
        for knob, value in case["values"].items():
            assert output_of(*command, knob) == f"{value}\n"
