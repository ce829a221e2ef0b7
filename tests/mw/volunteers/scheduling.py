"""A schedule on a fake clock, with the least of a project, a master and clients around it."""

from dataclasses import replace

from kuntur._mw.volunteers.records import Accepted, HandOver, Policy, Rules
from kuntur._mw.volunteers.schedule import Schedule

START = 1_800_000_000.0
DEADLINE = 10_000
LENGTH = 100


class Client:
    def __init__(self, bench, account, is_trusted, cores):
        self.bench, self.cores = bench, cores
        self.id = bench.schedule.new_host(account, is_trusted, bench.now).id
        self.held = {}  # each copy's task, by the copy's name
        self.aborted = []
        self.is_calling = True

    @property
    def host(self):
        return self.bench.schedule.hosts[self.id]

    def ask(self, tasks=1, seconds=0.0):
        """Call the project, and give the tasks that it sent."""
        self.answer = self.bench.schedule.contact(
            self.host,
            self.bench.now,
            held=set(self.held),
            cores=self.cores,
            wanted_seconds=seconds,
            wanted_cores=tasks,
        )
        self.aborted += [self.held.pop(name) for name in self.answer.abort]
        self.held |= {copy.name: copy.task for copy in self.answer.send}
        self.bench.settle()
        return [copy.task for copy in self.answer.send]

    def finish(self, task, digest="right", elapsed=LENGTH, why=""):
        name = next(name for name, held in self.held.items() if held == task)
        del self.held[name]
        self.bench.schedule.report(self.host, name, digest, elapsed, self.bench.now, why)
        self.bench.settle()

    def fail(self, task, why="exit code 1"):
        self.finish(task, None, why=why)

    def finish_all(self, digest="right", elapsed=LENGTH):
        for task in list(self.held.values()):
            self.finish(task, digest, elapsed)


class Bench:
    def __init__(self, tasks=0, policy=Policy.HAND_OVER, quorum=1, pool=0, length=LENGTH):
        self.rules = Rules(quorum, DEADLINE, length, pool, policy)
        self.now = START
        self.schedule = Schedule(self.rules, [], [], self.now)
        self.clients = []
        self.stored_hosts, self.stored_copies = {}, {}
        self.accepted, self.failed, self.handed = {}, {}, []
        self.withdraws = True
        self.add(*(f"t{number}" for number in range(tasks)))

    def add(self, *tasks):
        for task in tasks:
            self.schedule.add(task, self.now)
        self.settle()

    def client(self, account=None, cores=4, is_trusted=False):
        account = account or f"account{len(self.clients)}"
        self.clients.append(Client(self, account, is_trusted, cores))
        self.settle()
        return self.clients[-1]

    def backfill(self, cores=4):
        return self.client("pool", cores, is_trusted=True)

    def wait(self, seconds):
        """Meanwhile clients keep calling, and ask for nothing."""
        end = self.now + seconds
        while self.now < end:
            self.now = min(end, self.now + 10)
            for client in self.clients:
                if client.is_calling:
                    client.ask(0)
            self.schedule.tick(self.now)
            self.settle()

    def settle(self):
        self.store()
        for event in self.schedule.take_events():
            if isinstance(event, HandOver):
                self.handed.append(event.task)
                continue
            assert event.task not in self.accepted and event.task not in self.failed
            if isinstance(event, Accepted):
                self.accepted[event.task] = event.copy
            else:
                self.failed[event.task] = event.reason
            if self.withdraws:
                self.schedule.withdraw(event.task, self.now)
        self.store()

    def store(self):
        changes = self.schedule.take_changes()
        self.stored_hosts |= {host.id: replace(host) for host in changes.hosts}
        self.stored_copies |= {copy.name: replace(copy) for copy in changes.copies}
        for name in changes.dropped:
            self.stored_copies.pop(name, None)

    def restart(self):
        hosts = map(replace, self.stored_hosts.values())
        copies = map(replace, self.stored_copies.values())
        self.schedule = Schedule(self.rules, hosts, copies, self.now)
