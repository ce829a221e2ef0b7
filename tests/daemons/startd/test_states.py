"""Scenarios that between them take every row of the state table."""

from pathlib import Path

import pytest

from kuntur.daemons.startd import machine
from kuntur.daemons.startd.backfill.lending import Client
from kuntur.daemons.startd.slot import Eviction
from kuntur.daemons.startd.states import TABLE, Effect, Event, State, diagram
from kuntur.v1.collector_pb2 import Manner
from tests.daemons.ads import job_ad
from tests.daemons.startd.bench import Node

# Each expression reads one attribute, which a step sets.
POLICY = {
    "ENABLE_BACKFILL": True,
    "START_BACKFILL": "Lends =?= true",
    "EVICT_BACKFILL": "Evicts =?= true",
    "NUM_SLOTS": 1,
    "IS_OWNER": "Typing =?= true",
    "WANT_SUSPEND": "Gentle =?= true",
    "SUSPEND": "Loud =?= true",
    "CONTINUE": "Loud =!= true",
    "PREEMPT": "Angry =?= true",
    "WANT_VACATE": "Rude =!= true",
    "KILL": "Furious =?= true",
    "MaxJobRetirementTime": "Retirement ?: 0",
    "MachineMaxVacateTime": 60,
    "CLAIM_WORKLIFE": 1000,
}

OWNER, UNCLAIMED, MATCHED, IDLE = ((State[n],) for n in ("OWNER", "UNCLAIMED", "MATCHED", "IDLE"))
RETIRING, DRAINING, DRAINED = (State.RETIRING,), (State.DRAINING,), (State.DRAINED,)
STARTED = State.BUSY, Effect.START_JOB
SUSPENDED = State.SUSPENDED, Effect.SUSPEND_JOB
RESUMED = State.BUSY, Effect.CONTINUE_JOB
VACATING = State.VACATING, Effect.SIGNAL_JOB
KILLING = State.KILLING, Effect.KILL_JOB
BACKFILL_IDLE, BACKFILL_BUSY = (State.BACKFILL_IDLE,), (State.BACKFILL_BUSY,)
BACKFILL_KILLING, ANSWERS = (State.BACKFILL_KILLING,), Client(exists=True, answers=True)
FREE = [OWNER, UNCLAIMED]
LOUD = {"Gentle": True, "Loud": True}

# A step is the time, what happens, and every state that follows, with its effects.
RUNS = [(0, {}, [UNCLAIMED]), (0, "match", [MATCHED]), (0, "activate", [STARTED])]
SCENARIOS = {
    "the owner comes and goes": [
        (0, {"Typing": True}, []),
        (1, {"Typing": False}, [UNCLAIMED]),
        (2, {"Typing": True}, [OWNER]),
    ],
    "the schedd has no use for a match": [*RUNS[:2], (1, "release", FREE)],
    "a claim runs jobs until its worklife ends": [
        *RUNS,
        (999, "end", [IDLE]),
        (999, "activate", [STARTED]),
        (1000, "end", [IDLE, *FREE]),
    ],
    "a job is suspended and goes on": [
        *RUNS,
        (1, {"Loud": True}, []),
        (2, {"Gentle": True, "Angry": False}, [SUSPENDED]),
        (3, {"Loud": False}, [RESUMED]),
    ],
    "a suspended job is woken to take its soft signal": [
        *RUNS,
        (1, LOUD | {"Angry": True}, [SUSPENDED, (*VACATING, Effect.CONTINUE_JOB)]),
        (2, "end", FREE),
    ],
    "a suspended job is killed": [
        *RUNS,
        (1, LOUD, [SUSPENDED]),
        (2, {"Angry": True, "Rude": True}, [KILLING]),
        (3, "end", FREE),
    ],
    "a job ends as it is suspended": [*RUNS, (1, LOUD, [SUSPENDED]), (1, "end", FREE)],
    "a job ignores its soft signal": [
        *RUNS,
        (5, {"Angry": True}, [VACATING]),
        (64, {"Angry": False}, []),
        (65, {}, [KILLING]),
    ],
    "KILL cuts the time to vacate short": [
        *RUNS,
        (1, {"Angry": True}, [VACATING]),
        (2, {"Furious": True}, [KILLING]),
    ],
    "without WANT_VACATE there is no soft signal": [
        *RUNS,
        (1, {"Angry": True, "Rude": True}, [KILLING]),
    ],
    "a job finishes in its retirement": [
        *RUNS,
        (1, {"Angry": True, "Retirement": 100}, [RETIRING]),
        (99, "end", FREE),
    ],
    "suspension stops the retirement's clock": [
        *RUNS,
        (1, {"Angry": True, "Retirement": 100}, [RETIRING]),
        (10, LOUD | {"Angry": False}, [SUSPENDED]),
        (60, {"Loud": False}, [RESUMED, RETIRING]),
        (149, {}, []),
        (150, {}, [VACATING]),
    ],
    "a job cannot outlast its retirement by staying suspended": [
        *RUNS,
        (1, LOUD | {"Angry": True, "Retirement": 100}, [SUSPENDED]),
        (99, {}, []),
        (100, {}, [(*VACATING, Effect.CONTINUE_JOB)]),
    ],
    "a cancelled drain spares the job": [
        *RUNS,
        (1, Manner.PEACEFUL, [RETIRING]),
        (9999, "undrain", [(State.BUSY,)]),
    ],
    "a fast drain hurries a peaceful one": [
        *RUNS,
        (1, Manner.PEACEFUL, [RETIRING]),
        (2, Manner.FAST, [KILLING]),
        (3, "end", [OWNER, DRAINING, DRAINED]),
        (4, "undrain", FREE),
    ],
    "an idle machine drains at once": [RUNS[0], (1, Manner.GRACEFUL, [DRAINING, DRAINED])],
    "a drain is cancelled while another slot is busy": [
        (0, {"Typing": True}, []),
        (0, "another claim", []),
        (1, Manner.GRACEFUL, [DRAINING]),
        (2, "undrain", [OWNER]),
    ],
    "backfill runs, ends and yields": [
        RUNS[0],
        (1, {"Lends": True}, [BACKFILL_IDLE]),
        (2, ANSWERS, [BACKFILL_BUSY]),
        (3, {"Lends": False}, []),
        (3, {"Evicts": True}, [BACKFILL_KILLING]),
        (4, {"Lends": True}, []),
        (5, Client(), FREE),
        (6, {"Evicts": False}, [BACKFILL_IDLE]),
        (7, ANSWERS, [BACKFILL_BUSY]),
        (8, Client(), [BACKFILL_IDLE]),
        (9, Manner.PEACEFUL, [BACKFILL_KILLING, OWNER, DRAINING, DRAINED]),
    ],
    "a match waits for backfill in none of its states": [
        RUNS[0],
        (1, {"Lends": True}, [BACKFILL_IDLE]),
        (2, "match", [MATCHED]),
        (3, ANSWERS, []),
        (4, "release", [*FREE, BACKFILL_IDLE, BACKFILL_BUSY]),
        (5, "match", [MATCHED]),
        (6, "release", [*FREE, BACKFILL_IDLE, BACKFILL_BUSY]),
        (7, {"Evicts": True}, [BACKFILL_KILLING]),
        (8, "match", [MATCHED]),
    ],
}


def play(scenario):
    node = Node(**POLICY)
    slot, core = node.root, node.machine
    for now, what, expected in scenario:
        node.now = now
        match what:
            case dict():
                node.at(now, **what)
            case Client():
                core.lending.client = what
                node.at(now)
            case Event():
                core.step(slot, what, "a reason", now)
            case int() | "undrain":
                core.drain = None if what == "undrain" else Eviction(what, "a drain")
                node.at(now)
            case "match":
                node.match()
            case "activate":
                core.activate(slot, job_ad(), now)
            case "release":
                core.close_claim(slot, "a reason", now)
            case "end":
                node.end_job(slot)
            case "another claim":
                core.claimed["other"] = None
        assert node.moves() == expected, f"t={now}: {what}"


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name):
    play(SCENARIOS[name])


def test_the_scenarios_take_every_row(monkeypatch):
    taken = set()

    class Recording(dict):
        def get(self, key):
            taken.add(key)
            return super().get(key)

    monkeypatch.setattr(machine, "TABLE", Recording(TABLE))
    for scenario in SCENARIOS.values():
        play(scenario)
    assert TABLE.keys() - taken == set()


def test_the_diagram_in_the_docs_is_the_tables():
    assert diagram() in (Path(__file__).parents[3] / "docs/policy.md").read_text()
