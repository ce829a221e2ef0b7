"""`report` and `rerun` on a real pool."""

import csv
import shlex
import sys
from subprocess import PIPE, Popen
from unittest.mock import Mock

import pytest

import kuntur as api
from kuntur._client.connection import Connection
from kuntur._client.schedd import ScheddClient, SubmitTransaction
from kuntur._errors import KunturError
from kuntur.v1.schedd_pb2 import NewClusterReply
from tests.cli.running import kuntur
from tests.integration.pools import running_pool, wait_for
from tests.integration.shared import shared_pool
from tests.integration.test_stored_pool import unpack
from tests.integration.two_users import open_folder, unix_user

NAMED = "output = $(Cluster).$(Process).out\nerror = $(Process).err\n"


class User:
    def __init__(self, pool):
        self.pool = pool

    def try_to(self, line):
        return kuntur(f"{line} --dir {shlex.quote(str(self.pool.path))}")

    def run(self, line):
        done = self.try_to(line)
        assert done.status == 0, done.err
        return done

    def submit(self, text, options=""):
        with open("job.sub", "w") as file:
            file.write(text)
        return int(self.run(f"submit -terse job.sub {options}").out.split(".")[0])

    def rerun(self, words):
        return int(self.run(f"rerun {words}").out.split()[-1].rstrip("."))

    def rows(self, words):
        return list(csv.DictReader(self.run(f"report {words} --csv").out.splitlines()))

    def wait_for(self, cluster, *outcomes):
        wait_for(lambda: tuple(row["outcome"] for row in self.rows(cluster)) == outcomes, outcomes)


@pytest.fixture
def user(pool, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return User(pool)


def test_each_kind_of_failure_is_listed_and_mended_once(user, pool, tmp_path):
    rows = "true\necho =oops >&2; exit 3\nkill -9 $$\nexit 4\nexec sleep 600\nexec sleep 600"
    cluster = user.submit(
        f"{NAMED}shell = echo $(Process); $(act)\non_exit_hold = ExitCode =?= 4\n"
        f"leave_in_queue = ProcId == 1 && RerunOf is undefined\nqueue act from (\n{rows}\n)"
    )
    user.wait_for(cluster, "done", "exit", "signal", "held", "running", "running")
    user.run(f"rm {cluster}.4")
    failed = user.rows(f"{cluster} --failed")
    assert [(row["row"], row["exit_code"], row["signal"]) for row in failed] == [
        *(("1", "3", ""), ("2", "", "9"), ("3", "", ""), ("4", "", ""))
    ]
    assert failed[0]["reason"] == "'=oops"
    assert f"`kuntur rerun {cluster} --failed" in user.run(f"report {cluster}").out
    assert "submit 4 rows" in user.run(f"rerun {cluster} --failed --dry-run").out
    assert len(user.rows(f"{cluster} --failed")) == 4

    (tmp_path / "job.sub").unlink()
    first = user.rerun(f"{cluster} --failed --constraint 'ProcId != 2' act=true")
    assert [job.integer("ProcId") for job in pool.queued(cluster)] == [5]
    user.wait_for(cluster, "done", "done", "signal", "done", "done", "running")
    second = user.rerun(f"{first} --failed 'act=echo mended'")
    assert len(pool.finished(second)) == 1
    assert user.rows(f"{second}.0") == user.rows(f"{cluster}.2")
    assert (tmp_path / f"{cluster}.2.out").read_text() == "2\nmended\n"
    assert "no such rows" in user.run(f"rerun {cluster} --failed").out
    assert "Leaving 1 unfinished row alone" in user.run(f"rerun {cluster}.5").err
    user.run(f"rm {cluster}")


def test_a_held_job_has_stopped_before_its_row_runs_again(user, pool, tmp_path):
    stubborn = "trap '' TERM; touch up; while :; do echo late > result; sleep 0.01; done"
    cluster = user.submit(f"shell = {stubborn}\njob_max_vacate_time = 1\nqueue")
    wait_for((tmp_path / "up").exists)
    user.run(f"hold {cluster}")
    again = user.rerun(f"{cluster} --failed 'shell=echo good > result'")
    assert pool.queued(cluster) == []
    pool.finished(again)
    assert (tmp_path / "result").read_text() == "good\n"


def test_spooled_rows_are_spooled_again_and_the_failure_is_not_fetched_over_them(user, tmp_path):
    text = f"{NAMED}shell = echo $(code); exit $(code)\nqueue code in (0, 1)"
    cluster = user.submit(text, "-spool")
    user.wait_for(cluster, "done", "exit")
    again = user.rerun(f"{cluster} --failed code=0")
    user.wait_for(cluster, "done", "done")
    assert f"transfer_data {cluster} {again}" in user.run(f"report {cluster}").out
    user.run(f"transfer_data {again}")
    user.run(f"transfer_data {cluster}")
    assert [path.read_text() for path in tmp_path.glob("*.out")] == ["0\n", "0\n"]
    assert "transfer_data" not in user.run(f"report {cluster}").out


def test_rows_that_have_not_entered_the_queue_are_never_run_twice(user):
    cluster = user.submit("shell = true\nhold = true\nmax_materialize = 1\nqueue 3")
    said = user.run(f"report {cluster}").out
    assert "3 rows: 1 on hold" in said and "not listed: 2 rows" in said and "dropped" not in said
    assert "yet to enter the queue" in user.try_to(f"rerun {cluster}.2").err
    user.run(f"rm {cluster}")
    user.rerun(f"{cluster} --failed")
    assert [row["outcome"] for row in user.rows(cluster)] == ["on hold", "waiting", "waiting"]
    assert "no such rows" in user.run(f"rerun {cluster} --failed").out


def test_held_rows_that_keep_the_rest_of_a_rerun_out_can_be_rerun(user):
    holds = "on_exit_hold = ExitCode =!= 0\nmax_materialize = 1\nhold = true"
    cluster = user.submit(f"shell = exit $(code)\n{holds}\nqueue code in (1, 0)")
    user.run(f"rm {cluster}")
    user.rerun(f"{cluster} --failed hold=false")
    user.wait_for(cluster, "held", "waiting")
    assert "Submitted 1 row " in user.run(f"rerun {cluster} --failed code=0").out
    user.wait_for(cluster, "done", "done")


def test_a_rerun_that_the_schedd_refuses_removes_nothing(user, pool):
    cluster = user.submit("shell = true\nrequirements = false\nqueue")
    user.run(f"hold {cluster}")
    assert "but you are" in user.try_to(f"""rerun {cluster} --failed '+User="eve"'""").err
    assert [job.integer("JobStatus") for job in pool.queued(cluster)] == [5]
    done = user.run(f"rerun {cluster} --failed requirements= request_memory=2TB")
    assert "no machine in the pool can run" in done.err
    assert pool.queued(cluster) == []


def test_a_job_that_is_released_meanwhile_is_not_replaced(user, pool, monkeypatch):
    cluster = user.submit("shell = true\nrequirements = false\nqueue")
    user.run(f"hold {cluster}")
    monkeypatch.setattr(SubmitTransaction, "send_files", lambda *_: user.run(f"release {cluster}"))
    assert "has just been released" in user.try_to(f"rerun {cluster} --failed").err
    assert [(row["outcome"], row["job"]) for row in user.rows(cluster)] == [
        ("idle", f"{cluster}.0")
    ]


def test_jobs_that_could_not_be_removed_are_named(user, monkeypatch):
    cluster = user.submit("shell = true\nrequirements = false\nqueue")
    user.run(f"hold {cluster}")
    monkeypatch.setattr(ScheddClient, "act", Mock(side_effect=KunturError("no answer")))
    status, out, err = user.try_to(f"rerun {cluster} --failed requirements=")
    assert status == 1 and "Submitted 1 row" in out and f"`kuntur rm {cluster}.0 " in err
    user.wait_for(cluster, "done")


def test_reruns_of_one_sweep_take_turns(user, pool, monkeypatch):
    pool.finished(cluster := user.submit("shell = false\nqueue"))
    words = ["rerun", str(cluster), "--failed", "hold=true", "--dir", str(pool.path)]
    others = []

    def meanwhile(*_):
        line = [sys.executable, "-m", "kuntur", *words]
        others.append(Popen(line, stdout=PIPE, stderr=PIPE, text=True))
        assert "Waiting for another rerun" in others[0].stderr.readline()

    monkeypatch.setattr(SubmitTransaction, "send_files", meanwhile)
    assert "Submitted 1 row" in kuntur(shlex.join(words)).out
    assert "no such rows" in others[0].communicate()[0]


def test_itemdata_is_kept(user, pool, monkeypatch):
    monkeypatch.setenv("CONDOR_CONFIG", str(pool.directory.config_file))
    items = [{"job": "-1", "note": "=A1\n\x1b[2J", "unused": "\0" * proc} for proc in range(2)]
    cluster = api.Schedd().submit(api.Submit(shell="true"), itemdata=items).cluster()
    pool.finished(cluster)
    assert user.run(f"history {cluster}.0 -af QueueVars.job").out == "-1\n"
    assert "=A1\\n\\x1b[2J" in user.run(f"report {cluster}").out
    [row] = csv.DictReader(user.run(f"report {cluster}.0 --csv").out.splitlines(keepends=True))
    assert (row["QueueVars.job"], row["note"]) == ("-1", "'=A1\n\x1b[2J")


def test_a_schedd_that_would_show_the_rows_to_everyone_is_not_sent_them(user, monkeypatch):
    call = Connection.call

    def as_of_old(connection, invoke):
        if isinstance(reply := call(connection, invoke), NewClusterReply):
            reply.ClearField("keeps_secrets")
        return reply

    monkeypatch.setattr(Connection, "call", as_of_old)
    cluster = user.submit("shell = true\nqueue key in (hunter2)")
    [job] = user.pool.finished(cluster)
    assert "hunter2" not in repr(job.texts())
    refused = user.try_to("submit job.sub transfer_input_files=file:///a?hunter2")
    assert "knows no URLs" in refused.err


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("report", "name a cluster"),
        ("report ada", "is not a cluster"),
        ("report 999", "has cluster 999"),
        ("rerun 999", "add --failed"),
    ],
)
def test_bad_words_are_refused(user, line, said):
    status, out, err = user.try_to(line)
    assert (status, out) == (1, "")
    assert said in err


@pytest.mark.real
def test_jobs_of_the_first_release_are_listed_and_rerun_from_their_file(tmp_path, monkeypatch):
    unpack(tmp_path)
    monkeypatch.chdir(tmp_path / "work")
    (tmp_path / "work/mended.sub").write_text("shell = echo $(JobId)\noutput = new.out\nqueue")
    (tmp_path / "work/go").touch()  # The stored jobs wait for this, and take every core.
    with running_pool(tmp_path) as pool:
        user = User(pool)
        [row] = user.rows(1)
        assert (row["outcome"], row["exit_code"]) == ("done", "0")
        assert "finished" in row["arguments"]
        assert "--file" in user.try_to("rerun 1.0").err
        pool.finished(user.rerun("1.0 --file mended.sub"))
    assert (tmp_path / "work/new.out").read_text() == "1.0\n"


@pytest.mark.real
def test_another_user_sees_the_outcomes_and_cannot_rerun():
    with open_folder() as folder, unix_user(folder) as ada, unix_user(folder) as eve:  # noqa: SIM117
        with shared_pool(folder) as pool:
            text = "shell = echo $KEY >&2; exit 2\nenvironment = KEY=$(key)\nerror = err\n"
            pool.finished(cluster := ada.submit(pool, f"{text}queue key in (hunter2)"))
            ada.home.chmod(0o755)
            assert ada.run(pool, "report", cluster).stdout.count("hunter2") == 2
            said = eve.run(pool, "report", cluster).stdout
            assert "exited with code 2" in said and "rerun" not in said
            assert "hunter2" not in said + eve.run(pool, "history", "-long", cluster).stdout
            guess = eve.run(pool, "history", "-constraint", 'QueueVars.key == "hunter2"', "-long")
            assert guess.stdout.strip() == ""
            refused = eve.run(pool, "rerun", cluster, "--failed", check=False)
            assert f"belongs to {ada.name}" in refused.stderr
