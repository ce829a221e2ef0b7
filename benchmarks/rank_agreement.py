"""Record which static slots HTCondor picks: `python -m benchmarks.rank_agreement`, as root.

tests/integration/test_rank_agreement.py puts the same jobs to Kuntur. No case has an exact tie.
"""

import argparse
import json
import re
from dataclasses import replace
from pathlib import Path

from benchmarks import command
from benchmarks.pools import Pool, htcondor, running, wait_until

RECORD = Path(__file__).parents[1] / "tests/data/conformance/rank.json"

# Cores, memory and Speed. The three of one size are what a job's Rank chooses among by default.
_SLOTS = [(2, 2048, 6), (1, 1024, 2), (1, 1024, 5), (2, 1024, 1), (1, 1024, 3), (1, 512, 4)]
_MACHINE = [
    "NUM_CPUS = 8",
    "MEMORY = 8192",
    *(
        f"SLOT_TYPE_{n} = cpus={cpus}, memory={memory}\nNUM_SLOTS_TYPE_{n} = 1"
        for n, (cpus, memory, _) in enumerate(_SLOTS, 1)
    ),
    f"Speed = {{{', '.join(str(speed) for *_, speed in _SLOTS)}}}[SlotID - 1]",
    "Bonus = ifThenElse(SlotID == 5, 1, ifThenElse(SlotID == 3, -1, undefined))",
    "STARTD_ATTRS = Speed Bonus",
    'RANK = ifThenElse(TARGET.Team =?= "blue", (SlotID == 1) + 2 * (SlotID == 5), 0)',
    "NEGOTIATOR_CONSIDER_PREEMPTION = true",
]
_JOB = "executable = /bin/sleep\narguments = 600\ntransfer_executable = false\n"
_BLUE = '+Team = "blue"\n'


def _singly(lines: str, jobs: int = 5) -> list[str]:
    return [f"{lines}\nqueue"] * jobs


# A case is a list of submits, each of whose jobs start before the next.
_BY_JOB = {
    "no rank": _singly(""),
    "an attribute": _singly("rank = Speed"),
    "negative fractions": _singly("rank = -Speed / 100.0"),
    "memory": _singly("rank = Memory"),
    "boolean": _singly("rank = Speed > 2"),
    "a string": _singly('rank = ifThenElse(SlotID == 2, "99", Speed - 4)'),
    "an error": _singly("rank = (Speed - 4) / (SlotID != 2 ? 1 : 0)"),
    "undefined on some slots": _singly("rank = Bonus"),
    "requests": [
        "request_cpus = 2\nqueue",
        "request_memory = 1000\nrank = Speed\nqueue",
        "requirements = Speed < 4\nrank = Speed\nqueue",
    ],
    "several at once": ["rank = Speed\nqueue 3", "rank = Memory\nqueue 2"],
    "different ranks at once": ["rank = $(r)\nqueue r in (0, -Speed, Bonus, Memory, Speed)"],
    "the machine's rank": _singly(f"{_BLUE}rank = Speed", 4),
    "the machine's rank of a busy slot": ["requirements = SlotID == 5\nqueue", f"{_BLUE}queue"],
}
_FEW = {name: _BY_JOB[name] for name in ("no rank", "boolean", "the machine's rank")}
_POLICIES = {
    "default": ("", _BY_JOB),
    "no pre-job rank": ("NEGOTIATOR_PRE_JOB_RANK =", _BY_JOB),
    "only the job's rank": (
        "NEGOTIATOR_PRE_JOB_RANK =\nNEGOTIATOR_POST_JOB_RANK =",
        {name: _BY_JOB[name] for name in ("an attribute", "negative fractions")},
    ),
    "custom": (
        "NEGOTIATOR_PRE_JOB_RANK = MY.Cpus - TARGET.RequestCpus\nNEGOTIATOR_POST_JOB_RANK = -Speed",
        _FEW,
    ),
    "undefined on some slots": (
        "NEGOTIATOR_PRE_JOB_RANK = Bonus\nNEGOTIATOR_POST_JOB_RANK = SlotID",
        _FEW,
    ),
}


def _picks(pool: Pool, folder: Path, text: str) -> list[int]:
    """The SlotID that each job starts on."""
    (folder / "job.sub").write_text(f"{_JOB}{text}\n")
    cluster = pool.output("condor_submit", "-terse", "job.sub", folder=folder).partition(".")[0]

    def hosts() -> list[str]:
        return pool.output("condor_q", cluster, "-af", "RemoteHost").split()

    wait_until(lambda: "undefined" not in hosts(), f"the jobs of {text!r} did not start")
    return [int(host.removeprefix("slot").partition("@")[0]) for host in hosts()]


def _play(pool: Pool, submits: list[str]) -> list[dict[str, object]]:
    free = ["Unclaimed"] * len(_SLOTS)
    wait_until(
        lambda: pool.output("condor_status", "-af", "State").split() == free, "a slot is busy"
    )
    folder = pool.new_folder()
    steps = [{"text": text, "slots": _picks(pool, folder, text)} for text in submits]
    pool.output("condor_rm", "-all")
    wait_until(lambda: not pool.output("condor_q", "-af", "ProcId"), "the queue did not empty")
    return steps


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    system, machine = htcondor(), "\n".join(_MACHINE)
    policies = {}
    for name, (config, cases) in _POLICIES.items():
        with running(replace(system, tuning=f"{system.tuning}\n{machine}\n{config}")) as pool:
            version = pool.version()
            played = {case: _play(pool, submits) for case, submits in cases.items()}
        policies[name] = {"config": config, "cases": played}
    record = {"version": version, "machine": machine, "job": _JOB, "policies": policies}
    # A line for each submit.
    text = re.sub(
        r'\{\s+"text".*?\]\s+\}', _one_line, json.dumps(record, indent=1), flags=re.DOTALL
    )
    RECORD.write_text(f"{text}\n")


def _one_line(step: re.Match[str]) -> str:
    return json.dumps(json.loads(step[0]))


if __name__ == "__main__":
    command.run(main)
