"""Nobody waits for ever for a job that left, and that the history dropped, while they were away."""

import os
import signal
import subprocess
from contextlib import ExitStack

import pytest

from kuntur._client.ids import of_clusters
from tests.integration.pools import KUNTUR, wait_for


@pytest.mark.real
def test_a_dag_watch_q_wait_and_run_all_go_on(new_pool, tmp_path):
    pool = new_pool("MAX_HISTORY_JOBS = 1")
    (tmp_path / "x.dag").write_text("JOB A {\nexecutable = /bin/true\nhold = true\nqueue 2\n}\n")
    pool.run("submit_dag", "x.dag", cwd=tmp_path)
    pool.job_when(2, "ProcId == 1")
    pool.run("hold", 1)
    pool.job_when(1, "RemoteHost =?= undefined")
    with ExitStack() as stack:

        def start(words, news):
            options = {"env": pool.environment, "stdout": subprocess.PIPE, "text": True}
            options |= {"stderr": subprocess.STDOUT, "cwd": tmp_path}
            process = stack.enter_context(subprocess.Popen([*KUNTUR, *words.split()], **options))
            stack.callback(process.kill)
            assert any(news in line for line in process.stdout)
            return process

        watch = start("watch_q -clusters 2 -exit any,done", "2 held")
        wait = start("wait -status 2.0", "is held")
        (tmp_path / "idle.sub").write_text("executable = /bin/true\nrequirements = Never\nqueue")
        run = start("run idle.sub", "Still waiting")
        away = watch.pid, wait.pid, run.pid
        for pid in away:
            os.kill(pid, signal.SIGSTOP)
        os.kill(pool.pid("schedd"), signal.SIGKILL)
        # The other job stays in the queue, so that the cluster as a whole is not missed.
        pool.run("rm", "2.0", 3)
        pool.run("rm", pool.submit(tmp_path, "executable = /bin/true\nhold = true\nqueue"))
        wait_for(lambda: not list(pool.schedd.history(of_clusters([2, 3]))))
        for pid in away:
            os.kill(pid, signal.SIGCONT)
        assert "2.0.0 ended, and is no longer in the history" in wait.communicate(timeout=60)[0]
        assert ": 1 of 2 done, 1 held" in watch.communicate(timeout=60)[0]
        assert "the history no longer says how" in run.communicate(timeout=60)[0]
    pool.run("release", 1)
    pool.finished(1)
    log = (tmp_path / "x.dag.dagman.out").read_text()
    assert "Node A failed: the history no longer has job 2.0" in log
