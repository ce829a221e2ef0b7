"""A chain of nodes beside HTCondor's DAGMan, and a large DAG."""

import argparse
import time
from statistics import median

from benchmarks import command, pools, report
from benchmarks.errors import BenchmarkError
from benchmarks.pools import Pool
from benchmarks.results import digits, spread

_JOB = "executable = /bin/true\ntransfer_executable = false\nlog = jobs.log\nqueue\n"
_CHAIN = 20
_LAYER = 100
# DAGMan looks at its log every 5 s, and can be made to look every second but no more often.
_TUNED = "DAGMAN_USER_LOG_SCAN_INTERVAL = 1"


def seconds_for(pool: Pool, nodes: int, width: int) -> float:
    """Each node waits for two of the layer above, or in a chain for one."""
    folder = pool.new_folder("dag")
    lines = [f"JOB n{number} job.sub" for number in range(nodes)]
    for number in range(width, nodes):
        above = number - number % width - width
        parents = {f"n{above + (number + step) % width}" for step in (0, 1)}
        lines.append(f"PARENT {' '.join(parents)} CHILD n{number}")
    (folder / "job.sub").write_text(_JOB)
    (folder / "all.dag").write_text("\n".join([*lines, ""]))
    started = time.monotonic()
    with pool.start("condor_submit_dag", "all.dag", folder=folder) as submit:
        ended = pools.await_jobs(folder / "jobs.log", nodes, submit, "condor_submit_dag")
    pool.wait_until_idle()
    if "EXITING WITH STATUS 0" not in (folder / "all.dag.dagman.out").read_text():
        raise BenchmarkError(f"{pool.system.name}'s DAG did not succeed")
    return ended - started


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.dags", description=__doc__)
    parser.add_argument("--nodes", type=int, default=10_000, help="default: %(default)s")
    parser.add_argument("--rounds", type=command.count, default=3, help="default: %(default)s")
    parser.add_argument("--alone", action="store_true", help="leave out HTCondor")
    arguments = parser.parse_args()
    (ours, *peers), notes = command.systems(alone=arguments.alone)
    rounds = range(arguments.rounds)
    with pools.running(ours) as pool:
        chain = [seconds_for(pool, _CHAIN, 1) for _ in rounds]
        rows = [[f"A chain of {_CHAIN}", pool.version(), spread(chain), ""]]
        if arguments.nodes:
            large = digits(seconds_for(pool, arguments.nodes, _LAYER))
            rows.append([f"{arguments.nodes:,} in layers of {_LAYER}", pool.version(), large, ""])
    for peer in peers:
        for config, note in (("", ""), (_TUNED, ", looking every second")):
            with pools.running(peer, config) as pool:
                theirs = [seconds_for(pool, _CHAIN, 1) for _ in rounds]
                ratio = f"{digits(median(theirs) / median(chain))}x"
                rows.append([rows[0][0], pool.version() + note, spread(theirs), ratio])
    print(report.markdown([["Nodes", "Under", "Seconds", "Against Kuntur"], *rows]))
    print(f"\n{report.machine()}.", *notes, sep="\n")


if __name__ == "__main__":
    command.run(main)
