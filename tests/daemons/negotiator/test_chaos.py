"""Whatever becomes of the messages, bounds hold, and every job that can run does in the end."""

import random
from collections import Counter

import pytest

from kuntur.classad._matching import symmetric_match
from tests.daemons.negotiator.chaos import Chaos

QUOTA, LIMITS = 5, {"x": 3, "y": 2}
MACHINES = {
    "Cpus": [1, 2, 4, 4],
    "PartitionableSlot": ["true", "true", "false"],
    "Rank": ["0", "TARGET.Tier"],
    "Rack": [0, 1],
    "SlotWeight": ["Cpus", "Cpus", "Cpus / 3.0", "0"],
    "MaxJobRetirementTime": [0, 3],
}
BATCHES = {
    "account": ["g.ada", "g.bob", "cy", "dee"],
    "jobs": [1, 2, 6],
    "seconds": [1, 3, 8],
    "expected_seconds": [0, 1],
    "RequestCpus": [1, 1, 2, 4],
    "Requirements": ["true", "true", "TARGET.Rack == 1", "TARGET.Cpus >= 3"],
    "ConcurrencyLimits": ['""', '""', '"x"', '"x:2, y"', '"y:2"'],
    "Tier": [0, 1, 2],
    "JobPrio": [0, 0, 1],
}


def check_bounds(pool):
    taken = Counter()
    for run in pool.runs.values():
        taken.update(run.placement.limits)
    assert all(taken[name] <= most for name, most in LIMITS.items())
    in_group = [run for run in pool.runs.values() if run.batch.source.submitter.startswith("g.")]
    assert sum(run.placement.weight for run in in_group) <= QUOTA + 1e-6


def can_run(pool, batch):
    return batch.idle and any(symmetric_match(batch.ad, ad) for ad in pool.machines.values())


@pytest.mark.parametrize("seed", range(6))
def test_late_refused_and_lost_messages_break_nothing(seed):
    chance = random.Random(seed)

    def any_of(choices):
        return {name: chance.choice(values) for name, values in choices.items()}

    knobs = {f"{name}_LIMIT": most for name, most in LIMITS.items()}
    # With both, priorities would swing before any job could end.
    knobs |= chance.choice([{"PREEMPTION_REQUIREMENTS": True}, {"PRIORITY_HALFLIFE": 0.01}, {}])
    pool = Chaos(chance, GROUP_NAMES="g", GROUP_QUOTA_g=QUOTA, RESERVATION_DELAY=1, **knobs)
    for number in range(chance.randint(1, 6)):
        pool.add_machine(str(number), **any_of(MACHINES))
    for _ in range(40):
        if chance.random() < 0.3:
            pool.submit(**any_of(BATCHES))
        if chance.random() < 0.1:
            pool.restart_machine(chance.choice([*pool.machines]))
        if pool.batches and chance.random() < 0.05:
            removed = chance.choice([*pool.batches.values()])
            removed.idle = 0
            pool.advertise_demand(removed)
        pool.advance(0.5)
        check_bounds(pool)
    pool.trouble = 0
    while pool.runs or any(can_run(pool, batch) for batch in pool.batches.values()):
        assert pool.now < 1500
        pool.advance(1)
        check_bounds(pool)
    pool.advance(60, step=30)
    left = pool.wires.real.pool
    assert (left.ledger.held, left.ledger.limits, [*left.rooms]) == ({}, {}, [])
