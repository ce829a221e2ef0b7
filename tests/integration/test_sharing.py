"""Several submitters on a real pool of 4 cores."""

import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from kuntur._client import connection
from kuntur._client.schedd import ScheddClient
from kuntur._pool.door import knock
from kuntur.v1.schedd_pb2 import Selection
from tests.integration.pools import running_pool, wait_for, write_script

pytestmark = pytest.mark.real

CONFIG = """
    RESERVATION_DELAY = 0.5
    LICENCE_LIMIT = 2
    PREEMPTION_REQUIREMENTS = TARGET.Urgent =?= true
    MaxJobRetirementTime = 2
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with running_pool(tmp_path_factory.mktemp("sharing"), CONFIG) as pool:
        yield pool


@pytest.fixture
def pool(shared):
    yield shared
    shared.run("rm", "-all", check=False)
    wait_for(lambda: not list(shared.schedd.query(Selection())), "an empty queue")


def sleepers(pool, folder, user, seconds, count, more=""):
    return pool.submit(
        folder,
        f"executable = /bin/sleep\narguments = {seconds}\ntransfer_executable = false\n"
        f"log = {user}.log\naccounting_group_user = {user}\n{more}\nqueue {count}",
    )


def running(pool, user):
    constraint = f'JobStatus == 2 && AcctGroupUser == "{user}"'
    return len(list(pool.schedd.query(Selection(constraint=constraint), ["ProcId"])))


def evictions(folder, user):
    return (folder / f"{user}.log").read_text().count("Job was evicted")


def test_a_newcomer_gets_half_of_the_claims_as_jobs_end(pool, tmp_path):
    sleepers(pool, tmp_path, "first", 0.2, 2000)
    wait_for(lambda: running(pool, "first") == 4)
    sleepers(pool, tmp_path, "second", 600, 4)
    wait_for(lambda: running(pool, "second") == 2)
    log = tmp_path / "first.log"
    ended = log.read_text().count("Job terminated")
    wait_for(lambda: log.read_text().count("Job terminated") > ended + 6)
    assert (running(pool, "second"), evictions(tmp_path, "first")) == (2, 0)


def test_a_whole_machine_job_gets_in_between_small_ones(pool, tmp_path):
    small = sleepers(pool, tmp_path, "small", "$RANDOM_CHOICE(0.1, 0.2, 0.3)", 2000)
    wait_for(lambda: running(pool, "small") == 4)
    pool.finished(sleepers(pool, tmp_path, "large", 0, 1, "request_cpus = 4"))
    wait_for(lambda: running(pool, "small") == 4)
    assert pool.queued(small)
    assert evictions(tmp_path, "small") == 0


def test_priority_evicts_two_retired_jobs_for_one_of_two_cores(pool, tmp_path):
    old = sleepers(pool, tmp_path, "old", 600, 4)
    wait_for(lambda: running(pool, "old") == 4)
    urgent = sleepers(pool, tmp_path, "urgent", 600, 3, "request_cpus = 2\n+Urgent = true")
    started = pool.job_when(urgent, "JobStatus == 2").integer("JobStartDate")
    evicted = [job for job in pool.queued(old) if job.integer("JobStatus") == 1]
    assert len(evicted) == evictions(tmp_path, "old") == 2
    for job in evicted:
        assert started >= job.integer("LastVacateTime") >= job.integer("JobStartDate") + 2
        assert "is under their share" in job.string("VacateReason")


def test_a_limit_holds_through_claim_reuse_and_the_death_of_each_daemon(pool, tmp_path):
    seats = tmp_path / "seats"
    seats.mkdir()
    job = write_script(
        tmp_path / "job",
        f"""
        mkdir {seats}/a && seat=a || {{ mkdir {seats}/b && seat=b; }} || exit 9
        sleep 0.2; rmdir {seats}/$seat; echo >> {tmp_path}/done
        """,
    )
    description = f"executable = {job}\nconcurrency_limits = licence\nqueue 30"
    clusters = [
        pool.submit(tmp_path, f"accounting_group_user = {user}\n{description}") for user in "xy"
    ]
    done = tmp_path / "done"
    done.touch()
    for number, daemon in enumerate(("negotiator", "schedd", "collector", "negotiator"), 1):
        wait_for(lambda number=number: done.stat().st_size >= 10 * number)
        os.kill(wait_for(lambda daemon=daemon: pool.pid(daemon)), signal.SIGKILL)
    codes = [job.integer("ExitCode") for each in clusters for job in pool.finished(each)]
    assert codes == [0] * 60


def test_usage_and_factors_outlive_the_negotiator(pool, tmp_path):
    def account():
        ads = pool.collector.query("Accounting", 'regexp("^kept@", Name)')
        return next(((ad.real("PriorityFactor"), ad.real("AccumulatedUsage")) for ad in ads), None)

    pool.finished(sleepers(pool, tmp_path, "kept", 0.5, 2))
    pool.run("userprio", "-setfactor", "kept", "7")
    factor, usage = account()
    os.kill(pid := pool.pid("negotiator"), signal.SIGKILL)
    wait_for(lambda: pool.pid("negotiator") not in (None, pid))
    pool.run("userprio", "-setfactor", "someone-else", "1")
    assert (factor, usage >= 1) == (7, True)
    assert account() == (7, pytest.approx(usage, abs=0.5))


def test_shares_and_limits_count_what_another_schedd_holds(new_pool, tmp_path, monkeypatch):
    pool = new_pool(CONFIG)
    command = [sys.executable, "-P", "-m", "kuntur.daemons.schedd", "--local-name", "far"]
    knobs = {"_CONDOR_SCHEDD_NAME": "far", "_CONDOR_SPOOL": str(tmp_path / "spool")}
    job = {"Cmd": '"/bin/sleep"', "Arguments": '"600"', "Iwd": '"/"', "Requirements": "true"}
    job |= {"TransferExecutable": "false", "RequestCpus": "1", "RequestMemory": "1"}
    job |= {"RequestDisk": "1", "AccountingGroup": '"both"', "ConcurrencyLimits": '"licence"'}
    with subprocess.Popen(command, env=pool.environment | knobs) as schedd:
        try:
            wait_for(lambda: list(pool.collector.query("Scheduler", 'Name == "far"')))
            with monkeypatch.context() as patch:
                patch.setattr(
                    connection, "knock", lambda at, _, *more: knock(at, "schedd.far", *more)
                )
                submit = (far := ScheddClient(pool.directory)).begin_submit()
                submit.commit(
                    [SimpleNamespace(id=submit.new_cluster(), procs=[{}] * 2, common=job)]
                )
            wait_for(lambda: len(list(far.query(Selection(constraint="NumJobStarts > 0")))) == 2)
            licensed = sleepers(pool, tmp_path, "third", 600, 1, "concurrency_limits = licence")
            pool.job_when(licensed, 'IdleCause == "limit"')
            sleepers(pool, tmp_path, "both", 0.1, 2000)
            wait_for(lambda: running(pool, "both") == 2)
            sleepers(pool, tmp_path, "other", 600, 4)
            wait_for(lambda: running(pool, "other") == 2)
        finally:
            schedd.terminate()
