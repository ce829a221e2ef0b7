import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.simulation.bugs import BUGS
from tests.simulation.stage import staged
from tests.simulation.weather import BAD_STREAMS, CRASHES, LONG_OUTAGES, MIXED, WEATHERS
from tests.simulation.world import World

real = pytest.mark.real

_MUST_HAPPEN = {
    "break",
    "stall",
    "replaced stream",
    "lost mail",
    "late mail",
    "repeated mail",
    "partition",
    "freeze",
    "crash",
    "crash after a commit",
    "retried call",
    "completed job",
    "removed job",
}


@pytest.mark.parametrize(
    "seeds",
    [
        range(25),
        *(pytest.param(range(first, first + 100), marks=real) for first in (100, 200, 300)),
    ],
    ids=str,
)
def test_no_fault_breaks_a_promise(seeds):
    tally = Counter()
    with staged() as stage:
        for seed in seeds:
            if (world := World(stage, seed).run()).violation:
                pytest.fail(world.report(lines=100), pytrace=False)
            tally += world.tally
    assert tally.keys() >= _MUST_HAPPEN


@pytest.mark.parametrize(
    ("bug", "weather", "verdict"),
    [
        ("order-before-commit", CRASHES, "one attempt sent twice|two live attempts"),
        ("attempt-unchecked", BAD_STREAMS, "a wrong result|two live attempts"),
        ("lease-ends-early", LONG_OUTAGES, "two live attempts"),
        pytest.param("idle-jobs-unloaded", CRASHES, "a lost job", marks=real),
        pytest.param("log-unread", CRASHES, "a wrong log", marks=real),
        pytest.param("claim-outlives-stream", BAD_STREAMS, "a leak.*claims", marks=real),
        pytest.param("charge-never-lapses", MIXED, "a leak.*negotiator's charges", marks=real),
    ],
    ids=lambda value: value if value in BUGS else "",
)
def test_a_planted_bug_is_caught(bug, weather, verdict):
    """Any change to a daemon reshuffles the seeds, so the first one that fails is looked for."""
    with staged() as stage:
        with BUGS[bug].planted():
            seeds = range(WEATHERS.index(weather), 500, len(WEATHERS))
            worlds = (World(stage, seed).run() for seed in seeds)
            caught = next((world for world in worlds if world.violation), None)
        assert caught
        assert re.match(verdict, str(caught.violation)), caught.report(lines=100)
        assert World(stage, caught.seed).run().violation is None


@real
def test_a_seed_replays_exactly_whatever_ran_before_it_and_however_strings_hash():
    with staged() as stage:
        *_, world = (World(stage, seed).run() for seed in range(11))
    for hash_seed in ("1", "2"):
        replay = subprocess.run(
            [sys.executable, "-m", "tests.simulation", "--seed", "10"],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
            capture_output=True,
            text=True,
            check=True,
        )
        assert replay.stdout == f"{world.report()}\n"
        assert "FAULT      no more" in replay.stdout
