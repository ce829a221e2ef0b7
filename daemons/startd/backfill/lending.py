"""What the slots lend to backfill, and what their ads say of it."""

from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

from kuntur._boinc.tasks import Task
from kuntur.classad._ad import Ad
from kuntur.daemons.startd.backfill.steering import CLIENTS_MEMORY, Loan
from kuntur.daemons.startd.slot import Kind, Slot
from kuntur.daemons.startd.states import LENDING, State

_HOSTING = (*LENDING, State.BACKFILL_KILLING)
_MOST_LISTED = 200
# Progress and slack are always changing, and are advertised only this often.
_STALE_SECONDS = 15
# A job takes cores that have no task first. The negotiator lowers Cpus for each match that it
# proposes, so the jobs of one cycle do not all count on displacing the same task.
_DISPLACED = "(BackfillCpus - Cpus + TARGET.RequestCpus)"
_DISPLACED_SLACK = {
    Kind.STATIC: "BackfillSlack",
    Kind.PARTITIONABLE: (
        f"{_DISPLACED} > 0 ? BackfillSlacks[int(min({{{_DISPLACED}, BackfillCpus}}) - 0.001)] "
        ": undefined"
    ),
}


class Client(NamedTuple):
    """The client as it was last seen."""

    # From when it is being started until the last of its processes is gone.
    exists: bool = False
    pid: int | None = None
    answers: bool = False
    tasks: tuple[Task, ...] = ()
    fault: str = ""

    @property
    def gist(self) -> object:
        """Any change in this is news."""
        return self._replace(tasks=()), [(task.name, task.stage) for task in self.tasks]


class Lending:
    def __init__(self, roots: list[Slot]) -> None:
        self._roots = roots
        self._client = Client()
        # The claimed static slots that would lend again, so that the client is worth keeping.
        self.on_hold: set[Slot] = set()
        self._layout: _Layout | None = None

    @property
    def client(self) -> Client:
        return self._client

    @client.setter
    def client(self, client: Client) -> None:
        self._client, self._layout = client, None

    def note_change(self) -> None:
        """Of a slot's state or size."""
        self._layout = None

    @property
    def loan(self) -> Loan:
        return self._now.loan

    @property
    def wants_client(self) -> bool:
        return bool(self.on_hold) or self._now.is_lending

    @property
    def is_repaid(self) -> bool:
        """Whether backfill has left all that is no longer lent."""
        if not self.wants_client:
            return not self._client.exists
        return _cores(task for task in self._client.tasks if task.is_running) <= self.loan.cores

    @property
    def all_cores_used(self) -> int:
        return self._now.all_cores_used

    def cores_used(self, slot: Slot) -> int:
        return self._now.cores_used.get(slot, 0)

    def is_used(self, root: Slot) -> bool:
        return self._client.answers and self.loan.cores > 0 and root.free["Cpus"] > 0

    def news(self, slot: Slot, now: float) -> object:
        """When this changes, the slot's ad is worth sending."""
        client, names = self._client, [task.name for task in self._now.tasks.get(slot, ())]
        listed = client.gist if slot is self._roots[0] else None
        return client.pid, client.fault, names, listed, names and now // _STALE_SECONDS

    def attributes(self, root: Slot) -> dict[str, str]:
        if root not in (described := self._now.attributes):
            described[root] = self._describe(root).texts()
        return described[root]

    @property
    def _now(self) -> "_Layout":
        if self._layout is None:
            self._layout = _Layout(self._roots, self._client.tasks)
        return self._layout

    def _describe(self, root: Slot) -> Ad:
        client, tasks, cores = self._client, self._now.tasks.get(root, []), self.cores_used(root)
        ad = Ad.of(BackfillFault=client.fault, BackfillTasks=len(tasks), BackfillCpus=cores)
        if client.pid:
            ad.set("BackfillClientPid", client.pid)
        if tasks:
            ad.update(
                BackfillProgress=round(fmean(task.progress for task in tasks), 3),
                BackfillDeadline=min(task.deadline for task in tasks),
                BackfillSlack=tasks[0].slack,
                BackfillSlacks=[task.slack for task in tasks for _ in range(task.cores)][::-1],
            )
            ad.set_text("BackfillDisplacedSlack", _DISPLACED_SLACK[root.kind])
        if root is self._roots[0]:
            listed = sorted(client.tasks, key=lambda task: (not task.is_running, task.slack))
            ad.set("BackfillTaskList", list(map(_listing, listed[:_MOST_LISTED])))
        return ad


class _Layout:
    """No task is tied to a slot. Each is counted on one, and any left over is on its way out.

    Whichever slot a job takes, the task with most slack goes, so the slots rank as they should.
    """

    def __init__(self, roots: list[Slot], tasks: Iterable[Task]) -> None:
        free = {root: root.free for root in roots if root.state in _HOSTING}
        lent = [each for root, each in free.items() if root.state in LENDING]
        cores, memory = (sum(each[name] for each in lent) for name in ("Cpus", "Memory"))
        self.is_lending = bool(lent)
        self.loan = Loan(cores if memory > CLIENTS_MEMORY else 0, memory)
        # Least slack first.
        self.tasks: dict[Slot, list[Task]] = {}
        self.cores_used: dict[Slot, int] = {}
        self.attributes: dict[Slot, dict[str, str]] = {}
        running = (task for task in tasks if task.is_running)
        unplaced, spilt = sorted(running, key=lambda task: (task.slack, task.name))[::-1], 0
        for root, each in free.items():
            # A task that is wider than its slot also fills the next.
            while unplaced and spilt < each["Cpus"]:
                self.tasks.setdefault(root, []).append(task := unplaced.pop())
                spilt += task.cores
            self.cores_used[root] = min(spilt, each["Cpus"])
            spilt -= self.cores_used[root]
        self.all_cores_used = sum(self.cores_used.values())


def _cores(tasks: Iterable[Task]) -> int:
    return sum(task.cores for task in tasks)


def _listing(task: Task) -> dict[str, object]:
    return {
        "Name": task.name,
        "Project": task.project,
        "Stage": str(task.stage),
        "Progress": float(task.progress),
        "Deadline": task.deadline,
        "Slack": task.slack,
        "Cpus": task.cores,
        "Memory": task.memory,
    }
