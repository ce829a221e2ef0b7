"""People with only a token submit to a schedd that root runs, and fetch what their jobs made."""

import os
import re
import signal
import subprocess
import sys

import pytest

from kuntur._errors import KunturError
from kuntur._submit.jobs import Cluster
from kuntur.v1.schedd_pb2 import JobRef, Selection
from tests.integration.pools import wait_for, write_script
from tests.integration.shared import shared_pool
from tests.integration.two_users import open_folder

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def manager():
    with open_folder() as folder, shared_pool(folder, "MAX_SPOOL_MB_PER_OWNER = 2\n") as pool:
        yield pool


@pytest.fixture(scope="module")
def ada(manager):
    return manager.joined("ada", "--user", "ada-of-no-account")


def spooled(manager, cluster=""):
    return manager.path / "spool/spooled" / str(cluster)


def await_completion(person, cluster, jobs=1):
    def statuses():
        found = person.queued(cluster)
        assert not [job.string("HoldReason") for job in found if "HoldReason" in job]
        return [job.integer("JobStatus") for job in found]

    wait_for(lambda: statuses() == [4] * jobs, "the jobs to complete")


def events(log):
    return re.findall(r"^(00[0159]) \(\d+\.(\d+)\.", log.read_text(), re.MULTILINE)


def test_files_go_out_once_and_come_back_after_a_restart(manager, ada, tmp_path):
    write_script(tmp_path / "job.sh", "cat data more/x - >made; mkdir d; id -u >d/uid; echo $1 >&2")
    for name in ("more", "0", "1"):
        (tmp_path / name).mkdir()
    for name, text in {"data": "D", "more/x": "X", "0/in": "zero", "1/in": "one"}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "job.sub").write_text(
        "executable = job.sh\narguments = said$(Process)\ninitialdir = $(Process)\n"
        "input = in\nerror = err\nlog = ../log\ntransfer_input_files = ../data, ../more\n"
        'transfer_output_files = made, d\ntransfer_output_remaps = "made = ../made.$(Process)"\n'
        "max_materialize = 1\nqueue 2\n"
    )
    done = ada.run("submit", "-terse", "job.sub", cwd=tmp_path)
    cluster = int(done.stdout.split(".")[0])
    assert re.search(rf"`kuntur transfer_data {cluster}\b", done.stderr.splitlines()[0])
    (tmp_path / "data").unlink()
    await_completion(ada, cluster, 2)
    stored = [each for each in spooled(manager, cluster).glob("in/*") if not each.is_symlink()]
    assert len(stored) == 5
    assert spooled(manager).stat().st_mode & 0o777 == 0o700
    assert not [*tmp_path.glob("made*"), *tmp_path.glob("log"), *tmp_path.glob("*/err")]

    spooled(manager, 9999).mkdir()
    os.kill(manager.pid("schedd"), signal.SIGKILL)
    wait_for(lambda: not spooled(manager, 9999).exists(), "the next schedd to clear its spool")
    assert len(ada.queued(cluster)) == 2
    ada.run("transfer_data", f"{cluster}.1")
    assert [job.integer("ProcId") for job in ada.queued(cluster)] == [0]
    assert ada.run("condor_transfer_data", cluster).stdout == "Fetched the files of 1 job.\n"
    assert [(tmp_path / f"made.{n}").read_text() for n in (0, 1)] == ["DXzero", "DXone"]
    assert (tmp_path / "1/err").read_text() == "said1\n"
    assert int((tmp_path / "0/d/uid").read_text()) != 0
    expected = [(code, proc) for proc in ("000", "001") for code in ("000", "001", "005")]
    assert events(tmp_path / "log") == expected
    wait_for(lambda: not spooled(manager, cluster).exists(), "the spool to be cleared")
    assert "no spooled job" in ada.run("transfer_data", cluster, check=False).stderr


def test_run_does_the_whole_round(ada, tmp_path):
    (tmp_path / "job.sub").write_text(
        "shell = echo $(Process) >made.$(Process); echo oops >&2; exit $(Process)\n"
        "error = err.$(Process)\nlog = log\nqueue 2\n"
    )
    done = ada.run("run", "job.sub", cwd=tmp_path, check=False)
    assert done.returncode == 1
    assert "err.1: oops" in done.stdout, done.stdout + done.stderr
    assert (tmp_path / "made.1").read_text() == "1\n"
    assert len(events(tmp_path / "log")) == 6


def test_only_the_owner_or_an_admin_fetches(manager, ada, tmp_path):
    cluster = ada.submit(tmp_path, "shell = echo secret\noutput = out\nlog = log\nqueue")
    await_completion(ada, cluster)
    with pytest.raises(KunturError, match="cannot be edited, as its files are spooled"):
        ada.schedd.edit(Selection(ids=[JobRef(cluster=cluster)]), {"Out": '"elsewhere"'})
    bob = manager.joined("bob", "--user", "bob-of-no-account")
    assert "another user's" in bob.run("transfer_data", cluster, check=False).stderr

    (desk := tmp_path / "desk").mkdir()
    manager.run("transfer_data", cluster, cwd=desk)
    assert (desk / f"{cluster}.0/out").read_text() == "secret\n"
    assert len(events(desk / f"{cluster}.log")) == 3
    assert sorted(os.listdir(tmp_path)) == ["desk", "job.sub"]


def test_an_upload_past_the_limit_queues_nothing(manager, ada, tmp_path):
    (tmp_path / "big").write_bytes(bytes(3 << 20))
    (tmp_path / "job.sub").write_text("shell = true\ntransfer_input_files = big\nqueue\n")
    done = ada.run("submit", "job.sub", cwd=tmp_path, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "MAX_SPOOL_MB_PER_OWNER" in done.stderr
    assert not list(ada.schedd.query(Selection()))
    wait_for(lambda: not os.listdir(spooled(manager)), "the spool to be cleared")


def test_a_job_is_not_queued_without_its_files_or_unspooled(ada):
    submit = ada.schedd.begin_submit()
    job = {"Cmd": '"/bin/true"', "Iwd": '"/"'}
    cluster = Cluster(submit.new_cluster(), job, [{}])
    with pytest.raises(KunturError, match="have not been sent"):
        submit.commit([cluster])
    submit.spools = False
    with pytest.raises(KunturError, match="has no account"):
        submit.commit([cluster])


def test_python_spools_and_retrieves(ada, tmp_path):
    program = """if True:
        import kuntur
        schedd = kuntur.Schedd()
        result = schedd.submit(kuntur.Submit(shell="echo hello", output="out"), spool=True)
        schedd.spool(result)
        assert result.wait(60)[0].succeeded
        schedd.retrieve(result.cluster())
        assert not schedd.query(f"ClusterId == {result.cluster()}")
    """
    command = [sys.executable, "-P", "-c", program]
    subprocess.run(command, env=ada.environment, cwd=tmp_path, check=True, timeout=100)
    assert (tmp_path / "out").read_text() == "hello\n"
