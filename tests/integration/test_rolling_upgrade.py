"""The steps of the guide's rolling upgrade, under a running job."""

import pytest

from tests.integration.pools import wait_for
from tests.integration.shared import NO_JOBS, shared_pool
from tests.integration.two_users import open_folder, unix_user

pytestmark = pytest.mark.real

JOB = """
executable = job.sh
output = $(Process).out
log = job.log
should_transfer_files = YES
queue 2
"""


def await_successors(host, before):
    wait_for(lambda: all(host.pid(name) not in (None, pid) for name, pid in before.items()))


def restart(host, *daemons):
    before = {name: host.pid(name) for name in daemons}
    host.run("restart", "-master")
    await_successors(host, before)


def test_a_job_runs_on_while_each_host_is_restarted_in_turn():
    with (
        open_folder() as folder,
        unix_user(folder) as ada,
        shared_pool(folder, NO_JOBS) as manager,
    ):
        queue = manager.joined("queue", "--submit")
        node = manager.joined("node", "--execute", config="NUM_CPUS = 1")
        script = f"touch began; until [ -e {folder}/go ]; do sleep 0.05; done; echo done"
        ada.write("job.sh", f"#!/bin/sh\n{script}\n", 0o755)
        cluster = ada.submit(queue, JOB)
        [began] = wait_for(lambda: list(node.path.glob("execute/*/began")))
        queue.job_when(cluster, "JobStatus == 2")

        manager.run("backup", folder / "backup")
        restart(manager, "collector", "negotiator")
        restart(queue, "schedd")
        wait_for(lambda: manager.lists("node") and manager.lists("queue", "Scheduler"))
        startd = {"startd": node.pid("startd")}
        node.run("restart", "-peaceful", "-master")
        manager.await_absence("node")
        assert began.exists() and node.pid("startd") == startd["startd"]

        (folder / "go").touch()
        await_successors(node, startd)
        first, second = queue.finished(cluster)
        assert [job.integer("NumJobStarts") for job in (first, second)] == [1, 1]
        assert (
            second.integer("JobStartDate")
            >= manager.lists("node")[0].integer("DaemonStartTime")
            > 0
        )
        assert [(ada.home / f"{n}.out").read_text() for n in (0, 1)] == ["done\n", "done\n"]
        events = (ada.home / "job.log").read_text
        wait_for(lambda: events().count("\n005 ") == 2)
        assert "\n004 " not in events()
