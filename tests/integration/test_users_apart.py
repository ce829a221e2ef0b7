"""Two real Unix users on root's shared pool, and a node where they have no accounts."""

import os
import signal

import psutil
import pytest

from kuntur._processes import is_alive
from tests.integration.pools import wait_for
from tests.integration.shared import shared_pool
from tests.integration.two_users import open_folder, unix_user
from tests.urls.server import serving

pytestmark = pytest.mark.real

SECRET = "hunter2"
HELD = "JobStatus == 5"
HERE = 'requirements = Machine == "manager"'
AWAY = 'requirements = Machine == "away"'
COPIED = "should_transfer_files = YES"
IN_PLACE = "should_transfer_files = IF_NEEDED"
# Its slots read the jobs' environment, so that would matter to matching.
NOSY = "UID_DOMAIN = elsewhere\nFILESYSTEM_DOMAIN = manager\nSTART = Environment =!= 1\n"


@pytest.fixture(scope="module")
def folder():
    with open_folder() as folder:
        yield folder


@pytest.fixture(scope="module")
def ada(folder):
    with unix_user(folder) as user:
        yield user


@pytest.fixture(scope="module")
def eve(folder):
    with unix_user(folder) as user:
        yield user


@pytest.fixture(scope="module")
def pool(folder, ada, eve):
    config = "NUM_CPUS = 8\nPERIODIC_EXPR_INTERVAL = 0.5\nBLACK_HOLE_SECONDS = 0"
    with shared_pool(folder, config) as manager:
        manager.joined("away", "--execute", config=NOSY)
        yield manager


@pytest.fixture(scope="module")
def victim(pool, ada):
    """A job of ada's that has a secret, has left a checkpoint, and runs until it is removed."""
    script = "[ -e state ] && { echo $$ > pid; exec sleep 600; }; echo $KEY > state; exit 85"
    lines = f"environment = KEY={SECRET}", "+Alias = Environment", "checkpoint_exit_code = 85"
    cluster = start(pool, ada, "victim", script, HERE, COPIED, *lines)
    [pid] = wait_for(lambda: [f for f in pool.path.glob("execute/*/pid") if f.read_text()])
    yield cluster, pid.parent, int(pid.read_text())
    ada.run(pool, "rm", cluster)
    wait_for(lambda: not (pid.parent.exists() or [*pool.path.glob("spool/kept/*")]))


def start(pool, user, name, script, *lines):
    user.write(f"{name}.sh", f"#!/bin/sh\n{script}\n", 0o755)
    usual = f"executable = {name}.sh", f"output = {name}.out", f"log = {name}.log"
    return user.submit(pool, "\n".join([*usual, *lines, "" if "queue" in lines[-1] else "queue"]))


def processes_of(uid):
    return [each for each in psutil.process_iter(["uids"]) if each.info["uids"].real == uid]


@pytest.mark.parametrize("how", [COPIED, IN_PLACE, "universe = local"])
def test_a_job_runs_as_its_owner_and_its_files_are_theirs(pool, ada, how):
    script = "id -u; id -G; echo $USER $LOGNAME $HOME $PATH; grep NoNewPrivs /proc/$$/status; >made"
    pool.finished(start(pool, ada, "who", script, *[HERE] * ("local" not in how), how))
    account = [ada.name, ada.name, str(ada.home), "/usr/local/bin:/usr/bin:/bin"]
    said = (ada.home / "who.out").read_text().split()
    assert said == [str(ada.uid), str(ada.gid), *account, "NoNewPrivs:", "1"]
    wait_for(lambda: "Job terminated" in (ada.home / "who.log").read_text())
    for name in ("who.out", "who.log", "made"):
        assert (ada.home / name).stat().st_uid == ada.uid
        (ada.home / name).unlink()


def test_elsewhere_each_job_has_a_uid_of_its_own_and_leaves_nothing(pool, folder, ada):
    gate = folder / "gate"
    script = f"""id -u; id -G; mkdir -p a/b; chmod 0 a/b a; setsid sleep 600 >/dev/null 2>&1 &
        until [ -e {gate} ]; do sleep 0.05; done"""
    cluster = start(pool, ada, "slot", script, AWAY, "output = slot.$(Process)", "queue 2")
    execute = folder / "away/pool/execute"
    wait_for(lambda: len([*execute.glob("*/a")]) == 2)
    gate.touch()
    pool.finished(cluster)
    said = [[*map(int, (ada.home / f"slot.{n}").read_text().split())] for n in range(2)]
    assert said[0] != said[1]
    for uid, *groups in said:
        assert 1_900_000_000 <= uid < 1_900_004_096 and groups == [uid]
        wait_for(lambda uid=uid: not processes_of(uid))
    assert not [*execute.iterdir()]


def test_root_cannot_submit(pool, folder):
    (folder / "root.sub").write_text("executable = /bin/true\nqueue\n")
    refused = pool.run("submit", "root.sub", cwd=folder, check=False)
    assert refused.returncode and "no job of root" in refused.stderr and "runuser" in refused.stderr


def test_the_jobs_of_a_vanished_account_are_held(pool, folder):
    with unix_user(folder) as gone:
        cluster = gone.submit(pool, "executable = /bin/true\nrequirements = Cpus > 999\nqueue")
    assert "has no account" in pool.job_when(cluster, HELD).string("HoldReason")


def test_nobody_changes_anothers_job(pool, eve, victim):
    cluster, _, pid = victim
    for words in (("rm", cluster), ("hold", cluster), ("condor_qedit", cluster, "JobPrio", "7")):
        before = len(pool.audited())
        assert eve.run(pool, *words, check=False).returncode
        assert [(e["event"], e["by"]) for e in pool.audited()[before:]] == [("refusal", eve.name)]
    [job] = pool.queued(cluster)
    assert (job.integer("JobStatus"), job.integer("JobPrio"), is_alive(pid)) == (2, 0, True)


def test_nobody_reads_anothers_sandbox_process_or_checkpoint(pool, ada, eve, victim):
    _, sandbox, pid = victim
    [kept] = pool.path.glob("spool/kept/*/1/state")
    for path in (sandbox / "state", sandbox / ".job.ad", kept, f"/proc/{pid}/environ"):
        assert SECRET in ada.execute("cat", path).stdout
        assert "Permission denied" in eve.execute("cat", path).stderr
    for path in ("execute", "spool", "spool/kept", "spool/local", "log", "keys"):
        assert "Permission denied" in eve.execute("ls", pool.path / path).stderr
    for path in pool.path.glob("spool/*.sqlite*"):
        assert "Permission denied" in eve.execute("cat", path).stderr


PEEK = """
import os, sys
from kuntur._client.schedd import ScheddClient
from kuntur._pool.directory import find_pool
from kuntur.v1.schedd_pb2 import JobRef, Selection, WatchRequest
schedd = ScheddClient(find_pool(None, os.environ))
whole = Selection(ids=[JobRef(cluster=int(cluster)) for cluster in sys.argv[1:]])
guess = Selection(ids=whole.ids, constraint='regexp("hunter", Alias)')
for read in (schedd.query, schedd.history):
    print("hunter" in repr([*read(whole)]), "hunter" in repr([*read(whole, ["Alias"])]))
    print(any(True for _ in read(guess)))
watch = WatchRequest(clusters=map(int, sys.argv[1:]), projection=["Alias"])
print("hunter" in repr(next(iter(schedd.watch(watch)))))
print(bool(schedd.edit(guess, {"Note": "1"})))
"""


def test_nobody_learns_anothers_environment_from_the_schedd(pool, ada, eve, victim):
    lines = f"environment = KEY={SECRET}", "+Alias = Environment", "universe = local"
    pool.finished(done := start(pool, ada, "done", "true", *lines))
    for user, learns in ((ada, "True"), (eve, "False")):
        assert user.python(pool, "-c", PEEK, victim[0], done).stdout.split() == [learns] * 8
    listing = eve.run(pool, "condor_q", "-l", victim[0]).stdout
    assert "victim.sh" in listing and SECRET not in listing
    assert SECRET in pool.run("condor_q", "-l", victim[0]).stdout


def test_no_environment_reaches_the_collector(pool, ada):
    lines = f"environment = KEY={SECRET}", "requirements = Cpus > 999 && MY.Environment =!= 1"
    cluster = start(pool, ada, "idle", "true", *lines)
    demand = wait_for(lambda: [*pool.collector.query("Demand", f"DemandCluster == {cluster}")])
    assert SECRET not in repr(demand)
    ada.run(pool, "rm", cluster)


def test_urls_are_moved_as_their_owner_and_cached_for_nobody_else(pool, ada, eve):
    private = f"transfer_input_files = file://{ada.write('private', SECRET, 0o600)}"
    pool.finished(start(pool, ada, "own", "cat private", HERE, private))
    assert (ada.home / "own.out").read_text() == SECRET
    cluster = start(pool, eve, "other", "cat private", HERE, private)
    assert pool.job_when(cluster, HELD).string("HoldReason").endswith("Permission denied")
    eve.run(pool, "rm", cluster)
    with serving() as server:
        server.files["/x"] = b"x"
        shared = f"transfer_input_files = {server.url}/x"
        for user, downloads in ((ada, 1), (ada, 1), (eve, 2)):
            pool.finished(start(pool, user, "get", "cat x", HERE, shared))
            assert server.sent["/x"] == downloads
    for kept in wait_for(lambda: [*pool.path.glob("execute/*cache/*")]):
        assert "Permission denied" in eve.execute("cat", kept).stderr


ATTACKS = {
    "input": "transfer_input_files = {path}",
    "stdin": "input = {path}",
    "output": "output = {path}",
    "streamed": "output = {path}\nstream_output = true",
    "remap": 'transfer_output_remaps = "made = {path}"',
    "log": "log = {path}",
    "in_place": "output = {path}\n" + IN_PLACE,
}


@pytest.mark.parametrize("whose", ["root", "ada"])
def test_no_path_or_link_leads_a_daemon_where_the_owner_cannot_go(pool, folder, ada, eve, whose):
    (closed := folder / f"closed-{whose}").mkdir()
    (target := closed / "secret").write_text(SECRET)
    target.chmod(0o600)
    if whose == "ada":
        os.chown(target, ada.uid, ada.gid)
    # The paths are harmless when submit checks them, and change before the jobs run.
    jobs = []
    for name, lines in ATTACKS.items():
        eve.execute("mkdir", f"{whose}-{name}")
        path = eve.write(f"{whose}-{name}/secret", "")
        jobs += [HERE, COPIED, "output = loot", "input =", "log =", "stream_output = false"]
        jobs += ["transfer_input_files =", "transfer_output_remaps =", lines.format(path=path)]
        jobs += [f'+Attack = "{name}"', "queue"]
    cluster = start(pool, eve, "thief", "cat - secret; echo x > made", "hold = true", *jobs)
    for name in ATTACKS:
        eve.execute("sh", "-c", f"rm -r {whose}-{name} && ln -s {closed} {whose}-{name}")
    eve.run(pool, "release", cluster)
    wait_for(lambda: all(job.integer("JobStatus") == 5 for job in pool.queued(cluster)))
    reasons = {job.string("Attack"): job.string("HoldReason") for job in pool.queued(cluster)}
    assert reasons.keys() == ATTACKS.keys() - {"log"}
    assert all("Permission denied" in reason for reason in reasons.values()), reasons
    assert ([*closed.iterdir()], target.read_text()) == ([target], SECRET)
    assert SECRET not in (eve.home / "loot").read_text()
    eve.run(pool, "rm", cluster)


def test_links_in_a_sandbox_and_hard_links_get_nowhere(pool, folder, eve):
    (target := folder / "roots").write_text(SECRET)
    target.chmod(0o600)
    linked = start(pool, eve, "link", f"ln -s {target} x", HERE, COPIED, "transfer_output_files=x")
    eve.write("hard", "")
    hard = start(pool, eve, "hard", "true", HERE, COPIED, "transfer_input_files=hard", "hold=true")
    (eve.home / "hard").unlink()
    os.link(target, eve.home / "hard")
    eve.run(pool, "release", hard)
    assert "leads out" in pool.job_when(linked, HELD).string("HoldReason")
    assert "Permission denied" in pool.job_when(hard, HELD).string("HoldReason")
    assert not (eve.home / "x").exists()


def test_a_stopped_helper_holds_up_only_its_own_user(pool, ada, eve):
    pool.finished(start(pool, eve, "first", "true", HERE, COPIED))
    cluster = start(pool, eve, "stuck", "true", HERE, COPIED, "hold = true", "queue 10")
    schedd = pool.pid("schedd")
    [helper] = [each for each in processes_of(eve.uid) if each.ppid() == schedd]
    assert "Permission denied" in eve.execute("cat", f"/proc/{helper.pid}/environ").stderr
    assert eve.execute("sh", "-c", f"kill -STOP {helper.pid}").returncode == 0
    try:
        pool.run("release", *(f"{cluster}.{proc}" for proc in range(6)))
        pool.finished(start(pool, ada, "free", "echo ran", HERE, COPIED))
        assert (ada.home / "free.out").read_text() == "ran\n"
        assert helper.status() == psutil.STATUS_STOPPED
        assert "released" not in (eve.home / "stuck.log").read_text()
    finally:
        helper.send_signal(signal.SIGKILL)
    wait_for(lambda: (eve.home / "stuck.log").read_text().count("Job was released") == 6)
    eve.run(pool, "rm", cluster)


def test_only_root_stops_daemons_or_drains(pool, eve):
    pids = [pool.pid(daemon) for daemon in ("master", "schedd", "startd")]
    for words in (["down"], ["condor_off", "-startd"], ["condor_drain", "manager"]):
        assert eve.run(pool, *words, check=False).returncode, words
    assert all(map(is_alive, pids))
    assert not any(slot.boolean("Draining") for slot in pool.lists("manager"))


def test_ordinary_commands_work_for_an_ordinary_user(pool, ada):
    cluster = start(pool, ada, "usual", "true", HERE)
    ada.run(pool, "run", "job.sub")
    ada.run(pool, "wait", "usual.log")
    assert "usual.sh" in ada.run(pool, "history", cluster).stdout
    assert "away" in ada.run(pool, "status").stdout
    assert str(pool.path) in ada.run(pool, "env").stdout
    for words in (["q"], ["why", cluster], ["health"]):
        assert ada.run(pool, *words).stdout


@pytest.mark.parametrize("where", [HERE, AWAY])
def test_only_its_owner_gets_a_shell_in_a_job_or_a_file_from_it(pool, ada, eve, where):
    lines = f"shell = echo {SECRET}; ln -s {pool.path}/keys k; sleep 1000\noutput = seen\n{COPIED}"
    cluster = ada.submit(pool, f"{lines}\n{where}\nqueue")
    wait_for(lambda: SECRET in ada.run(pool, "tail", "-auto-retry", cluster).stdout)
    line = "test -t 0 && echo mine >/dev/stdout; id -u; stat -c %u ."
    mine, uid, sandboxes = ada.run(pool, "ssh_to_job", "-t", cluster, line).stdout.split()
    assert (mine, uid) == ("mine", sandboxes)
    assert (int(uid) == ada.uid) == (where == HERE)
    assert "Permission denied" in ada.run(pool, "tail", cluster, "k/ca.pem", check=False).stderr
    for words in (("tail", cluster), ("ssh_to_job", cluster, "cat *")):
        for done in (eve.run(pool, *words, check=False), pool.run(*words, check=False)):
            assert (done.returncode, done.stdout) == (1, "")
            assert "nobody else may look inside" in done.stderr
    ada.run(pool, "rm", cluster)
    pool.finished(cluster)
