"""A small computation, with a real master, pool and BOINC clients. Its tasks sleep."""

import sys
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks import pools
from benchmarks.command import require_boinc
from benchmarks.errors import BenchmarkError
from benchmarks.report import figure, markdown
from benchmarks.tail.outcome import POLICIES, Outcome, tail_of
from kuntur._mw.command import STDOUT, Command
from kuntur._mw.master import Master
from kuntur._mw.options import Options
from kuntur._mw.volunteers import store
from kuntur._mw.volunteers.schedule import Policy
from kuntur._mw.volunteers.settings import Settings
from kuntur._pool.directory import PoolDirectory
from tests.integration.backfilled import open_folder
from tests.integration.volunteer import running_volunteer
from tests.mw.volunteers.served import free_port, invite

_TASKS = 50
_TASK_SECONDS = 15
_DEADLINE_SECONDS = 300
_POOL_WORKERS = 2
_HOSTS = ["steady1", "steady2", "steady3", "steady4", "slow", "vanishing", "backfill"]
# One host holds a tenth of so few tasks, so the last 2% would all come back together.
_LAST_SHARE = 0.2
# It notes its start and each step of its work, and where that was done.
_SCRIPT = f"""
place=pool pace=1
case $PWD in */hosts/*) place=host;; esac
case $PWD in */hosts/slow/*) pace=3;; esac
echo begun-$place >>"$2"
for step in $(seq {_TASK_SECONDS}); do sleep $pace; echo $place >>"$2"; done
echo $1
"""


class Computation:
    def __init__(self, stack: ExitStack, policy: Policy, pool: PoolDirectory) -> None:
        self._folder = folder = stack.enter_context(open_folder())
        self._steps = folder / "steps"
        self._steps.touch()
        self._steps.chmod(0o666)
        project, port = folder / "project", free_port()
        times = {"deadline_seconds": _DEADLINE_SECONDS, "estimated_seconds": _TASK_SECONDS}
        store.create(project, settings := Settings("tail", port=port, **times))
        keys = {name: invite(project, name, is_pool=name == "backfill") for name in _HOSTS}
        workers = _POOL_WORKERS if policy is Policy.HAND_OVER else 0
        options = Options(pool, max_workers=workers, project=project, policy=policy)
        self._master = Master(options, lambda news: print(news, file=sys.stderr))
        stack.callback(self._master.join)
        stack.callback(self._master.abort)
        self._began = time.monotonic()
        self._tasks = {self._submit(number): number for number in range(_TASKS)}
        (folder / "hosts").mkdir()
        (folder / "hosts").chmod(0o755)
        self._hosts = {
            name: stack.enter_context(
                running_volunteer(folder / "hosts" / name, settings.url, key, cores=1)
            )
            for name, key in keys.items()
        }

    def watch(self) -> Outcome:
        ends = []
        try:
            for task in as_completed(self._tasks, timeout=4 * _DEADLINE_SECONDS):
                ends.append(time.monotonic() - self._began)
                if task.result()[0].read_text() != f"{self._tasks[task]}\n":
                    raise BenchmarkError(f"the result of task {self._tasks[task]} is wrong")
                if len(ends) == _TASKS // 2:
                    self._hosts["vanishing"].vanish()
        except TimeoutError:
            raise BenchmarkError(f"only {len(ends)} of {_TASKS} tasks have ended") from None
        steps = Counter(self._steps.read_text().split())
        work = (steps["host"] + steps["pool"]) / (_TASKS * _TASK_SECONDS)
        with closing(store.Store(self._folder / "project")) as stored:
            copies = steps["begun-pool"] + sum(host.sent for host, _ in stored.hosts())
        return Outcome(ends[-1], tail_of(ends, _LAST_SHARE), work, copies / _TASKS, steps["pool"])

    def _submit(self, number: int) -> Future[list[Path]]:
        arguments = ("-c", _SCRIPT, "task", str(number), str(self._steps))
        outputs = {STDOUT: self._folder / f"{number}.out"}
        command = Command(f"task {number}", "/bin/sh", arguments, outputs=outputs)
        return self._master.submit_command(command)


def measure() -> dict[Policy, Outcome]:
    """The three run side by side, each with its own project and clients."""
    require_boinc()
    # The stack ends first, and that releases the watchers.
    with ThreadPoolExecutor(len(Policy)) as watchers, ExitStack() as stack:
        pool = stack.enter_context(pools.running(pools.kuntur(), f"NUM_CPUS = {_POOL_WORKERS}"))
        watched = {
            policy: watchers.submit(Computation(stack, policy, PoolDirectory(pool.home)).watch)
            for policy in Policy
        }
        return {policy: outcome.result() for policy, outcome in watched.items()}


def table(outcomes: dict[Policy, Outcome]) -> str:
    plain = outcomes[Policy.DEADLINES]
    rows = [["Policy", "To finish (s)", "Tail (s)", "Times shorter"]]
    rows[0] += ["Extra copies (%)", "Extra work (%)", "Workers' seconds"]
    for policy, each in outcomes.items():
        ratio = "" if each is plain else figure(plain.tail_seconds / each.tail_seconds)
        times = figure(each.seconds), figure(each.tail_seconds)
        costs = figure(100 * (each.copies - 1)), figure(100 * (each.work - 1))
        rows.append([POLICIES[policy], *times, ratio, *costs, f"{each.pool_seconds:.0f}"])
    return markdown(rows)
