"""A whole computation, minute by minute, with the project's real schedule."""

import math
from collections import defaultdict, deque
from dataclasses import dataclass
from itertools import count
from random import Random

from benchmarks.errors import BenchmarkError
from benchmarks.tail.clients import BACKFILL, DAY, HOUR, Client, volunteer
from benchmarks.tail.outcome import Outcome, tail_of
from kuntur._mw.volunteers.schedule import Failed, HandOver, Policy, Rules, Schedule

TASK_SECONDS = 4 * HOUR
TASKS_FOR_EACH_VOLUNTEER = 30
_WORKER_START_SECONDS = 60
_MAX_DAYS = 365


@dataclass(frozen=True)
class Setting:
    volunteers: int
    backfill_hosts: int
    pool_workers: int
    deadline_days: float
    quorum: int


class Pool:
    """Runs what is handed over, in order, and never fails."""

    def __init__(self, workers: int, lengths: dict[str, float]) -> None:
        self._workers, self._lengths = workers, lengths
        self.queue: deque[str] = deque()
        self.running: dict[str, float] = {}  # when each will end
        self.seconds = 0.0
        self.begun = 0

    def step(self, now: float) -> list[str]:
        """Give the tasks that have ended in the last minute."""
        self.seconds += 60 * len(self.running)
        while self.queue and len(self.running) < self._workers:
            if (task := self.queue.popleft()) in self._lengths:
                self.running[task] = now + _WORKER_START_SECONDS + self._lengths[task]
                self.begun += 1
        return [task for task, end in self.running.items() if end <= now]


class Computation:
    def __init__(self, setting: Setting, policy: Policy, seed: int) -> None:
        self._random = random = Random(seed)
        deadline = setting.deadline_days * DAY
        rules = Rules(setting.quorum, deadline, TASK_SECONDS, setting.pool_workers, policy)
        self._schedule = Schedule(rules, [], [], 0.0)
        self._lengths = {  # of the tasks that are still open
            f"t{number}": TASK_SECONDS * random.lognormvariate(0, 0.25)
            for number in range(TASKS_FOR_EACH_VOLUNTEER * setting.volunteers)
        }
        self._pool = Pool(setting.pool_workers, self._lengths)
        self._clients: list[Client] = []
        self._wakings: defaultdict[int, list[Client]] = defaultdict(list)  # by minute
        self._ends: list[float] = []
        for _ in range(setting.volunteers):
            self._recruit(random.uniform(0, HOUR))
        for _ in range(setting.backfill_hosts):
            host = self._schedule.new_host("pool", True, 0.0)
            self._enlist(Client(host, BACKFILL, random.random(), 0.0))

    def run(self) -> Outcome:
        needed = sum(self._lengths.values())
        for task in self._lengths:
            self._schedule.add(task, 0.0)
        for minute in count():
            if not self._lengths:
                break
            if minute * 60 > _MAX_DAYS * DAY:
                raise BenchmarkError(f"{len(self._lengths)} tasks are open after {_MAX_DAYS} days")
            self._step(minute)
        work = self._pool.seconds + sum(client.work_done for client in self._clients)
        ends, pool = self._ends, self._pool
        copies = pool.begun + sum(client.host.sent for client in self._clients)
        return Outcome(ends[-1], tail_of(ends), work / needed, copies / len(ends), pool.seconds)

    def _step(self, minute: int) -> None:
        now, schedule = minute * 60.0, self._schedule
        for client in self._wakings.pop(minute, ()):
            if now < client.leaves:
                client.wake(schedule, self._lengths, now)
                self._book(client, minute + 1)
            else:
                self._recruit(now + 60)
        schedule.tick(now)
        schedule.take_changes()
        for event in schedule.take_events():
            if isinstance(event, Failed):
                raise BenchmarkError(f"task {event.task} failed: {event.reason}")
            if isinstance(event, HandOver):
                self._pool.queue.append(event.task)
            else:
                self._end(event.task, now)
        for task in self._pool.step(now):
            self._end(task, now)

    def _end(self, task: str, now: float) -> None:
        del self._lengths[task]
        self._pool.running.pop(task, None)
        self._schedule.withdraw(task, now)
        self._ends.append(now)

    def _recruit(self, now: float) -> None:
        host = self._schedule.new_host(f"volunteer{len(self._clients)}", False, now)
        self._enlist(Client(host, volunteer(self._random), self._random.random(), now))

    def _enlist(self, client: Client) -> None:
        self._clients.append(client)
        self._book(client, 0)

    def _book(self, client: Client, earliest: int) -> None:
        self._wakings[max(earliest, math.ceil(client.wakes / 60))].append(client)


def simulate(setting: Setting, policy: Policy, seed: int) -> Outcome:
    return Computation(setting, policy, seed).run()
