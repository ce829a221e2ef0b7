"""One pool full of stuck jobs, and what each command says of them."""

import json
import os
import signal
from textwrap import dedent

import pytest

from kuntur.v1.schedd_pb2 import JobRef, Selection
from tests.cli.running import kuntur
from tests.integration.pools import running_pool, wait_for
from tests.integration.startds import joined

CONFIG = """
    MEMORY = 2000
    START = TARGET.Project =!= "banned"
    STARTD_ATTRS = HasMatlab
    HasMatlab = true
    DB_LIMIT = 1
    GROUP_NAMES = physics
    GROUP_QUOTA_physics = 1
    GROUP_ACCEPT_SURPLUS = false
"""
PHYSICS = "accounting_group = physics\naccounting_group_user = ada"
# Together these fill the main machine.
RUNNING = ["concurrency_limits = db", PHYSICS, "request_cpus = 2"]
# Each with its cause, and what the first line must say.
STUCK = {
    "memory": (
        "request_memory = 9000",
        "unmatchable",
        "is idle: it asks for 9000 MB of Memory; the largest machine has 2000",
    ),
    "cores": ("request_cpus = 64", "unmatchable", "asks for 64 Cpus; the largest machine has 4"),
    "gpu": ("request_gpus = 1", "unmatchable", "it asks for 1 GPU; no machine has any"),
    "misspelt": ("requirements = HasMatlb", "unmatchable", "has an attribute named HasMatlb"),
    "value": ('requirements = OpSys == "WINDOWS"', "unmatchable", 'machines have only "LINUX"'),
    "conflict": (
        "requirements = Fast\nrequest_memory = 1500",
        "unmatchable",
        "it needs Fast and asks for 1500 MB of Memory, but no machine has both; "
        "of the 1 with the first, the largest machine has 500",
    ),
    "refused": (
        '+Project = "banned"',
        "unmatchable",
        """START needs TARGET.Project =!= "banned", but the job's Project is "banned\"""",
    ),
    "drained": ("requirements = Fast", "unavailable", "drained"),
    "limit": ("concurrency_limits = db", "limit", "the concurrency limit db is 1"),
    "quota": (PHYSICS, "quota", "group physics has a quota of 1"),
    "busy": ("accounting_group_user = bo", "busy", "every machine that could run it is busy"),
    "behind": ("priority = 5", "fair-share", "by fair share, bo@"),
    "low": ("priority = 1", "job-priority", "jobs of priority 5 go first"),
    "held": ("hold = true", None, "is held: submitted on hold"),
}


class Stuck:
    def __init__(self, pool, folder):
        self.pool, self.folder = pool, folder
        self.clusters, self.warnings = {}, {}

    def kuntur(self, line):
        return kuntur(f"{line} --dir {self.pool.path}")

    def submit(self, name, lines, jobs=1):
        """`lines` start at the file's fourth."""
        head = "executable = /bin/sleep\narguments = 600\ntransfer_executable = false"
        (file := self.folder / f"{name}.sub").write_text(f"{head}\n{dedent(lines)}\nqueue {jobs}")
        status, out, self.warnings[name] = self.kuntur(f"submit -terse {file}")
        assert status == 0
        self.clusters[name] = int(out.split(".")[0])
        return self.clusters[name]

    def why(self, name):
        status, out, _ = self.kuntur(f"why {self.clusters[name]}")
        assert status == 0
        return out.replace(f"{self.folder}/", "")

    def await_cause(self, name, cause):
        ids = [JobRef(cluster=self.clusters[name])]
        selection = Selection(ids=ids, constraint=f'IdleCause == "{cause}"')
        wait_for(lambda: list(self.pool.schedd.query(selection)), f"{name} to be {cause}")


@pytest.fixture(scope="module")
def stuck(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stuck")
    with (
        running_pool(folder, CONFIG + "STARTD_DETECT_GPUS = false") as pool,
        joined(pool, "small", MEMORY=500, NUM_CPUS=1, STARTD_ATTRS="Fast", Fast="true"),
        pytest.MonkeyPatch.context() as patch,
    ):
        # However slow this machine is, no advice is to be skipped.
        patch.setattr("kuntur._cli.submit._FORECAST_SECONDS", 60)
        patch.setattr("kuntur._cli.listing.idle._ANALYSIS_SECONDS", 60)
        stuck = Stuck(pool, folder)
        assert stuck.kuntur("drain small").status == 0
        wait_for(lambda: list(pool.collector.query("Machine", "Draining")), "the drain")
        for number, lines in enumerate(RUNNING):
            pool.job_when(stuck.submit(f"running{number}", lines), "JobStatus == 2")
        for name, (lines, _, _) in STUCK.items():
            stuck.submit(name, lines, jobs=2)
        for name, (_, cause, _) in STUCK.items():
            if cause:
                stuck.await_cause(name, cause)
        yield stuck


@pytest.mark.parametrize("name", STUCK)
def test_the_first_line_names_the_cause(stuck, name):
    first, second, *_ = stuck.why(name).splitlines()
    cluster = stuck.clusters[name]
    assert first.startswith(f"{cluster}.0 is ")
    assert STUCK[name][2] in first
    assert second == f"The same goes for 1 more job: {cluster}.1."


def test_submit_warns_of_only_the_jobs_that_could_never_run(stuck):
    hopeless = {name for name, (_, cause, _) in STUCK.items() if cause == "unmatchable"}
    assert {name for name in (*STUCK, "running0") if stuck.warnings[name]} == hopeless
    assert stuck.warnings["memory"].startswith(
        f"WARNING: {stuck.folder}/memory.sub:4: no machine in the pool can run job "
        f"{stuck.clusters['memory']}.0: it asks for 9000 MB of Memory; the largest machine has 2000"
    )


def test_submit_finds_the_one_hopeless_job_of_a_sweep_but_spares_a_held_one(stuck):
    cluster = stuck.submit("sweep", "request_memory = 100 * ($(Process) + 1)\npriority = -1", 21)
    stuck.submit("parked", "request_memory = 9000\nhold = true")
    stuck.kuntur(f"rm {cluster} {stuck.clusters['parked']}")
    assert f"job {cluster}.20: it asks for 2100 MB" in stuck.warnings["sweep"]
    assert stuck.warnings["parked"] == ""


def test_submit_warns_of_a_job_that_max_idle_keeps_back(stuck):
    lines = "request_memory = 1000 * ($(Process) + 1)\npriority = -1\nmax_idle = 1"
    cluster = stuck.submit("later", lines, 3)
    analysis = stuck.kuntur(f"condor_q -analyze {cluster}.2").out
    stuck.kuntur(f"rm {cluster}")
    warning = f"later.sub:4: no machine in the pool can run job {cluster}.2: it asks for 3000 MB"
    assert warning in stuck.warnings["later"]
    assert f"{cluster}.2 has yet to enter the queue" in analysis


def test_submit_still_warns_when_it_has_no_time_to_find_the_cause(stuck, monkeypatch):
    def ring(*_):
        signal.raise_signal(signal.SIGALRM)

    monkeypatch.setattr("kuntur._analysis.analysis.Analysis", ring)
    large = stuck.submit("hurried", "request_memory = 9000")
    # Only an analysis can tell that no other machine would take this one.
    refused = stuck.submit("unsure", '+Project = "banned"')
    stuck.kuntur(f"rm {large} {refused}")
    assert stuck.warnings["hurried"] == (
        f"WARNING: no machine in the pool suits job {large}.0 at present; "
        f"`kuntur why {large}.0` says why\n"
    )
    assert stuck.warnings["unsure"] == ""


def test_a_job_that_is_larger_than_its_limit_is_not_told_to_wait(stuck):
    cluster = stuck.submit("greedy", "concurrency_limits = db:2")
    stuck.await_cause("greedy", "limit")
    out = stuck.why("greedy")
    stuck.kuntur(f"rm {cluster}")
    assert "Remedy: ask for less" in out
    assert "Remedy: wait" in stuck.why("limit")


def test_each_clause_has_its_counts_and_its_line(stuck):
    lines = [" ".join(line.split()) for line in stuck.why("conflict").splitlines()]
    for expected in [
        "[0] 1 1 conflict.sub:4 (requirements) Fast",
        '[2] 2 1 added by submit (requirements) TARGET.OpSys == "LINUX"',
        "[4] 1 0 conflict.sub:5 (request_memory) TARGET.Memory >= RequestMemory",
        "2 ruled out by the job's Requirements",
    ]:
        assert expected in lines
    assert "Remedy: did you mean HasMatlab?" in stuck.why("misspelt")


def test_an_edit_is_not_blamed_on_the_file(stuck):
    cluster = stuck.submit("edited", "request_memory = 9000")
    stuck.kuntur(f"qedit {cluster} request_memory 8000")
    out = stuck.why("edited")
    stuck.kuntur(f"rm {cluster}")
    assert "8000 MB" in out and "From: edited (request_memory)" in out
    assert "edited.sub" not in out


def test_a_job_that_waits_its_turn_shows_who_holds_the_pool(stuck):
    wait_for(lambda: "\n  physics.ada@" in stuck.why("behind"), "the accounts")
    assert "(this job's)" in stuck.why("behind")
    assert "The group physics holds 1, and its quota is 1." in stuck.why("quota")


def test_jobs_that_are_not_idle(stuck):
    assert " is running on slot1_" in stuck.why("running0")
    cluster = stuck.submit("throttled", "requirements = false\nmax_idle = 1", 3)
    assert f"{cluster}.1-2 have yet to enter the queue: the cluster has max_idle = 1" in stuck.why(
        "throttled"
    )
    stuck.kuntur(f"rm {cluster} -reason enough")
    stuck.pool.finished(cluster)
    assert stuck.why("throttled").startswith(f"{cluster}.0 was removed: enough")
    status, out, err = stuck.kuntur("why 999.0")
    assert (status, out) == (1, "")
    assert "there is no job 999.0" in err


def test_with_no_word_it_answers_for_all_your_stuck_jobs(stuck):
    firsts = {answer.split()[0] for answer in stuck.kuntur("why").out.split("\n\n")}
    assert {f"{stuck.clusters[name]}.0" for name in STUCK} <= firsts
    assert f"{stuck.clusters['running0']}.0" not in firsts


def test_kuntur_q_gives_short_reasons_and_condor_q_keeps_its_form(stuck):
    memory, limit = stuck.clusters["memory"], stuck.clusters["limit"]
    out = stuck.kuntur(f"q {memory} {limit}").out
    assert f"\n  {memory}.0-1: it asks for 9000 MB of Memory; the largest machine has 2000\n" in out
    assert f"\n  {limit}.0-1: the concurrency limit db" in out
    assert stuck.kuntur(f"condor_q {memory} {limit}").out.endswith(" 0 suspended\n\n")


def test_condor_q_analyzes(stuck):
    def analysis(options):
        return stuck.kuntur(f"condor_q {stuck.clusters['memory']} {options}").out.split("\n", 3)[3]

    assert analysis("-better-analyze") == stuck.kuntur(f"why {stuck.clusters['memory']}").out
    assert "9000 MB" in analysis("-analyze") and "Together" not in analysis("-analyze")
    assert analysis("-analyze:sum").splitlines()[1].split()[1:7] == ["2", "2", "0", "0", "0", "0"]
    assert "the largest machine has 500" in analysis("-analyze -machine slot1@small")
    assert "the largest machine has 500" in analysis("-analyze -mconstraint Fast")
    assert "The same goes" not in analysis("-analyze -limit 1")


def test_demand_tells_an_autoscaler_what_would_help(stuck):
    shapes = json.loads(stuck.kuntur("demand -json").out)["shapes"]
    [large] = [shape for shape in shapes if shape["cpus"] == 64]
    assert (large["jobs"], large["cause"], large["wants_machines"]) == (2, "unmatchable", True)
    assert {shape["cause"] for shape in shapes if not shape["wants_machines"]} == {"limit", "quota"}
    assert "More machines would help: " in stuck.kuntur("demand").out


def test_a_collector_that_does_not_answer_costs_a_submit_only_its_warning(stuck, monkeypatch):
    monkeypatch.setattr("kuntur._cli.submit._FORECAST_SECONDS", 0.2)
    os.kill(collector := stuck.pool.pid("collector"), signal.SIGSTOP)
    try:
        cluster = stuck.submit("unseen", "request_memory = 9000")
    finally:
        os.kill(collector, signal.SIGCONT)
    stuck.kuntur(f"rm {cluster}")
    assert stuck.warnings["unseen"] == ""


def test_a_cap_is_named_unless_the_job_could_not_run_without_it(stuck):
    settings = stuck.pool.path / "config.d" / "cap.conf"
    settings.write_text("MAX_JOBS_RUNNING_PER_OWNER = 3")
    try:
        stuck.kuntur("reconfig")
        stuck.await_cause("busy", "schedd-cap")
        assert "MAX_JOBS_RUNNING_PER_OWNER of 3" in stuck.why("busy").splitlines()[0]
        assert "9000 MB" in stuck.why("memory").splitlines()[0]
    finally:
        settings.unlink()
        stuck.kuntur("reconfig")
