"""Machines that fail jobs, and jobs that fail, on a pool of two startds."""

import pytest

from tests.integration.pools import running_pool, wait_for, write_script
from tests.integration.startds import joined, slots


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    config = "NUM_CPUS = 2\nSTARTD_NAME = sound\nBLACK_HOLE_SECONDS = 5"
    with running_pool(tmp_path_factory.mktemp("pool"), config) as pool, joined(pool, "suspect"):
        yield pool


def sweep(pool, folder, body, rest):
    """The script has its row as $1, and `here` tells whether it is on the suspect."""
    here = "here() { case $_CONDOR_SCRATCH_DIR in */execute.suspect/*) ;; *) false ;; esac; }"
    write_script(folder / "job.sh", f"{here}\n{body}")
    # Each sweep has a shape of its own, so that no test inherits another's experiment.
    own = f'requirements = TARGET.Name != "{folder.name}"'
    return pool.submit(folder, f"executable = job.sh\narguments = $(Process)\n{own}\n{rest}")


def is_resting(pool, name="suspect"):
    return any(slot.is_true("Resting") for slot in slots(pool, name))


@pytest.mark.real
def test_broken_rows_rest_no_machine(pool, tmp_path):
    cluster = sweep(
        pool, tmp_path, "[ $1 -lt 10 ] || [ $1 -ge 60 -a $(($1 % 2)) = 0 ]", "queue 120"
    )
    assert sum(job.integer("ExitCode") for job in pool.finished(cluster)) == 80
    assert not is_resting(pool) and not is_resting(pool, "sound")


def test_a_retry_goes_to_another_machine(pool, tmp_path):
    rest = 'rank = regexp("suspect", TARGET.Name)\nmax_retries = 1\nqueue'
    [job] = pool.finished(sweep(pool, tmp_path, "! here", rest))
    assert [job.evaluate(name) for name in ("ExitCode", "NumJobStarts", "AvoidStartds")] == [
        0,
        2,
        "suspect",
    ]


@pytest.mark.parametrize(
    ("body", "rest", "reason"),
    [
        ("! here", "", "exited with code 1"),
        pytest.param("! here", "max_retries = 1", "exited with code 1", marks=pytest.mark.real),
        pytest.param(
            "here || touch result",
            "should_transfer_files = YES\ntransfer_output_files = result",
            "was held",
            marks=pytest.mark.real,
        ),
    ],
)
def test_a_black_hole_is_rested_until_the_admin_ends_that(pool, tmp_path, body, rest, reason):
    cluster = sweep(pool, tmp_path, f"here || sleep 0.02; {body}", f"{rest}\nqueue 600")
    wait_for(lambda: is_resting(pool), "the rest")
    pool.run("rm", cluster)
    ran = [job.string("LastRemoteHost") for job in wait_for(lambda: ended(pool, cluster))]
    assert sum(host.endswith("@suspect") for host in ran) < 40
    shown = pool.run("status").stdout
    assert "Resting" in shown and "suspect is resting for another" in shown and reason in shown
    pool.run("drain", "-cancel", "suspect")
    [job] = pool.finished(sweep(pool, tmp_path, "here", 'rank = regexp("suspect", Name)\nqueue'))
    assert (job.integer("ExitCode"), is_resting(pool)) == (0, False)


def ended(pool, cluster):
    return not pool.queued(cluster) and pool.finished(cluster)


@pytest.mark.real
def test_a_mended_machine_returns_to_work_by_itself(new_pool, tmp_path):
    pool = new_pool("NUM_CPUS = 2\nBLACK_HOLE_SECONDS = 1\nBLACK_HOLE_REST = 2")
    body = f"sleep 0.05; ! here || {{ [ -e {tmp_path}/mended ] && echo >> {tmp_path}/worked; }}"
    (tmp_path / "worked").touch()
    with joined(pool, "suspect"):
        sweep(pool, tmp_path, body, "queue 2000")
        wait_for(lambda: "resting" in (pool.path / "log/StartLog.suspect").read_text(), "the rest")
        (tmp_path / "mended").touch()
        wait_for(lambda: len((tmp_path / "worked").read_text()) > 20, "its return")
