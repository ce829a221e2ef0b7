"""The owner's policy, slots and checkpoints, with real jobs."""

import os
import pty
import re
import time
from pathlib import Path

import psutil
import pytest

from kuntur._cgroups.folders import Folder, hierarchies
from tests.integration.pools import wait_for, write_script

pytestmark = pytest.mark.real


def codes(log):
    found = re.findall(r"^(\d{3}) \(", log.read_text(), re.MULTILINE)
    return [code for code in found if code != "006"]


def states(pool):
    slots = pool.collector.query("Machine")
    return [f"{slot.string('State')}/{slot.string('Activity')}" for slot in slots]


def lines(path):
    return path.read_text().split() if path.exists() else []


def is_stopped(pid):
    """By the freezer of either version if the pool has cgroups, and else by a signal."""
    for hierarchy in hierarchies():
        for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
            path = hierarchy.mount_point + line.split(":", 2)[2].removeprefix(hierarchy.top)
            folder = Folder(path, hierarchy.own.version)
            if "frozen 1" in folder.read("cgroup.events") or "FROZEN" in folder.read(
                "freezer.state"
            ):
                return True
    return psutil.Process(int(pid)).status() == psutil.STATUS_STOPPED


def test_a_cron_attribute_takes_a_job_through_every_state(new_pool, tmp_path):
    def set_mood(mood):
        (tmp_path / "next").write_text(f'Mood = "{mood}"\n')
        (tmp_path / "next").replace(tmp_path / "mood")

    set_mood("here")
    pool = new_pool(
        f"""
        NUM_SLOTS = 1
        STARTD_CRON_JOBLIST = mood
        STARTD_CRON_MOOD_EXECUTABLE = /bin/cat
        STARTD_CRON_MOOD_ARGS = {tmp_path}/mood
        STARTD_CRON_MOOD_PERIOD = 0.2
        START = Mood =?= "away"
        IS_OWNER = !START
        WANT_SUSPEND = Mood =!= "staying"
        SUSPEND = Mood =?= "here"
        CONTINUE = Mood =?= "away"
        PREEMPT = Mood =?= "staying"
        """
    )
    write_script(
        tmp_path / "job.sh",
        f"""
        [ -e state ] && exec cat state
        trap 'echo saved > state; exit 1' TERM
        (setsid sleep 600 & echo $! >> {tmp_path}/pids)
        echo first; echo $$ >> {tmp_path}/pids
        while :; do sleep 0.02; done
        """,
    )
    description = """
        executable = job.sh
        should_transfer_files = YES
        when_to_transfer_output = ON_EXIT_OR_EVICT
        output = out
        log = log
        queue
        """
    cluster = pool.submit(tmp_path, description)
    assert states(pool) == ["Owner/Idle"]
    set_mood("away")
    pids = wait_for(lambda: len(lines(tmp_path / "pids")) == 2 and lines(tmp_path / "pids"))
    for mood, state, stopped in (
        ("here", "Claimed/Suspended", True),
        ("away", "Claimed/Busy", False),
    ):
        set_mood(mood)
        wait_for(lambda state=state: states(pool) == [state], state)
        wait_for(lambda stopped=stopped: list(map(is_stopped, pids)) == [stopped] * 2)
    set_mood("staying")
    pool.job_when(cluster, "JobStatus == 1")
    wait_for(lambda: states(pool) == ["Owner/Idle"])
    set_mood("away")
    [job] = pool.finished(cluster)

    assert codes(tmp_path / "log") == ["000", "001", "010", "011", "004", "001", "005"]
    assert (lines(tmp_path / "out"), job.integer("TotalSuspensions")) == (["first", "saved"], 1)
    log = (pool.path / "log/StartLog").read_text()
    assert """now=Preempting/Vacating because='PREEMPT = Mood =?= "staying" is true'""" in log


def test_typing_in_a_terminal_suspends_a_job_under_the_desktop_policy(new_pool, tmp_path):
    keyboard, terminal = pty.openpty()
    name = os.ttyname(terminal)
    # As if it were last used an hour ago. Any other terminal of this machine must be quiet too.
    os.utime(name, (time.time() - 3600,) * 2)
    pool = new_pool(
        """
        use POLICY : Desktop
        START_IDLE_TIME = 3
        CONTINUE_IDLE_TIME = 3
        OWNER_LOAD_LIMIT = 1000
        """
    )
    write_script(tmp_path / "job.sh", "echo $$ > pid; exec sleep 600")
    pool.submit(tmp_path, "executable = job.sh\nlog = log\nqueue")
    [pid] = wait_for(lambda: lines(tmp_path / "pid"))
    assert not is_stopped(pid)
    os.write(keyboard, b"hello\n")
    assert os.read(terminal, 100) == b"hello\n"
    wait_for(lambda: is_stopped(pid))
    wait_for(lambda: sorted(states(pool)) == ["Claimed/Suspended", "Owner/Idle"])
    wait_for(lambda: codes(tmp_path / "log") == ["000", "001", "010", "011"])
    assert not is_stopped(pid)
    os.close(keyboard)
    os.close(terminal)


def test_a_checkpoint_restarts_the_job_in_place_and_survives_its_machine(new_pool, tmp_path):
    pool = new_pool()
    write_script(
        tmp_path / "job.sh",
        f"""
        step=$(($(cat state/step 2>/dev/null || echo 0) + 1))
        echo $step
        [ $step = 4 ] && exec ls -d junk state
        mkdir -p state; echo $step > state/step
        if [ $step = 3 ] && [ ! -e {tmp_path}/ready ]; then touch {tmp_path}/ready; sleep 600; fi
        [ $step = 1 ] && touch junk
        exit 85
        """,
    )
    description = """
        executable = job.sh
        should_transfer_files = YES
        checkpoint_exit_code = 85
        transfer_checkpoint_files = state
        output = out
        log = log
        queue
        """
    cluster = pool.submit(tmp_path, description)
    wait_for((tmp_path / "ready").exists)
    psutil.Process(pool.pid("startd")).kill()
    pool.finished(cluster)
    assert lines(tmp_path / "out") == ["1", "2", "3", "4", "state"]
    assert codes(tmp_path / "log") == ["000", "001", "004", "001", "005"]


def test_a_job_that_the_machine_prefers_takes_the_place_of_one_job(new_pool, tmp_path):
    pool = new_pool("NUM_CPUS = 2\nRANK = TARGET.Tier ?: 0")
    low = pool.submit(tmp_path, "executable = /bin/sleep\narguments = 600\nlog = log\nqueue 3")
    wait_for(lambda: states(pool).count("Claimed/Busy") == 2)
    wait_for(lambda: codes(tmp_path / "log").count("001") == 2)
    pool.finished(pool.submit(tmp_path, "executable = /bin/true\n+Tier = 1\nqueue"))
    assert codes(tmp_path / "log").count("004") == 1
    assert "RANK is 1 for a job of" in pool.job_when(low, "LastVacateTime > 0").string(
        "VacateReason"
    )


def test_want_hold_reads_what_the_job_really_uses(new_pool, tmp_path):
    pool = new_pool("WANT_HOLD = (TARGET.MemoryUsage ?: 0) > 0\nPOLLING_INTERVAL = 0.2")
    job = pool.job_when(
        pool.submit(tmp_path, "executable = /bin/sleep\narguments = 600\nqueue"), "JobStatus == 5"
    )
    assert (job.integer("HoldReasonCode"), "WANT_HOLD" in job.string("HoldReason")) == (21, True)


def test_each_job_sees_only_the_gpus_and_units_that_it_asked_for(new_pool, tmp_path):
    pool = new_pool(
        """
        MACHINE_RESOURCE_GPUs = CUDA0 CUDA1 CUDA2
        MACHINE_RESOURCE_Port = p1 p2
        SLOT_TYPE_1 = cpus=3, gpus=3, port=2
        SLOT_TYPE_1_PARTITIONABLE = true
        NUM_SLOTS_TYPE_1 = 1
        SLOT_TYPE_2 = cpus=1, gpus=0, port=0
        SLOT_TYPE_2_PARTITIONABLE = false
        NUM_SLOTS_TYPE_2 = 1
        """
    )
    write_script(
        tmp_path / "job.sh",
        """
        echo "[$CUDA_VISIBLE_DEVICES][$_CONDOR_AssignedPort]" >> seen
        while [ $(wc -l < seen) -lt 3 ]; do sleep 0.02; done
        """,
    )
    description = """
        executable = job.sh
        environment = CUDA_VISIBLE_DEVICES=7
        request_gpus = $(gpus)
        request_port = $(ports)
        queue gpus, ports from (
          2 1
          1 1
          0 0
        )
        """
    pool.finished(pool.submit(tmp_path, description))
    assert sorted(lines(tmp_path / "seen")) == ["[0,1][p1]", "[2][p2]", "[][]"]


def test_a_node_is_not_retired_while_a_result_waits_for_its_schedd(new_pool, tmp_path):
    pool = new_pool("MACHINE_RESOURCE_Port = 1")
    write_script(tmp_path / "job.sh", f"while [ ! -e {tmp_path}/go ]; do sleep 0.02; done; echo 1")
    cluster = pool.submit(
        tmp_path, "executable = job.sh\nshould_transfer_files = YES\noutput = out\nqueue"
    )
    pool.job_when(cluster, "NumJobStarts == 1")
    pool.run("off", "-schedd")
    wait_for(lambda: pool.pid("schedd") is None)
    (tmp_path / "go").touch()
    wait_for(lambda: states(pool) == ["Unclaimed/Idle"])
    assert pool.run("retire", check=False).returncode == 2
    pool.config.write_text("MACHINE_RESOURCE_Port = 2")
    assert "MACHINE_RESOURCE_* has changed" in pool.run("reconfig").stderr
    pool.run("on", "-schedd")
    assert [job.integer("NumJobStarts") for job in pool.finished(cluster)] == [1]
    wait_for(lambda: pool.run("retire", check=False).returncode == 0)
