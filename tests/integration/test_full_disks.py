"""A full disk pauses a daemon or holds a job, says why, and spoils nothing."""

import subprocess
from contextlib import ExitStack, suppress
from functools import partial

import pytest

from tests.integration.confined import QuickPool, gated_jobs
from tests.integration.pools import running_pool, wait_for
from tests.integration.test_faults import events

pytestmark = pytest.mark.real

MB = 1 << 20


@pytest.fixture
def small_disk(tmp_path):
    with ExitStack() as mounts:

        def mount(name, megabytes):
            (folder := tmp_path / name).mkdir()
            options = f"size={megabytes}m,mode=0700"
            subprocess.run(["mount", "-t", "tmpfs", "-o", options, "small", folder], check=True)
            mounts.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
            return folder

        yield mount


def fill(folder):
    with suppress(OSError), open(folder / "filler", "wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    return folder / "filler"


def test_the_pool_pauses_while_its_own_disk_is_full_and_loses_nothing(small_disk, tmp_path):
    disk = small_disk("disk", 16)
    with (
        running_pool(disk, f"EXECUTE = {tmp_path}/execute", QuickPool) as pool,
        gated_jobs(pool, tmp_path) as jobs,
    ):
        pids = [pool.pid(name) for name in ("collector", "negotiator", "schedd", "startd")]
        job = jobs.start("pause; echo done", log="log").ready()
        job.when("JobStatus == 2")
        filler = fill(disk)
        jobs.open_gate()
        said = wait_for(lambda: pool.run("q", check=False).stderr, "the schedd to pause")
        assert "the schedd has paused" in said and "disk is full" in said
        (tmp_path / "more.sub").write_text("executable = /bin/true\nqueue")
        refused = pool.run("submit", "more.sub", cwd=tmp_path, check=False)
        assert refused.returncode == 1 and "disk is full" in refused.stderr
        assert ("005", 0) not in events(job.folder / "log")

        filler.unlink()
        wait_for(lambda: not pool.run("q", check=False).stderr, "the schedd to go on")
        job.finished()
        assert (events(job.folder / "log")["005", 0], job.read("out")) == (1, "done\n")
        jobs.start("true").finished()
        assert len(pool.run("history", "-af", "ClusterId").stdout.split()) == 2
        assert pids == [pool.pid(name) for name in ("collector", "negotiator", "schedd", "startd")]


def test_a_job_whose_files_do_not_fit_on_either_side_is_held(small_disk, tmp_path):
    execute, results = small_disk("execute", 16), small_disk("results", 1)
    (tmp_path / "input").write_bytes(bytes(2 * MB))
    (results / "copy").write_text("the last good one")
    with (
        running_pool(tmp_path, f"EXECUTE = {execute}", QuickPool) as pool,
        gated_jobs(pool, tmp_path) as jobs,
    ):
        (room := execute / "room").write_bytes(bytes(MB))
        filler = fill(execute)
        room.unlink()
        job = jobs.start(
            "cp input copy",
            should_transfer_files="YES",
            transfer_input_files=tmp_path / "input",
            transfer_output_files="copy",
            transfer_output_remaps=f'"copy = {results}/copy"',
        )
        enlarge = partial(subprocess.run, ["mount", "-o", "remount,size=4m", results], check=True)
        for code, make_room in ((13, filler.unlink), (12, enlarge)):
            held = job.when(f"HoldReasonCode == {code}")
            assert "No space left on device" in held.string("HoldReason")
            assert {path.name: path.read_text() for path in results.iterdir()} == {
                "copy": "the last good one"
            }
            make_room()
            pool.run("release", job.cluster)
        pool.finished(job.cluster)
        assert (results / "copy").read_bytes() == bytes(2 * MB)
