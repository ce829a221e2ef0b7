import pytest

from kuntur._daemon.life import FOR_GOOD
from kuntur._pool.door import NoAnswer, knock
from tests.cli.running import kuntur
from tests.integration.pools import wait_for, write_script
from tests.integration.startds import joined, lost, slots

pytestmark = pytest.mark.real

CENTRAL = "DAEMON_LIST = MASTER COLLECTOR"


def health(pool):
    return dict(line.split()[:2] for line in pool.run("health").stdout.splitlines())


def answers(pool, daemon):
    try:
        return knock(pool.directory, daemon, 20)
    except NoAnswer:
        return None


def start_a_job(pool, folder):
    """It runs until the file `done` appears."""
    write_script(folder / "job.sh", f"until [ -e '{folder}/done' ]; do sleep 0.05; done")
    cluster = pool.submit(folder, "executable = job.sh\nqueue")
    pool.job_when(cluster, "JobStatus == 2 && NumJobStarts == 1")
    return cluster


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("off -fast -peaceful", "conflict"),
        ("off -daemon kbdd", "there is no daemon"),
        ("off -all node7", "-all is given with names"),
        ("on -daemon master", "kuntur up"),
        ("restart", "no pool is running"),
        ("drain -cancel -wait", "conflict"),
        ("drain -resume-on-completion -exit-on-completion", "conflict"),
        ("retire ''", "a name is empty"),
        ("vacate node7", "no pool is running"),
    ],
)
def test_a_bad_command_line_is_refused(line, complaint):
    status, _, error = kuntur(line)
    assert (status, complaint in error) == (1, True), error


def test_a_daemon_that_is_off_stays_off_until_on(new_pool):
    pool = new_pool(f"{CENTRAL} SCHEDD")
    sent = pool.run("condor_off", "-schedd").stdout
    assert sent == 'Sent "Kill-Daemon" command for "schedd" to local master\n'
    wait_for(lambda: not pool.pid("schedd"))
    assert "the schedd is off" in pool.run("q", check=False).stderr
    assert "the schedd is off" in pool.run("restart", "-schedd", check=False).stderr
    assert "has no startd" in pool.run("off", "-startd", check=False).stderr
    assert pool.run("status", "-master", "-af", "SCHEDD_StartTime").stdout == "0\n"
    pool.run("reconfig")

    master, collector = pool.pid("master"), pool.pid("collector")
    pool.run("restart")
    wait_for(lambda: (answers(pool, "collector") or {}).get("pid") not in (None, collector))
    assert health(pool) == {"master": "ok", "collector": "ok", "schedd": "off"}
    assert pool.pid("master") == master

    pool.run("on")
    assert set(health(pool).values()) == {"ok"}
    pool.run("off", "-master")
    wait_for(lambda: not pool.pid("master"))


@pytest.mark.parametrize(
    "knob",
    [
        'DAEMON_SHUTDOWN = MyType == "Collector" && MyCurrentTime >= DaemonStartTime',
        "MASTER.DAEMON_SHUTDOWN_FAST = COLLECTOR_StartTime > 0",
    ],
)
def test_the_master_exits_when_no_daemon_is_left(new_pool, knob):
    pool = new_pool(CENTRAL)
    (pool.path / "config.d" / "end.conf").write_text(knob)
    pool.run("reconfig", check=False)  # The pool may be gone before it has answered.
    wait_for(lambda: not pool.pid("master"))
    assert (pool.path / "log" / "MasterLog").read_text().count("daemon started") == 1


def test_a_startd_with_no_master_is_reached_by_name(new_pool):
    pool = new_pool(CENTRAL)
    with joined(pool, "a.example.org") as first, joined(pool, "b") as second:
        assert "is a slot" in pool.run("off", "slot1@b", check=False).stderr
        assert pool.run("off", "-fast", "A").stdout.endswith("to startd a.example.org\n")
        first.wait(60)
        assert (lost(pool), bool(slots(pool, "b"))) == ({"a.example.org": "farewell"}, True)
        for _ in range(2):
            assert pool.run("retire", "b").stdout == "The startd b has left the pool.\n"
            second.wait(60)
    assert pool.run("retire", "nobody", check=False).returncode == 1


def test_a_peaceful_off_keeps_the_schedd_until_the_job_has_ended(new_pool, tmp_path):
    pool = new_pool()
    cluster = start_a_job(pool, tmp_path)
    pool.run("off", "-peaceful")
    wait_for(lambda: lost(pool) and not pool.pid("negotiator"))
    assert pool.run("status", "--lost", "-af", "LostCause").stdout == "farewell\n"
    assert pool.queued(cluster)[0].integer("JobStatus") == 2
    (tmp_path / "done").touch()
    wait_for(lambda: not pool.pid("schedd"))
    pool.run("on")
    assert pool.finished(cluster)[0].integer("NumJobStarts") == 1


def test_vacate_drain_and_retire(new_pool, tmp_path):
    pool = new_pool()
    cluster = start_a_job(pool, tmp_path)
    busy = pool.run("retire", check=False)
    assert (busy.returncode, f"job {cluster}.0" in busy.stdout) == (2, True)

    assert pool.run("condor_vacate").stdout == 'Sent "Vacate-All-Claims" command to local startd\n'
    pool.job_when(cluster, "JobStatus == 2 && NumJobStarts == 2")

    assert "would run to its end" in pool.run("drain", "-peaceful", "-dry-run").stdout
    assert "will be evicted now" in pool.run("drain", "-wait", "-reason", "new disk").stdout
    shown = pool.run("status", "-af", "State", "Activity", "DrainReason").stdout
    assert shown == "Drained Idle new disk\n"
    (tmp_path / "done").touch()
    pool.run("drain", "-cancel")
    assert pool.finished(cluster)[0].integer("NumJobStarts") == 3

    wait_for(lambda: pool.run("retire", check=False).returncode == 0)
    wait_for(lambda: not answers(pool, "master")["daemons"]["startd"]["pid"])
    assert health(pool)["startd"] == "off"


def test_a_drain_outlasts_a_restart_and_can_end_the_startd(new_pool, tmp_path):
    pool = new_pool("STARTD_NAME = own")
    start_a_job(pool, tmp_path)
    pool.run("drain", "-fast", "-wait", "own")
    startd, schedd = pool.pid("startd"), pool.pid("schedd")
    pool.run("restart", "own")
    wait_for(lambda: pool.pid("startd") not in (None, startd) and slots(pool, "own"))
    assert [slot.string("State") for slot in slots(pool, "own")] == ["Drained"]
    assert pool.pid("schedd") == schedd

    pool.run("drain", "-cancel", "-all")
    wait_for(lambda: any(slot.string("Activity") == "Busy" for slot in slots(pool, "own")))
    assert pool.run("drain", "-exit-on-completion", "-wait").stdout.endswith("is drained.\n")
    assert pool.run("status", "--lost", "-af", "RunningJobs").stdout == "0\n"


def test_a_startd_shuts_down_by_its_slots_ad(new_pool):
    pool = new_pool(CENTRAL)
    with joined(pool, "node", DAEMON_SHUTDOWN='State == "Drained"') as startd:
        pool.run("drain", "node")
        assert startd.wait(60) == FOR_GOOD
    assert "DAEMON_SHUTDOWN became true" in pool.run("status", "--lost").stdout


def test_a_startd_with_no_master_restarts_itself(new_pool):
    pool = new_pool(CENTRAL)
    with joined(pool, "node") as startd:
        pool.run("restart", "node")
        log = pool.path / "log/StartLog.node"
        wait_for(lambda: log.read_text().count(" starting ") == 2 and slots(pool, "node"))
        assert startd.poll() is None
