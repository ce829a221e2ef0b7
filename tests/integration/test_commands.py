"""The commands that start pools, and that submit and change jobs."""

import os
import signal
import subprocess

import pytest

from kuntur._pool.directory import PoolDirectory
from kuntur._pool.locks import running_pid
from tests.cli.running import kuntur
from tests.integration.pools import KUNTUR, clean_environment

IDLE = "executable = /bin/true\nrequirements = false\n"
SLEEPER = "executable = /bin/sleep\narguments = 600\n"


@pytest.fixture(autouse=True)
def _selected(pool, tmp_path, monkeypatch):
    monkeypatch.setenv("CONDOR_CONFIG", str(pool.directory.config_file))
    monkeypatch.chdir(tmp_path)
    yield
    kuntur("rm -all")


def submit(text):
    status, out, err = kuntur("submit -terse", text.encode())
    assert status == 0, err
    return int(out.partition(".")[0])


def values(pool, cluster, name):
    return [job.evaluate(name) for job in pool.queued(cluster)]


def test_what_submit_prints():
    first = submit(f"{IDLE}queue")
    text = f"{IDLE}queue 2\nexecutable = /bin/false\nqueue".encode()
    assert kuntur("submit", text).out == (
        "Submitting job(s)...\n"
        f"2 job(s) submitted to cluster {first + 1}.\n"
        f"1 job(s) submitted to cluster {first + 2}.\n"
    )
    assert f"\n** Proc {first + 3}.1:\n" in kuntur("submit -", text).out


def test_the_shims_work_and_no_warning_comes_before_the_terse_line(pool):
    script = f'eval "$("$@" env --dir {pool.path})"; condor_submit --terse; condor_rm -all'
    done = subprocess.run(
        ["sh", "-c", script, "sh", *KUNTUR],
        input=f"{IDLE}reqest_cpus = 1\nqueue 2",
        env=clean_environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    ids, warning, *_, removal = done.stdout.splitlines()
    cluster = ids.partition(".")[0]
    assert ids == f"{cluster}.0 - {cluster}.1"
    assert warning.startswith("WARNING: standard input:3: reqest_cpus")
    assert removal == "All jobs have been marked for removal"


def test_htcondors_messages_and_exit_codes(pool):
    c = submit(f"{IDLE}queue 3")
    [user] = set(values(pool, c, "Owner"))
    for line, status, said in [
        (f"hold {c}.0", 0, f"Job {c}.0 held"),
        (f"hold {c}.0", 1, f"Job {c}.0 already held"),
        (f"hold {c}", 0, f"All jobs in cluster {c} have been held"),
        (f"hold {c}", 1, f"Couldn't find/hold all jobs in cluster {c}"),
        (f"release {c}.9", 1, f"Job {c}.9 not found"),
        (f"release {c}.0", 0, f"Job {c}.0 released"),
        (f"release {c}.0", 1, f"Job {c}.0 not held to be released"),
        (f"release {user}", 0, f'All jobs of user "{user}" have been released'),
        ("rm nobody-else", 1, 'Couldn\'t find/remove all jobs of user "nobody-else"'),
        (f"vacate_job -fast {c}.0", 1, f"Job {c}.0 not running to be fast-vacated"),
        (f"rm -forcex {c}.0", 1, f"Job {c}.0 not in `X' state to be forcibly removed"),
        ("rm -const false", 1, "Couldn't find/remove all jobs matching constraint (false)"),
        ("hold -const ProcId==1", 0, "All jobs matching constraint (ProcId==1) have been held"),
        ("rm", 1, "condor_rm: no jobs are named; see `condor_rm --help`"),
    ]:
        streams = ("", f"{said}\n") if status else (f"{said}\n", "")
        assert kuntur(f"condor_{line}") == (status, *streams)
    assert values(pool, c, "JobStatus") == [1, 5, 1]


def test_one_missing_job_fails_the_command_but_the_others_are_acted_on(pool):
    c = submit(f"{IDLE}queue 2")
    assert kuntur(f"rm 99999.0 {c}.1").status == 1
    assert values(pool, c, "ProcId") == [0]


def test_a_reason_and_a_subcode_are_recorded_whatever_their_bytes(pool):
    c = submit(f"{IDLE}queue")
    assert kuntur(f"hold {c} -subcode 42 -reason 'caf\udce9\n\x1b[2J'").status == 0
    [job] = pool.queued(c)
    assert job.string("HoldReason").startswith(r"caf\xe9\n\x1b[2J")
    assert job.integer("HoldReasonSubCode") == 42


def test_parsl_can_cancel_jobs_in_any_state(pool):
    stays = "leave_in_queue = TRUE\nqueue"
    texts = (IDLE, SLEEPER, "executable = /bin/true\n")
    idle, running, done = (submit(text + stays) for text in texts)
    pool.job_when(running, "NumJobStarts == 1")
    pool.job_when(done, "JobStatus == 4")
    ids = f"{idle}.0 {running}.0 {done}.0"
    assert [kuntur(f"condor_rm {words}").status for words in (ids, f"-forcex {ids}")] == [0, 0]
    assert [pool.queued(cluster) for cluster in (idle, running, done)] == [[], [], []]


def test_a_vacated_job_runs_again(pool):
    c = submit(f"{SLEEPER}queue")
    pool.job_when(c, "NumJobStarts == 1")
    assert kuntur(f"vacate_job {c}.0") == (0, f"Job {c}.0 vacated\n", "")
    pool.job_when(c, "NumJobStarts == 2")


@pytest.mark.parametrize(
    ("words", "name", "value"),
    [
        ("request_memory 2GB", "RequestMemory", 2048),
        ("RequestDisk='1 GB'", "RequestDisk", 1024**2),
        ("request_cpus 1", "RequestCpus", 1),
        ("priority -3", "JobPrio", -3),
        ("batch_name 'my runs'", "JobBatchName", "my runs"),
        ("periodic_hold_subcode 2*3", "PeriodicHoldSubCode", 6),
        ("allowed_job_duration 60", "AllowedJobDuration", 60),
        ("Project '\"a=b\"'", "Project", "a=b"),
        ("+output 1", "output", 1),
    ],
)
def test_qedit(pool, words, name, value):
    c = submit(f"{IDLE}queue 2")
    assert kuntur(f"qedit {c} {words}") == (0, f'Set attribute "{name}" for 2 matching jobs.\n', "")
    assert values(pool, c, name) == [value, value]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("A 1 request_memory 2XB", "'2XB' is not an amount"),
        ("A 1 output out.txt", "output is a submit key"),
        ("A 1 B '1 +'", "in the value of B"),
        ("A 1 B", "'B' has no value"),
        ("A 1 Owner '\"bo\"'", "Owner"),
        ("A 1 -constraint false", "no job in the queue matches"),
        ("A 1 -owner 'no\udcffbody'", "no job in the queue matches"),
    ],
)
def test_a_refused_edit_sets_nothing(pool, words, said):
    c = submit(f"{IDLE}queue")
    status, out, err = kuntur(f"qedit {c} {words}")
    assert (status, out) == (1, "")
    assert said in err
    assert "A" not in pool.queued(c)[0]


def test_a_job_that_asked_for_too_much_runs_once_it_is_edited_and_can_be_waited_for(pool):
    c = submit("executable = /bin/true\nrequest_memory = 1TB\nqueue")
    assert pool.run("wait", "-wait", 0, c, check=False).stdout == "Time expired.\n"
    assert kuntur(f"qedit {c}.0 request_memory 1GB").status == 0
    assert pool.run("wait", "-status", c).stdout.endswith(f"{c}.0.0 completed\nAll jobs done.\n")
    assert "the pool has no job" in pool.run("wait", f"{c}.1", check=False).stderr


def test_prio(pool):
    c = submit(f"{IDLE}queue 3")
    for words in (f"-p 5 {c}.1", f"+3 {c}", f"{c}.2 -10"):
        assert kuntur(f"prio {words}") == (0, "", "")
    assert values(pool, c, "JobPrio") == [3, 8, -7]
    assert kuntur(f"prio {c}").status == kuntur("prio +1 99999").status == 1


def test_health(pool):
    status, out, _ = kuntur("health")
    assert status == 0
    assert [line.split() for line in out.splitlines()] == [
        [name, "ok", "pid", str(pool.pid(name))]
        for name in ("master", "collector", "negotiator", "schedd", "startd")
    ]


@pytest.mark.parametrize("stop", ["signal", "down"])
def test_a_pool_in_the_foreground(tmp_path, stop, monkeypatch):
    own = PoolDirectory(tmp_path / "my pool")
    (tmp_path / "small.conf").write_text("DAEMON_LIST = MASTER COLLECTOR\nMEMROY = 1\n")
    command = [*KUNTUR, "up", "--dir", own.path, "--config", "small.conf"]
    with subprocess.Popen(command, stdout=-1, stderr=-1, text=True, env=clean_environment()) as up:
        try:
            assert up.stdout.readline().startswith(f"A pool is running in {own.path}")
            assert "small.conf:2: MEMROY is not a knob" in up.stderr.readline()
            if stop == "signal":
                os.kill(running_pid(own, "collector"), signal.SIGSTOP)
                monkeypatch.setattr("kuntur._cli.pool.health._ANSWER_SECONDS", 0.5)
                status, out, _ = kuntur(f"health --dir '{own.path}'")
                assert (status, out.splitlines()[1].split()[:2]) == (1, ["collector", "DOWN"])
                up.send_signal(signal.SIGINT)
            else:
                assert kuntur(f"down --dir '{own.path}'").out.endswith("has stopped.\n")
            assert up.wait() == 0
        finally:
            up.kill()
        assert up.stdout.read().endswith("The pool has stopped.\n")
    assert running_pid(own, "master") is running_pid(own, "collector") is None
