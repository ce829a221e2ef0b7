"""DAGs, with real managers on a real pool."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import psutil
import pytest

from kuntur.v1.schedd_pb2 import Selection
from tests.integration.pools import KUNTUR, clean_environment, running_pool, wait_for, write_script
from tests.integration.test_full_disks import fill, small_disk  # noqa: F401

real = pytest.mark.real


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with running_pool(tmp_path_factory.mktemp("dags"), "BLACK_HOLE_SECONDS = 0") as pool:
        yield pool


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    """A step notes its words. It waits while NAME.shut exists, and fails while NAME.bad does."""
    (folder := tmp_path / "a $(folder)").mkdir()
    monkeypatch.chdir(folder)
    body = """
        echo "$@" >> steps
        while [ -e "$1.shut" ]; do sleep 0.02; done
        [ -e "$1.bad" ] && { echo "$1 is bad" >&2; exit 3; }
        [ "$2" != retry=0 ]
        """
    write_script(Path("step"), body)
    lines = "executable = step", "arguments = $(JOB) $(words)", "error = $(JOB).err", "queue"
    Path("step.sub").write_text("\n".join(["should_transfer_files = NO", *lines]))


def write(text, nodes="", name="x.dag"):
    Path(name).write_text("".join(f"JOB {node} step.sub\n" for node in nodes) + dedent(text))


def submit(pool, *options):
    return int(pool.run("submit_dag", *options, "x.dag").stdout.split()[-1].rstrip("."))


def steps():
    return Path("steps").read_text().splitlines() if os.path.exists("steps") else []


def nodes_of(pool, manager):
    return list(pool.schedd.query(Selection(constraint=f"DAGManTopJobId == {manager}")))


def process_of(pool, manager):
    words = ["kuntur._dag", str(pool.path), str(manager)]
    found = psutil.process_iter(["cmdline"])
    return next((each for each in found if (each.info["cmdline"] or [])[-3:] == words), None)


def test_a_diamond_runs_in_order_and_is_listed_as_it_goes(pool):
    write(
        """
        VARS B words="retry=$(RETRY)"
        VARS D words="after $(DAG_PARENT_NAMES)"
        RETRY B 2
        SCRIPT PRE A step pre $JOB
        SCRIPT POST D step post $RETURN $DONE_COUNT
        PARENT A CHILD B C
        PARENT B C CHILD D
        """,
        "ABCD",
    )
    Path("C.shut").touch()
    manager = submit(pool)
    wait_for(lambda: "C" in steps())
    pool.job_when(manager, "DAG_NodesDone == 2")
    _, dag, node, *_ = pool.run("q", "-dag", manager).stdout.strip().splitlines()[1:]
    assert dag.endswith("DAG x.dag") and node.split()[1] == "|-C"
    row = pool.run("q", manager).stdout.strip().splitlines()[2].split()
    assert (row[1], row[4:8]) == (f"x.dag+{manager}", ["2", "1", "_", "4"])
    assert "still in the queue" in pool.run("submit_dag", "x.dag", check=False).stderr
    Path("C.shut").unlink()
    [job] = pool.finished(manager)
    assert (job.integer("ExitCode", 9), job.integer("DAG_NodesDone")) == (0, 4)
    assert [step for step in steps() if step != "C"] == [
        *("pre A", "A", "B retry=0", "B retry=1", "D after B,C", "post 0 3")
    ]
    assert Path("x.dag.dagman.out").read_text().endswith("EXITING WITH STATUS 0\n")


def test_a_failed_dag_says_why_and_then_runs_only_what_is_left(pool):
    write("PARENT I CHILD J", "IJ", "in.dag")
    write("SUBDAG EXTERNAL S in.dag\nPARENT A CHILD S\nPARENT S CHILD B", "AB")
    Path("J.bad").touch()
    failed = pool.run("run", "x.dag", check=False)
    why, count, advice = failed.stdout.splitlines()
    assert failed.returncode == 1 and "x.dag.rescue001" in advice
    assert why.startswith("Node S failed") and why.endswith("code 3, saying: J is bad")
    assert count.startswith("1 of 3 nodes succeeded") and "1 failed and 1 did not run" in count
    Path("J.bad").unlink()
    assert pool.run("run", "x.dag").stdout.startswith("3 nodes succeeded")
    assert steps() == ["A", "I", "J", "J", "B"]


def test_the_example_of_the_manual_runs(pool):
    manual = (Path(__file__).parents[2] / "docs/dags.md").read_text()
    write(manual.split("```")[1])
    assert "WARNING" not in pool.run("run", "x.dag").stderr
    assert Path("both.txt").read_text().split() == ["apple", "fig", "quince", "pear"]


def test_a_manager_that_is_killed_goes_on_where_it_was(pool):
    write("PARENT A CHILD B\nPARENT B CHILD C\nSCRIPT PRE B step pre", "ABC")
    Path("B.shut").touch()
    manager = submit(pool)
    wait_for(lambda: "B" in steps())
    (process := process_of(pool, manager)).suspend()
    Path("B.shut").unlink()
    wait_for(lambda: not nodes_of(pool, manager))
    process.kill()
    assert pool.finished(manager)[0].integer("ExitCode", 9) == 0
    assert steps() == ["A", "pre", "B", "C"]


@pytest.mark.parametrize("stays", [False, pytest.param(True, marks=real)])
def test_removing_a_held_dag_removes_its_nodes(pool, stays):
    write("", "A")
    Path("A.shut").touch()
    manager = submit(pool, "-append", f"leave_in_queue = {stays}")
    wait_for(steps)
    pool.run("hold", manager)
    pool.job_when(manager, "RemoteHost =?= undefined")
    assert len(nodes_of(pool, manager)) == 1
    pool.run("rm", manager)
    wait_for(lambda: not nodes_of(pool, manager))
    if stays:
        Path("A.shut").unlink()
        pool.finished(submit(pool))


@real
def test_a_removed_dag_stops_every_step_and_runs_its_final_node(pool):
    write("", "I", "in.dag")
    text = """
        SUBDAG EXTERNAL S in.dag
        SCRIPT PRE C step pre
        FINAL F step.sub
        VARS F words="$(DAG_STATUS)"
        PARENT A CHILD B C S
        """
    write(text, "ABC")
    for name in "B", "pre", "I":
        Path(f"{name}.shut").touch()
    manager = submit(pool)
    wait_for(lambda: len(steps()) == 4)
    pool.run("rm", manager)
    pool.finished(manager)
    assert (steps()[4:], nodes_of(pool, manager)) == (["F 4"], [])
    assert Path("x.dag.rescue001").read_text().endswith("\nDONE A\n")


@real
@pytest.mark.parametrize("code", [0, 1])
def test_jobs_that_stay_in_the_queue_keep_back_none_of_their_node(pool, code):
    write(f"JOB A {{\nshell = exit {code}\nleave_in_queue = true\nmax_materialize = 1\nqueue 3\n}}")
    assert pool.finished(submit(pool))[0].integer("ExitCode", 9) == code


@real
def test_an_abort_removes_the_rest_and_gives_its_code(pool):
    write("ABORT-DAG-ON B 3 RETURN 42\nRETRY B 5\nPARENT A CHILD C", "ABC")
    Path("A.shut").touch(), Path("B.bad").touch()
    [job] = pool.finished(submit(pool))
    assert (job.integer("ExitCode"), job.integer("DAG_Status")) == (42, 3)
    assert steps().count("B") == 1 and "C" not in steps()


@real
def test_a_manager_whose_file_was_spoilt_is_held_and_loses_nothing(pool):
    write("PARENT A CHILD B", "AB")
    Path("A.shut").touch()
    manager = submit(pool, "-maxjobs", 1)
    wait_for(steps)
    write("PARENT A CHILD Z", "AB")
    process_of(pool, manager).terminate()
    assert "x.dag:3: there is no node" in pool.job_when(manager, "JobStatus == 5").string(
        "HoldReason"
    )
    write("PARENT A CHILD B", "AB")
    Path("A.shut").unlink()
    pool.run("release", manager)
    pool.finished(manager)
    assert steps() == ["A", "B"]


@real
def test_a_manager_whose_folder_is_full_is_held_and_loses_nothing(pool, small_disk):  # noqa: F811
    disk = small_disk("disk", 1)
    nodes = "".join(f'JOB {node} step.sub DIR "{Path.cwd()}"\n' for node in "AB")
    write(f"{nodes}PARENT A CHILD B", name=disk / "x.dag")
    Path("A.shut").touch()
    manager = int(pool.run("submit_dag", "x.dag", cwd=disk).stdout.split()[-1].rstrip("."))
    wait_for(steps)
    filler = fill(disk)
    # The next manager writes its journal anew, which the room left in a last block cannot hold.
    process_of(pool, manager).terminate()
    assert "No space left" in pool.job_when(manager, "JobStatus == 5").string("HoldReason")
    filler.unlink(), Path("A.shut").unlink()
    pool.run("release", manager)
    assert pool.finished(manager)[0].integer("ExitCode", 9) == 0
    assert steps() == ["A", "B"]


@real
@pytest.mark.parametrize("victim", ["manager", "schedd"])
def test_no_finished_node_runs_again_however_often_it_is_killed(pool, victim):
    names = [f"n{number}" for number in range(48)]
    write(
        "\n".join(f"PARENT {up} CHILD {down}" for up, down in zip(names, names[3:], strict=False)),
        names,
    )
    for gate in names[12::12]:
        Path(f"{gate}.shut").touch()
    manager = submit(pool)
    for gate in names[12::12]:
        wait_for(lambda: gate in steps())  # noqa: B023
        Path(f"{gate}.shut").unlink()
        if victim == "schedd":
            os.kill(wait_for(lambda: pool.pid("schedd")), signal.SIGKILL)
        else:
            wait_for(lambda: process_of(pool, manager)).kill()
    assert pool.finished(manager)[0].integer("ExitCode", 9) == 0
    assert sorted(steps()) == sorted(names)


@real
def test_a_private_pool_fails_what_is_stuck_and_outlasts_ctrl_c(tmp_path):
    write('VARS B request_cpus="9999"\nVARS C hold="true"\nPARENT A CHILD B C D', "ABCD")
    Path("D.shut").touch()
    environment = clean_environment() | {"XDG_STATE_HOME": str(tmp_path)}
    options = {"env": environment, "text": True, "stdout": subprocess.PIPE}
    with subprocess.Popen([*KUNTUR, "run", "x.dag"], **options) as run:
        wait_for(lambda: "D" in steps())
        run.send_signal(signal.SIGINT)
    Path("D.shut").unlink()
    *failures, _, _ = subprocess.run([*KUNTUR, "run", "x.dag"], **options).stdout.splitlines()
    assert (run.returncode, steps()) == (130, ["A", "D", "D"])
    large, held = sorted(failures)
    assert "cannot run on this machine" in large and "it was held" in held


@real
def test_a_dag_that_pycondor_writes_runs_in_order(pool):
    program = """
        from pycondor import Dagman, Job
        from pycondor.cli import status_generator

        dag = Dagman("whole", submit="submit")
        lines = ["should_transfer_files = NO"]
        first = Job("first", "step", submit="submit", extra_lines=lines, dag=dag)
        first.add_arg("one", retry=2), first.add_arg("two")
        inner = Dagman("inner", submit="submit", dag=dag)
        Job("last", "step", submit="submit", arguments="three", extra_lines=lines, dag=inner)
        inner.add_parent(first)
        dag.build_submit(fancyname=False)
        subprocess.run(["condor_wait", "submit/whole.submit.dagman.log"], check=True)
        print(*next(status_generator("submit/whole.submit.dagman.out"))[0])
        """
    words = [sys.executable, "-c", f"import subprocess\n{dedent(program)}"]
    said = subprocess.check_output(words, env=pool.environment, text=True)
    assert said.splitlines()[-1] == "3 0 0 0 0 0 0"
    assert (sorted(steps()[:2]), steps()[2:]) == (["one", "two"], ["three"])
