"""Real jobs in real cgroups, on this machine's. test_cgroups_guests.py runs them on other kinds."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from kuntur._cgroups.limits import has_swap
from kuntur._pool.enforcement import enforcement_of
from kuntur._processes import children, is_alive, with_descendants
from tests.integration.confined import QuickPool, cgroup_of, cgroups_of, gated_jobs
from tests.integration.pools import running_pool, wait_for

pytestmark = pytest.mark.real

DAEMONS = ("master", "collector", "negotiator", "schedd", "startd")
# A job chooses its own limits, which spares a reconfig. One that does not has the defaults.
CONFIG = """
    NUM_CPUS = 8
    ALL_JOBS_MEMORY_LIMIT = 448
    CLAIM_WORKLIFE = 0
    CGROUP_HARD_MEMORY_LIMIT_EXPR = TARGET.Hard
    CGROUP_SWAP_LIMIT_EXPR = TARGET.Swap
    CGROUP_CPU_LIMIT_EXPR = TARGET.MostCores
    CGROUP_PROCESS_LIMIT_EXPR = TARGET.MostProcesses ?: 200
    CGROUP_JOB_FILES = [ 'pids.max' = TARGET.PidsMax; 'cpuset.cpus' = TARGET.Cores ]
"""
SOFT = "CGROUP_MEMORY_LIMIT_POLICY = soft"
SUSPENDING = "WANT_SUSPEND = true\nSUSPEND = TARGET.NumShadowStarts == 1\nCONTINUE = false"
CORE = min(os.sched_getaffinity(0))
SPIN = f"exec taskset -c {CORE} sh -c ': >ready; while :; do :; done'"
# With a new session, no environment, and no parent.
DAEMONIZE = "(setsid env -i sleep 3000 &)"


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with running_pool(tmp_path_factory.mktemp("shared"), CONFIG, QuickPool) as pool:
        yield pool


@pytest.fixture
def jobs(request, pool, tmp_path):
    pool.configure(getattr(request, "param", ""))
    with gated_jobs(pool, tmp_path) as jobs:
        yield jobs
        pool.empty()
    wait_for(lambda: not job_cgroups(pool), "the jobs' cgroups to go")


def configured(settings):
    return pytest.mark.parametrize("jobs", [settings], indirect=True, ids=[pytest.HIDDEN_PARAM])


def trees(pool):
    return {leaf.parent for leaf in cgroups_of(pool.master.pid).values()}


def job_cgroups(pool):
    return [folder for top in trees(pool) for folder in top.glob("jobs/job_*")]


def members(job):
    return [int(pid) for pid in (cgroup_of(job.pid, "pids") / "cgroup.procs").read_text().split()]


def launcher(pool):
    [pid] = children(pool.pid("startd"))
    return pid


def daemons(pool):
    return [*map(pool.pid, DAEMONS), launcher(pool)]


def ticks(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]))


def oom_score(pid):
    return int(Path(f"/proc/{pid}/oom_score_adj").read_text())


def memory_limit(folder):
    return folder / ("memory.max" if (folder / "memory.max").exists() else "memory.limit_in_bytes")


def is_frozen(pid):
    folder = cgroup_of(pid, "freezer")
    if (folder / "freezer.state").exists():
        return (folder / "freezer.state").read_text() == "FROZEN\n"
    return "frozen 1" in (folder / "cgroup.events").read_text()


def memory_hold(job):
    ad = job.held()
    assert (ad.integer("HoldReasonCode"), ad.integer("HoldReasonSubCode")) == (34, 102)
    assert ad.integer("NumJobStarts") == 1
    return ad.string("HoldReason")


def test_daemons_are_in_their_leaf_and_a_job_beside_it(pool, jobs):
    job = jobs.start("pause").ready()
    leaves = cgroups_of(pool.master.pid)
    assert {leaf.name for leaf in leaves.values()} == {"daemons"}
    assert all(cgroups_of(pid) == leaves for pid in daemons(pool))
    assert {name: folder.parent for name, folder in cgroups_of(job.pid).items()} == {
        name: leaf.parent / "jobs" for name, leaf in leaves.items()
    }
    # It asked for 128 of the 448 MB, and so comes after backfill even when it has them all.
    request = 1000 * (128 << 20) // ((448 << 20) + psutil.swap_memory().total)
    assert oom_score(job.pid) == min(800, 1000 - request)
    assert {oom_score(pid) for pid in daemons(pool)} == {oom_score(os.getpid())}
    machine = pool.machine()
    assert machine.string("Enforcement") == ("cgroup-v1" if "memory" in leaves else "cgroup-v2")
    assert machine.string("EnforcementFaults", "missing") == ""
    controllers = [each.split(":")[0] for each in machine.string("CgroupControllers").split(",")]
    assert controllers == ["cpu", "cpuacct", "cpuset", "freezer", "memory", "pids"]


def test_a_job_over_its_request_is_held_though_its_shell_exits_0(jobs):
    job = jobs.start("dd if=/dev/zero of=/dev/null bs=400M count=1; exit 0", request_memory=128)
    reason = memory_hold(job)
    assert reason.startswith("Job went over its memory limit of 128 MB on slot1_")
    assert reason.endswith(", with a peak of 128 MB; raise request_memory at job.sub:1")


def test_a_job_over_its_request_finishes_with_a_ladder(jobs):
    job = jobs.start(
        "dd if=/dev/zero of=/dev/null bs=400M count=1; exit 0",
        request_memory=128,
        retry_request_memory=512,
    )
    assert 400 <= job.finished(starts=2).integer("MemoryUsage") < 420


def test_files_do_not_count_as_memory(jobs):
    script = """
        set -e
        dd if=/dev/zero of=big bs=1M count=400
        dd if=big of=/dev/null bs=1M
        rm big
    """
    assert 0 < jobs.start(script, request_memory=128).finished().integer("MemoryUsage") < 40


def test_a_job_borrows_past_its_soft_limit_but_not_its_hard_one(jobs):
    borrower = jobs.start("keep 140", request_memory=128, Hard=160).ready()
    reason = memory_hold(jobs.start("keep 180", request_memory=128, Hard=160))
    assert "its memory limit of 160 MB" in reason
    wait_for(lambda: {oom_score(pid) for pid in members(borrower)} == {1000})
    jobs.open_gate()
    assert 140 <= borrower.finished().integer("MemoryUsage") < 150


class TestSwap:
    __test__ = has_swap()

    def test_there_is_none_by_default(self, jobs):
        assert "its memory limit of 32 MB" in memory_hold(jobs.start("keep 48", Hard=32))

    def test_a_job_may_use_its_allowance_and_no_more(self, jobs):
        within = jobs.start("keep 48", Hard=32, Swap=32)
        beyond = jobs.start("keep 80", Hard=32, Swap=32)
        assert "its memory limit of 32 MB" in memory_hold(beyond)
        within.ready()
        jobs.open_gate()
        ad = within.finished()
        assert ad.integer("MemoryUsage") <= 32
        assert 0 < ad.integer("SwapUsage") <= 48


def test_a_daemonized_child_and_a_fork_bomb_leave_nothing(jobs):
    # Each of 32 processes forks whenever it can, but has a bounded number of children.
    script = f"""
        {DAEMONIZE}
        perl -e '
            fork for 1 .. 5;
            for (1 .. 10) {{ my $child = fork; last if defined $child && !$child;
                open(my $file, ">", "refused") unless defined $child }}
            sleep 3000' &
        : >ready
        read -r _ <../end
    """
    os.mkfifo(end := jobs.folder / "end")
    job = jobs.start(script, MostProcesses=40).ready()
    wait_for((job.folder / "refused").exists, "a fork to fail")
    wait_for(lambda: len(members(job)) == 40, "the job to reach its limit")
    pids, folders = members(job), cgroups_of(job.pid).values()
    end.write_text("\n")
    assert job.finished().integer("NumPids") >= 40
    assert not [pid for pid in pids if is_alive(pid)]
    wait_for(lambda: not any(folder.exists() for folder in folders), "its cgroup to go")


def test_the_cpu_time_of_a_daemonized_child_is_counted(jobs):
    script = """
        (setsid perl -e '1 while (times)[0] + (times)[1] < 0.5; close STDOUT; sleep 3000' &) | cat
    """
    ad = jobs.start(script).finished()
    assert ad.real("RemoteUserCpu") + ad.real("RemoteSysCpu") >= 0.5


def test_a_core_is_shared_by_weight(jobs):
    pids = [job.ready().pid for job in [jobs.start(SPIN, request_cpus=n) for n in (1, 3)]]
    before = [ticks(pid) for pid in pids]

    def spent():
        both = [ticks(pid) - earlier for pid, earlier in zip(pids, before, strict=True)]
        return sum(both) >= 150 and both

    light, heavy = wait_for(spent)
    assert 2 * light < heavy < 4.5 * light


def test_a_capped_job_is_throttled(jobs):
    job = jobs.start(SPIN, MostCores=0.1).ready()
    folder = cgroup_of(job.pid, "cpu")
    [quota] = [
        folder / name for name in ("cpu.max", "cpu.cfs_quota_us") if (folder / name).exists()
    ]
    assert quota.read_text().split()[0] == "10000"
    wait_for(lambda: "nr_throttled 0\n" not in (folder / "cpu.stat").read_text(), "a throttling")


def test_a_job_of_another_user_cannot_leave_its_cgroup_or_raise_its_limit(pool, jobs):
    script = """
        pause
        while read -r value file; do
            setpriv --reuid 65534 --regid 65534 --clear-groups sh -c "echo $value >$file"
        done <attempts 2>&1
        cat /proc/$$/cgroup >after
    """
    job = jobs.start(script).ready()
    memory = cgroup_of(job.pid, "memory")
    attempts = [f"0 {top}/daemons/cgroup.procs" for top in trees(pool)]
    attempts += [f"1G {memory_limit(folder)}" for folder in (memory, memory.parent)]
    attempts += [f"300 {cgroup_of(job.pid, 'pids')}/pids.max"]
    (job.folder / "attempts").write_text("".join(f"{each}\n" for each in attempts))
    before = Path(f"/proc/{job.pid}/cgroup").read_text()
    jobs.open_gate()
    job.finished()
    assert job.read("out").count("Permission denied") == len(attempts)
    assert job.read("after") == before


def test_an_admin_sets_any_file_and_hears_of_a_refusal(pool, jobs):
    job = jobs.start("pause", PidsMax=77, Cores=CORE)
    refused = jobs.start("true", PidsMax='"many"')
    assert (cgroup_of(job.ready().pid, "pids") / "pids.max").read_text() == "77\n"
    assert os.sched_getaffinity(job.pid) == {CORE}
    refused.finished()
    faults = pool.machine('EnforcementFaults != ""').string("EnforcementFaults")
    assert faults == "the kernel refuses pids.max = many: Invalid argument"


@configured("REQUIRE_CGROUPS = true")
def test_a_strict_machine_does_not_start_a_job_whose_limit_is_refused(jobs):
    job = jobs.start("true", PidsMax='"many"')
    ad = job.when("VacateReason =!= undefined")
    assert ad.string("VacateReason").endswith("could not put its limits in force")
    assert not (job.folder / "pid").exists()
    jobs.start("true").finished()


@configured(SOFT)
def test_at_the_limit_of_all_jobs_the_one_over_its_request_goes(pool, jobs):
    before = daemons(pool)
    # The kernel's own choice would be the largest.
    neighbours = [
        jobs.start("keep 290", request_memory=384),
        jobs.start("keep 8"),
    ]
    for job in neighbours:
        job.ready()
    reason = memory_hold(jobs.start("keep 400", request_memory=128))
    assert reason.startswith("Job was over its soft memory limit of 128 MB, with a peak of ")
    assert reason.endswith("ran short of memory; raise request_memory at job.sub:1")
    jobs.open_gate()
    for job in neighbours:
        job.finished()
    assert daemons(pool) == before


@configured(SOFT)
def test_only_the_greatest_borrower_gives_way_to_a_job_within_its_request(jobs):
    greater = jobs.start("keep 220", request_memory=128).ready()
    lesser = jobs.start("keep 135", request_memory=128).ready()
    # This stops short of the limit, so the kernel has no part in it.
    newcomer = jobs.start("keep 60", request_memory=128)
    assert "over its soft memory limit of 128 MB" in memory_hold(greater)
    newcomer.ready()
    jobs.open_gate()
    newcomer.finished()
    lesser.finished()


def test_an_innocent_job_that_the_kernel_kills_is_requeued(pool, jobs):
    before = daemons(pool)
    victim = jobs.start("only_once; keep 300", request_memory=384, max_retries=0)
    bystander = jobs.start("keep 8")
    victim.ready()
    bystander.ready()
    newcomer = jobs.start("keep 200", request_memory=256)
    ad = victim.finished(starts=2)
    assert ad.string("VacateReason").endswith("ran short of memory, through no fault of the job's")
    assert (ad.integer("NumHolds"), ad.integer("NumJobCompletions")) == (0, 1)
    newcomer.ready()
    jobs.open_gate()
    newcomer.finished()
    bystander.finished()
    assert daemons(pool) == before


def frozen_job(pool, jobs):
    job = jobs.start(f"only_once; {DAEMONIZE}; pause").ready()
    pool.configure(SUSPENDING)
    wait_for(lambda: is_frozen(job.pid), "the job to freeze")
    return job


def test_a_suspended_job_is_frozen_and_then_goes_on(pool, jobs):
    job = frozen_job(pool, jobs)
    jobs.open_gate()
    pool.configure("")
    assert job.finished().integer("TotalSuspensions") == 1


@pytest.mark.parametrize("killed", ["launcher", "startd", "both"])
def test_a_frozen_job_does_not_outlive_a_crash(pool, jobs, killed):
    job = frozen_job(pool, jobs)
    pids = members(job)
    doomed = {"launcher": [launcher(pool)], "startd": [pool.pid("startd")]}
    doomed["both"] = doomed["launcher"] + doomed["startd"]
    # Stopped first, so that neither clears up after the other.
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in doomed[killed]:
            os.kill(pid, number)
    job.finished(starts=2)
    assert not [pid for pid in pids if is_alive(pid)]
    assert all(cgroups_of(pid) == cgroups_of(pool.master.pid) for pid in daemons(pool))


class TestBase:
    def test_one_that_is_missing_is_made_and_then_removed(self, new_pool):
        pool = new_pool(f"BASE_CGROUP = test{os.getpid()}/batch")
        bases = {leaf.parent.parent for leaf in cgroups_of(pool.pid("master")).values()}
        assert {f"{base.parent.name}/{base.name}" for base in bases} == {f"test{os.getpid()}/batch"}
        pool.down()
        assert not [base for base in bases if base.parent.exists()]

    def test_one_that_is_unusable_is_named_and_jobs_still_run(self, new_pool, tmp_path):
        pool = new_pool("BASE_CGROUP = cgroup.procs/batch")
        [job] = pool.finished(pool.submit(tmp_path, "executable = /bin/true\nqueue"))
        assert job.integer("ExitCode", -1) == 0
        [machine] = pool.collector.query("Machine", "PartitionableSlot")
        assert machine.string("Enforcement") == "polling"
        assert "/cgroup.procs/batch: File exists" in machine.string("EnforcementFaults")
        found = enforcement_of(machine)
        assert found.lacks["memory"].endswith("File exists") and not found.unenforced


def test_down_removes_the_tree(pool, tmp_path):
    """This must come last."""
    pool.configure("")
    tops = trees(pool)
    with gated_jobs(pool, tmp_path) as jobs:
        jobs.start(f"{DAEMONIZE}; pause").ready()
        pids = with_descendants([pool.master.pid])
        pool.down()
    assert not [pid for pid in pids if is_alive(pid)]
    assert not [top for top in tops if top.exists()]
