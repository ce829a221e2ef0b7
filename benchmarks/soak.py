"""Run jobs at full rate for a long time, and fail unless the pool stays flat and bounded."""

import argparse
import shutil
import sys
import time
from collections import deque
from math import inf
from pathlib import Path
from typing import NamedTuple

from benchmarks import command, gauges, pools, report
from benchmarks.errors import BenchmarkError
from benchmarks.event_log import EventLog
from benchmarks.gauges import CPU, GAUGES, RATE, SHARES, Readings
from benchmarks.pools import Pool
from benchmarks.results import digits
from benchmarks.workloads.jobs import COPY, TRUE

_BATCH = 1000
_BACKLOG = 2 * _BATCH
_SAMPLES = 120
# The first sixth fills the history and the caches. The second is compared with the last.
_PARTS = 6
_HISTORY_JOBS_A_MINUTE = 500
_STALL_SECONDS = 60

Series = dict[tuple[str, str], list[float]]


class Verdict(NamedTuple):
    name: str
    early: float
    late: float
    bound: float
    is_steady: bool


class Load:
    """Keeps the queue fed. Any job that does not exit once with code 0 raises."""

    def __init__(self, pool: Pool, description: str) -> None:
        self.finished = 0
        self._submitted = 0
        self._pool = pool
        self._description = description
        self._batches: deque[tuple[Path, EventLog]] = deque()
        self._last_progress = time.monotonic()

    def run_until(self, deadline: float) -> None:
        while time.monotonic() < deadline:
            if self._submitted - self.finished <= _BACKLOG - _BATCH:
                self._submit()
            time.sleep(0.1)
            self._follow()

    def finish(self) -> None:
        while self._batches:
            time.sleep(0.1)
            self._follow()

    def _submit(self) -> None:
        folder = self._pool.new_folder()
        (folder / "input").write_bytes(bytes(4096))
        (folder / "jobs.sub").write_text(f"{self._description}\nlog = jobs.log\nqueue {_BATCH}\n")
        self._pool.output("condor_submit", "-terse", "jobs.sub", folder=folder)
        self._batches.append((folder, EventLog(folder / "jobs.log")))
        self._submitted += _BATCH

    def _follow(self) -> None:
        for _, log in self._batches:
            self.finished -= len(log.succeeded)
            if log.read():
                self._last_progress = time.monotonic()
            self.finished += len(log.succeeded)
        if time.monotonic() - self._last_progress > _STALL_SECONDS:
            raise BenchmarkError(f"the pool stalled after {self.finished} jobs")
        while self._batches and len(self._batches[0][1].succeeded) == _BATCH:
            shutil.rmtree(self._batches.popleft()[0])


class Counters(NamedTuple):
    time: float
    jobs: int
    cpu: dict[str, float]

    @classmethod
    def of(cls, pool: Pool, load: Load) -> "Counters":
        return cls(time.monotonic(), load.finished, gauges.cpu_of_each(pool))

    def since(self, before: "Counters") -> Readings:
        jobs = self.jobs - before.jobs
        shares = {
            (SHARES, name): 1000 * (seconds - before.cpu[name]) / max(1, jobs)
            for name, seconds in self.cpu.items()
        }
        rate = jobs / (self.time - before.time)
        return {(RATE, ""): rate, (CPU, ""): sum(shares.values()), **shares}


def main() -> None:
    arguments = _parse_arguments()
    [system], notes = command.systems(alone=True)
    history = max(1, round(_HISTORY_JOBS_A_MINUTE * arguments.minutes))
    config = [f"MAX_HISTORY_JOBS = {history}", f"MAX_DEFAULT_LOG = {gauges.LOG_MIB} MB"]
    with pools.running(system, "\n".join(config + arguments.set)) as pool:
        load = Load(pool, COPY if arguments.transfer else TRUE)
        minutes, series = _soak(pool, load, arguments.minutes)
        verdicts = judge(series)
        print(_table(verdicts))
        print(
            f"\n{load.finished:,} jobs in {arguments.minutes:g} min. Early is the second sixth of "
            f"the run, and late is the last. {'; '.join(config + arguments.set)}.",
            f"{pool.version()}, {report.machine()}.",
            *notes,
            sep="\n",
        )
        if arguments.plots:
            _plot(minutes, series, arguments.plots / "soak.png")
        load.finish()
        pool.wait_until_idle()
        pools.wait_until(
            lambda: not gauges.cgroups(pool) and not gauges.sandboxes(pool),
            "the idle pool still has cgroups or sandboxes of jobs",
        )
    if drifting := [each.name for each in verdicts if not each.is_steady]:
        raise BenchmarkError(f"these drifted: {'; '.join(drifting)}")


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    add = parser.add_argument
    add("--minutes", type=command.positive, default=30, help="default: %(default)s")
    add("--transfer", action="store_true", help="send 4 KiB in and out with each job")
    add("--set", action="append", default=[], metavar="KNOB=VALUE", help="configure the pool")
    add("--plots", type=command.plot_folder, metavar="FOLDER", help="draw soak.png here")
    return parser.parse_args()


def _soak(pool: Pool, load: Load, minutes: float) -> tuple[list[float], Series]:
    """When each sample was taken, and each gauge's readings."""

    def daemons() -> list[int]:
        return sorted(each.pid for each in pool.daemon("master").children())

    samples = min(_SAMPLES, max(_PARTS, round(30 * minutes)))
    first_daemons = daemons()
    times, series = [], {}
    before = Counters.of(pool, load)
    started = before.time
    for number in range(1, samples + 1):
        load.run_until(max(started + 60 * minutes * number / samples, time.monotonic() + 0.1))
        if daemons() != first_daemons:
            raise BenchmarkError(f"a daemon was restarted after {load.finished} jobs")
        now = Counters.of(pool, load)
        readings, before = now.since(before), now
        for key, value in (readings | gauges.read(pool)).items():
            series.setdefault(key, []).append(value)
        times.append((now.time - started) / 60)
        if number % (samples // _PARTS) == 0:
            print(f"{times[-1]:.1f} min: {load.finished:,} jobs", file=sys.stderr)
    return times, series


def judge(series: Series) -> list[Verdict]:
    verdicts = []
    for name, gauge in GAUGES.items():
        for (title, daemon), values in series.items():
            if title == name:
                part = len(values) // _PARTS
                early, late = gauge.summary(values[part : 2 * part]), gauge.summary(values[-part:])
                label = f"{title}: {daemon}" if daemon else title
                is_steady = gauge.is_steady(early, late)
                verdicts.append(Verdict(label, early, late, gauge.bound(early), is_steady))
    return verdicts


def _table(verdicts: list[Verdict]) -> str:
    def shown(value: float) -> str:
        if value == inf:
            return "none"
        return f"{value:,.0f}" if value == int(value) else digits(value)

    rows = [
        [name, *map(shown, figures), "steady" if is_steady else "**drifted**"]
        for name, *figures, is_steady in verdicts
    ]
    return report.markdown([["Gauge", "Early", "Late", "Bound", "Result"], *rows])


def _plot(minutes: list[float], series: Series, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 10), layout="constrained")
    panels = dict(zip(GAUGES, figure.subplots(6, 2, sharex=True).flat, strict=True))
    for (title, daemon), values in series.items():
        panels[title].plot(minutes, values, label=daemon, color=None if daemon else "black", lw=1.2)
    for title, panel in panels.items():
        panel.set_title(title, loc="left", fontsize=10)
        panel.set(xlim=(0, minutes[-1]), ylim=(0, 1.15 * panel.get_ylim()[1]))
    figure.supxlabel("minutes", fontsize=10)
    legend = panels[gauges.MEMORY].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper right", ncols=6, frameon=False)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    command.run(main)
