"""Measure Kuntur beside tuned HTCondor, in one run and on the same work."""

import argparse
import json
import os
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial

from benchmarks import command, plots, pools, report
from benchmarks.errors import BenchmarkError
from benchmarks.pools import System
from benchmarks.results import OURS, Result, comparison_table, digits, reference_table
from benchmarks.workloads import REFERENCES, WORKLOADS
from benchmarks.workloads.workload import Figures, Reference, Unavailable, Workload

_MACHINE = "machine"  # whose figures the references are


class Run:
    """Gathers figures. A measurement that fails costs only its own."""

    def __init__(self, scale: float) -> None:
        self.results: dict[str, Result] = {}
        self.versions: dict[str, str] = {}
        self.failures: list[str] = []
        self.absences: set[str] = set()
        self._scale = scale

    def compare(self, name: str, workload: Workload, systems: list[System]) -> None:
        for system in systems:
            if system.name == OURS or not workload.is_only_ours:
                self._take(name, workload, system.name, partial(self._on_pool, workload, system))

    def refer(self, name: str, reference: Reference) -> None:
        self._take(name, reference, _MACHINE, reference.measure)

    def _on_pool(self, workload: Workload, system: System, size: int) -> Figures:
        with pools.running(system, workload.config(size), workload.options) as pool:
            if system.name not in self.versions:
                self.versions[system.name] = pool.version()
            return workload.measure(pool, size)

    def _take(
        self, name: str, work: Workload | Reference, who: str, measure: Callable[[int], Figures]
    ) -> None:
        size = max(1, round(work.size * self._scale))
        for key, row in work.rows.items():
            self.results.setdefault(f"{name}.{key}", Result(row, size))
        started = time.monotonic()
        try:
            figures = measure(size)
        except Unavailable as absence:
            self.absences.add(str(absence))
            return
        except Exception as error:
            if not isinstance(error, BenchmarkError):
                traceback.print_exc()
            self.failures.append(f"`{name}` failed for {who}: {error}")
            print(f"  {self.failures[-1]}", file=sys.stderr)
            return
        for key, value in figures.items():
            self.results[f"{name}.{key}"].rounds.setdefault(who, []).append(value)
        shown = (f"{key} {digits(value)} {work.rows[key].unit}" for key, value in figures.items())
        took = time.monotonic() - started
        print(f"  {name}, {who} ({took:.0f} s): {', '.join(shown)}", file=sys.stderr)


def main() -> None:
    arguments = _parse_arguments()
    systems, notes = command.systems(alone=arguments.alone)
    load = os.getloadavg()[0]
    run = Run(arguments.scale)
    for number in range(1, arguments.rounds + 1):
        print(f"Round {number} of {arguments.rounds}", file=sys.stderr)
        for name in dict.fromkeys(arguments.only):
            if name in WORKLOADS:
                run.compare(name, WORKLOADS[name], systems if number % 2 else systems[::-1])
            else:
                run.refer(name, REFERENCES[name])

    results = {key: result for key, result in run.results.items() if result.rounds}
    compared = [each for each in results.values() if _MACHINE not in each.rounds]
    references = [each for each in results.values() if _MACHINE in each.rounds]
    notes += sorted(run.absences)
    versions = list(run.versions.values())
    parts = [comparison_table(compared)] if compared else []
    parts += [reference_table(references)] if references else []
    lines = [
        f"Median (least-most) of {arguments.rounds} round{'s' * (arguments.rounds > 1)}. "
        "A ratio is Kuntur's median over HTCondor's.",
        f"{', '.join([*versions, report.machine()])}. Load average at the start: {load:.1f}.",
    ]
    text = "\n\n".join([*parts, "\n".join([*lines, *notes, *run.failures])])
    print(text)
    if arguments.table:
        arguments.table.write_text(f"{text}\n")
    if arguments.json:
        record = {"machine": report.machine(), "load": load, "versions": versions, "notes": notes}
        record["failures"] = run.failures
        record["figures"] = {key: result.as_json() for key, result in results.items()}
        arguments.json.write_text(json.dumps(record, indent=2) + "\n")
    if arguments.plots:
        plots.comparison(compared, arguments.plots)
    if run.failures:
        raise BenchmarkError("some figures are missing, for the reasons above")


def _parse_arguments() -> argparse.Namespace:
    names = [*WORKLOADS, *REFERENCES]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    add("--rounds", type=command.count, default=3, help="default: %(default)s")
    add("--scale", type=command.positive, default=1, help="multiplies each workload's size")
    add("--alone", action="store_true", help="leave HTCondor out")
    add("--table", type=command.output_file, metavar="FILE", help="also write the tables here")
    add("--json", type=command.output_file, metavar="FILE", help="write every figure here")
    add("--plots", type=command.plot_folder, metavar="FOLDER", help="draw the figures here")
    return parser.parse_args()


if __name__ == "__main__":
    command.run(main)
