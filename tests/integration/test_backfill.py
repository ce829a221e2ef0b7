"""Backfill with the real BOINC client, a real project on loopback, and cgroups."""

import os
import pwd
import signal
import time
from contextlib import ExitStack
from types import SimpleNamespace

import psutil
import pytest

from kuntur._processes import is_alive
from tests.boinc.project import running_project
from tests.integration.backfilled import (
    backfill_knobs,
    backfilled_pool,
    client_folder,
    open_folder,
    processes_in,
)
from tests.integration.confined import cgroup_of, gated_jobs
from tests.integration.pools import wait_for
from tests.integration.startds import joined, slots

pytestmark = pytest.mark.real

# In the order in which they start, so that the client, left to itself, would drop the wrong one.
HOURS = {"middling": 50, "loosest": 90, "tightest": 10, "tight": 20}
ALL = set(HOURS)
TASK_MB = 150
# In a burst, it could outrun the launcher.
SLOWLY_KEEP_600 = "for n in $(seq 19); do keep 30 & sleep 0.1; done; keep 30"


@pytest.fixture(scope="module")
def site():
    with open_folder() as top, running_project(top / "records") as project:
        for name, hours in HOURS.items():
            project.add(name, deadline_in=hours * 3600, memory_mb=TASK_MB, key=project.key)
        folder = client_folder(top / "boinc")
        knobs = backfill_knobs(folder, project) | {"MEMORY": 1024}
        with backfilled_pool(top, knobs) as pool:
            yield SimpleNamespace(top=top, folder=folder, project=project, pool=pool)
        assert not project.ran_twice
        assert not processes_in(folder)


@pytest.fixture
def full(site):
    """All four tasks run, and have checkpoints."""

    def is_settled(run):
        """A task that has just been restarted is known to the startd only by its old pid."""
        return run.checkpoint > run.resumed_from + 2

    site.pool.configure("")
    computes(site, ALL)
    wait_for(lambda: all(is_settled(site.project.runs(name)[-1]) for name in ALL))
    site.client = site.pool.machine("BackfillTasks == 4").integer("BackfillClientPid")
    return site


@pytest.fixture
def jobs(site, tmp_path):
    with gated_jobs(site.pool, tmp_path) as jobs:
        yield jobs
    site.pool.empty()


def computes(site, names):
    wait_for(lambda: site.project.computing() & ALL == names, f"just {names} to compute")


def test_an_idle_machine_runs_a_task_on_each_core_and_says_so(full):
    ad = full.pool.machine('State == "Backfill" && Activity == "Busy" && BackfillTasks == 4')
    assert (ad.integer("BackfillCpus"), ad.string("BackfillFault", "missing")) == (4, "")
    assert ad.integer("BackfillDeadline") == pytest.approx(time.time() + 10 * 3600, abs=600)
    assert ad.integer("BackfillSlack") == pytest.approx(9 * 3600, abs=1800)
    assert "tightest" in full.pool.run("backfill", "status").stdout
    assert "backfill" in full.pool.run("status").stdout

    client = psutil.Process(full.client)
    assert set(client.uids()) == {pwd.getpwnam("nobody").pw_uid} and 0 not in client.gids()
    task = full.project.runs("tight")[-1].pid
    assert (cgroup_of(task, "cpu") / "cpu.idle").read_text() == "1\n"
    with open(f"/proc/{task}/oom_score_adj") as score:
        assert score.read() == "1000\n"


def test_the_key_is_kept_private(full):
    key = full.project.key
    [account] = full.folder.glob("account_*.xml")
    assert key in account.read_text()
    assert (account.stat().st_mode & 0o777, full.folder.stat().st_mode & 0o777) == (0o600, 0o700)
    seen = [str(ad.texts()) for ad in full.pool.collector.query("")]
    seen += [log.read_text() for log in (*full.pool.path.glob("log/*"), *full.folder.glob("std*"))]
    seen += [str(each.info) for each in psutil.process_iter(["cmdline"])]
    assert not [text for text in seen if key in text]


def test_jobs_displace_the_tasks_with_most_slack_which_return_from_their_checkpoints(full, jobs):
    small = jobs.start("pause").ready()
    computes(full, ALL - {"loosest"})
    full.pool.machine(f"BackfillTasks == 3 && BackfillClientPid == {full.client}")
    jobs.open_gate()
    small.finished()
    computes(full, ALL)

    before = {name: full.project.runs(name) for name in ALL}
    jobs.start("exec sleep 600", request_cpus=4).when("JobStatus == 2")
    computes(full, set())
    full.pool.machine('BackfillTasks == 0 && State == "Backfill" && Activity == "Idle"')
    full.pool.empty()
    computes(full, ALL)
    full.pool.machine(f"BackfillTasks == 4 && BackfillClientPid == {full.client}")
    assert before["loosest"][-1].resumed_from > 2
    for name in ALL - {"loosest"}:
        *_, old, new = full.project.runs(name)
        assert old.pid == before[name][-1].pid and new.resumed_from >= old.checkpoint > 2


def test_a_job_has_its_cores_and_memory_though_the_client_is_frozen(full, jobs):
    full.pool.configure("ALL_JOBS_MEMORY_LIMIT = 1024")
    os.kill(full.client, signal.SIGSTOP)
    try:
        first = jobs.start("keep 200", request_memory=512).ready()
        # The 512 MB that are left hold three tasks.
        computes(full, ALL - {"loosest"})
        memory = cgroup_of(full.client, "memory")
        limit = next(
            filter(os.path.exists, [memory / "memory.max", memory / "memory.limit_in_bytes"])
        )
        wait_for(lambda: int(limit.read_text()) == 512 << 20)
        # This one needs their memory at once. The launcher or the kernel may be the one to free it.
        second = jobs.start("keep 480", request_memory=512).ready()
        computes(full, set())
        assert psutil.Process(full.client).status() == psutil.STATUS_STOPPED
    finally:
        os.kill(full.client, signal.SIGCONT)
    jobs.open_gate()
    first.finished()
    second.finished()
    computes(full, ALL)
    assert full.pool.machine().integer("BackfillClientPid") == full.client


def test_restarted_tasks_do_not_take_back_what_a_job_has_overdrawn(full, jobs):
    full.pool.configure("ALL_JOBS_MEMORY_LIMIT = 1024\nCGROUP_MEMORY_LIMIT_POLICY = soft")
    with open(full.pool.path / "log/StartLog") as log:
        log.read()
        job = jobs.start(SLOWLY_KEEP_600, request_memory=128).ready()
        wait_for(lambda: "keep being killed" in log.read() or not is_alive(job.pid))
    jobs.open_gate()
    job.finished()


def test_the_pool_prefers_an_empty_machine_and_then_the_most_slack(full, jobs):
    project, key = full.project, full.project.new_key()
    for name, hours in {"other-loose": 70, "other-tight": 5}.items():
        project.add(name, deadline_in=hours * 3600, key=key)
    other = backfill_knobs(client_folder(full.top / "other"), project, key)
    other |= {"NUM_CPUS": 2, "NUM_SLOTS": 2}

    def lands_on(job):
        return job.ready().when("JobStatus == 2").string("RemoteHost").partition("@")[2]

    with ExitStack() as startds:
        startds.enter_context(joined(full.pool, "other", **other))
        startds.enter_context(joined(full.pool, "empty", NUM_CPUS=1, ENABLE_BACKFILL=False))
        wait_for(lambda: sum(ad.integer("BackfillTasks") for ad in slots(full.pool, "other")) == 2)
        first = full.pool.machine("BackfillTasks == 4").string("Name").partition("@")[2]
        expected = [
            ("empty", None),
            (first, "loosest"),
            ("other", "other-loose"),
            (first, "middling"),
        ]
        running = project.computing()
        for machine, displaced in expected:
            assert lands_on(jobs.start("pause")) == machine
            running -= {displaced}
            wait_for(lambda: project.computing() == running, displaced)  # noqa: B023
        full.pool.empty()
    # Those startds were killed with SIGKILL.
    wait_for(lambda: not processes_in(full.top / "other"))


def test_the_owners_return_stops_all_of_it_within_two_seconds(full):
    returns_at = int(time.time()) + 2
    full.pool.configure(f"IS_OWNER = time() >= {returns_at}")
    full.pool.machine('State == "Owner" && BackfillClientPid =?= undefined')
    assert not processes_in(full.folder)
    last_work = max(record.stat().st_mtime for record in full.top.glob("records/*/*.run"))
    assert returns_at - 1 < last_work < returns_at + 2


@pytest.mark.parametrize("victim", ["client", "startd", "startd and launcher"])
def test_after_a_kill_nothing_survives_and_no_task_runs_twice(full, victim):
    before, startd = processes_in(full.folder), full.pool.pid("startd")
    launcher = psutil.Process(full.client).ppid()
    pids = {"client": [full.client], "startd": [startd], "startd and launcher": [launcher, startd]}
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids[victim]:
            os.kill(pid, number)
    wait_for(lambda: not any(map(is_alive, before)))
    computes(full, ALL)
    assert all(full.project.runs(name)[-1].resumed_from > 2 for name in ALL)
    ad = full.pool.machine(f"BackfillTasks == 4 && BackfillClientPid != {full.client}")
    assert ("was killed by signal 9" in ad.string("BackfillFault")) == (victim == "client")
    assert not full.project.ran_twice


def test_a_refused_key_is_reported_and_setup_mends_it(site):
    with open_folder() as top:
        project, folder = site.project, client_folder(top / "boinc")
        with backfilled_pool(top, backfill_knobs(folder, project, "wrong0key")) as pool:
            fault = pool.machine('regexp("account key", BackfillFault)').string("BackfillFault")
            assert project.url in fault and "wrong0key" not in fault
            assert "account key" in pool.run("doctor", check=False).stdout

            project.add("mended", seconds=1, key=(key := project.new_key()))
            pool.configure("BOINC_Arguments =")
            pool.run("backfill", "setup", "--project", project.url, input=f"{key}\n")
            wait_for(lambda: "mended" in project.finished)
            assert pool.machine().string("BackfillFault", "missing") == ""
            pool.down()
            assert not processes_in(folder)
