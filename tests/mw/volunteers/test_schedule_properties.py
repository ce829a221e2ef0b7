"""Random hosts, faults and restarts, after which every task must have ended, and only once."""

from collections import Counter, defaultdict
from random import Random

import pytest

from kuntur._mw.volunteers.ranking import Ranking
from kuntur._mw.volunteers.records import Policy
from tests.mw.volunteers.scheduling import DEADLINE, Bench

TASKS = [f"t{number}" for number in range(25)]


class Trial:
    def __init__(self, seed):
        self.random = random = Random(seed)
        policy = random.choice(list(Policy))
        self.bench = Bench(0, policy, quorum=random.choice([1, 2, 3]), pool=random.choice([0, 3]))
        self.unadded = list(TASKS)
        self.ran_on_pool = set()
        self.names = set()
        self.voters = defaultdict(set)  # by task and digest
        for account in "aabcdef":  # enough to settle or fail a quorum of three
            self.bench.client(account, cores=random.choice([1, 4]))
        if random.random() < 0.5:
            self.bench.backfill()

    @property
    def ended(self):
        return [*self.bench.accepted, *self.bench.failed, *self.ran_on_pool]

    def ask(self, client):
        ended = set(self.ended)
        assert not ended & set(client.ask(self.random.randrange(4)))
        names = {copy.name for copy in client.answer.send}
        assert not names & self.names
        self.names |= names
        assert len(set(client.held.values())) == len(client.held)

    def finish(self, client, digest):
        if client.held:
            task = self.random.choice(list(client.held.values()))
            self.voters[task, digest].add(client.host.account)
            client.finish(task, digest)

    def add(self):
        if self.unadded:
            self.bench.add(self.unadded.pop())

    def run_on_pool(self):
        if self.bench.handed and (task := self.bench.handed.pop(0)) not in self.ended:
            self.ran_on_pool.add(task)
            self.bench.schedule.withdraw(task, self.bench.now)

    def skip(self, seconds):
        self.bench.now += seconds
        self.bench.schedule.tick(self.bench.now)

    def restart(self):
        self.bench.restart()
        self.bench.handed.clear()
        self.unadded = [task for task in TASKS if task not in self.ended]

    def stumble(self):
        client = self.random.choice(self.bench.clients)
        weights = {
            self.add: 20,
            lambda: self.ask(client): 25,
            lambda: self.finish(client, "right"): 10,
            lambda: self.finish(client, self.random.choice(["wrong", "worse", None])): 8,
            client.held.clear: 1,
            self.run_on_pool: 2,
            lambda: self.skip(self.random.choice([1, 20, 300, DEADLINE])): 8,
            self.restart: 1,
        }
        self.random.choices(list(weights), list(weights.values()))[0]()
        self.bench.settle()

    def behave(self):
        self.add()
        self.skip(DEADLINE / 20)
        self.bench.settle()
        self.run_on_pool()
        for client in self.bench.clients:
            self.ask(client)
            while client.held:
                self.finish(client, "right")

    def check(self):
        bench = self.bench
        assert bench.stored_copies == bench.schedule.copies
        for number, host in bench.schedule.hosts.items():
            bench.stored_hosts[number].last_seen = host.last_seen  # alone, it is not worth a commit
        assert bench.stored_hosts == bench.schedule.hosts
        copies = Counter(copy.task for copy in bench.stored_copies.values())
        assert max(copies.values(), default=0) <= 20
        assert len(set(bench.handed)) == len(bench.handed)


@pytest.mark.parametrize("seed", range(24))
def test_every_task_ends_once_and_all_that_matters_is_stored(seed):
    trial = Trial(seed)
    bench = trial.bench
    for _ in range(400):
        trial.stumble()
        trial.check()
    for _ in range(100):
        if len(trial.ended) < len(TASKS):
            trial.behave()
    assert sorted(trial.ended) == sorted(TASKS)
    assert bench.stored_copies == {}
    assert not (bench.failed if bench.rules.pool_workers else trial.ran_on_pool)
    for task, copy in bench.accepted.items():
        voters = trial.voters[task, copy.digest]
        assert "pool" in voters or len(voters) >= bench.rules.quorum


def test_a_ranking_agrees_with_sorting():
    random, ranking, ranks = Random(0), Ranking(), {}
    for step in range(5000):
        item, rank = random.randrange(30), random.choice([None, *range(20)])
        ranking.place(item, rank)
        ranks[item] = rank
        if step % 250 == 0:
            due = sorted((rank, item) for item, rank in ranks.items() if rank in range(11))
            assert list(ranking.take_up_to(10)) == [item for _, item in due]
            ranks |= {item: None for _, item in due}
        assert len(ranking) == sum(rank is not None for rank in ranks.values())
