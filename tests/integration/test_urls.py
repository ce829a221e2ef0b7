"""Jobs whose files are at URLs, on a real pool and with a real server."""

import errno
import os
import signal
import subprocess

import psutil
import pytest

from kuntur._execute.inputs import LARGE_BYTES
from tests.integration.pools import running_pool, wait_for, write_script
from tests.integration.startds import joined, slots
from tests.urls.plugin import write_plugin
from tests.urls.server import serving

SECRET = "hunter2hunter2"


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    folder = tmp_path_factory.mktemp("urls")
    plugins = write_plugin(folder / "box_plugin"), folder / "absent_plugin"
    with running_pool(folder, f"FILETRANSFER_PLUGINS = {plugins[0]}, {plugins[1]}") as pool:
        yield pool
    for log in (pool.path / "log").iterdir():
        assert SECRET not in log.read_text()
    assert not os.listdir(pool.path / "execute")


@pytest.fixture
def server():
    with serving() as server:
        yield server


def hold_of(pool, cluster, proc=0):
    job = pool.job_when(cluster, f"JobStatus == 5 && ProcId == {proc}")
    return job.integer("HoldReasonCode"), job.integer("HoldReasonSubCode"), job.string("HoldReason")


def bytes_in(jobs):
    return sum(job.integer("BytesRecvd") for job in jobs)


def movers(pool):
    family = psutil.Process(pool.pid("startd")).children(recursive=True)
    return [each for each in family if "kuntur._urls" in command_of(each)]


def command_of(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def test_a_job_fetches_from_and_uploads_to_a_server_that_drops_its_first_connection(
    pool, server, tmp_path
):
    server.files = {"/in/a%20b.txt": b"web\n", "/run": b"#!/bin/sh\ncat - a* local near > sum\n"}
    server.faults["/in/a%20b.txt"].append("drop")
    server.faults["/out/sum"].append("drop")
    for name in ("local", "near", "typed"):
        (tmp_path / name).write_text(f"{name}\n")
    description = f"""
        executable = {server.url}/run
        input = file://{tmp_path}/typed
        transfer_input_files = {server.url}/in/a%20b.txt?key={SECRET}, local, file://{tmp_path}/near
        transfer_output_remaps = "sum = {server.url}/out/sum?key={SECRET}"
        queue
    """
    [job] = pool.finished(pool.submit(tmp_path, description))
    assert server.files["/out/sum"] == b"typed\nweb\nlocal\nnear\n"
    assert [each.target for each in server.asked_for("/out/sum")] == [f"/out/sum?key={SECRET}"] * 2
    assert len(server.asked_for("/in/a%20b.txt")) == 2
    assert sorted(os.listdir(tmp_path)) == ["job.sub", "local", "near", "typed"]
    assert job.integer("NumJobStarts") == 1
    story = pool.run("logs", f"{job.integer('ClusterId')}.0").stdout
    assert f"a URL was tried again (url: {server.url}/out/sum; failures: 1; last: " in story
    assert f"downloaded (url: {server.url}/in/a%20b.txt; bytes: 4)" in story
    assert f"uploaded (url: {server.url}/out/sum; bytes: 21)" in story


@pytest.mark.parametrize("spooled", [False, True])
def test_output_destination_takes_all_but_the_streams_and_what_is_remapped(
    pool, server, tmp_path, spooled
):
    server.files["/x"] = b"x"
    (tmp_path / "job.sub").write_text(f"""
        shell = mkdir -p d/e; for n in top d/e/f d/home d/near; do cp x $n; done; echo hi; ls y
        transfer_input_files = {server.url}/x
        transfer_output_files = top, d
        transfer_output_remaps = "d/home = home; d/near = file://{tmp_path}/new/"
        output_destination = {server.url}/results?key={SECRET}
        output = out
        error = {server.url}/err
        queue
    """)
    submit = pool.run("submit", "-terse", *["-spool"] * spooled, "job.sub", cwd=tmp_path)
    cluster = int(submit.stdout.split(".")[0])
    if spooled:
        pool.job_when(cluster, "JobStatus == 4")
        pool.run("transfer_data", cluster)
    else:
        pool.finished(cluster)
    assert server.files.keys() == {"/x", "/results/top", "/results/d/e/f", "/err"}
    assert b"No such file" in server.files["/err"]
    assert sorted(os.listdir(tmp_path)) == ["home", "job.sub", "new", "out"]
    assert os.listdir(tmp_path / "new") == ["near"]
    assert (tmp_path / "out").read_text() == "hi\n"


def test_a_failure_holds_the_job_with_its_cause_and_no_secret(pool, server, tmp_path):
    server.faults["/sly"].append((302, {"Location": f"file://{tmp_path}/job.sub"}))
    server.faults["/full"].append(403)
    url = server.url.replace("//", f"//ada:{SECRET}@")
    description = f"""
        shell = touch made; echo done; echo $KEY is refused >&2; exit 3
        environment = KEY={SECRET}
        transfer_output_files = made
        log = log
        output = out.$(Process)
        transfer_input_files = $(source)?key={SECRET}
        transfer_output_remaps = "made = {url}/full#{SECRET}"
        queue source in (
            {url}/missing
            {url}/sly
            box://{tmp_path}/missing
            box://crash
            file://{tmp_path}/job.sub
        )
    """
    cluster = pool.submit(tmp_path, description)
    crash = "Exited with code 3: ... is refused"
    expected = [
        (13, errno.ENOENT, f"Cannot download {server.url}/missing on slot", "404 Not Found"),
        (13, errno.EPERM, "Cannot download", "a redirect from http to file is not followed"),
        (13, 1 << 8, "Cannot download box:", f"{tmp_path}/missing is missing, for the key ..."),
        (13, 7 << 8, "Cannot download box://crash", "exited with code 7: no luck with ..."),
        (12, errno.EACCES, f"{crash}; then cannot upload made to {server.url}/full", "Forbidden"),
    ]
    for proc, (code, subcode, start, end) in enumerate(expected):
        *codes, reason = hold_of(pool, cluster, proc)
        assert codes == [code, subcode], reason
        assert reason.startswith(start)
        assert reason.endswith(end)
    assert (tmp_path / "out.4").read_text() == "done\n"
    wait_for(lambda: (tmp_path / "log").read_text().count("Job was held") == len(expected))
    assert SECRET not in (tmp_path / "log").read_text()


def test_plugins_serve_other_schemes_and_a_job_may_bring_its_own(pool, tmp_path):
    [slot] = pool.collector.query("Machine", "PartitionableSlot")
    assert slot.string("HasFileTransferPluginMethods") == "box,crate,file,http,https"
    assert "absent_plugin: it cannot be run" in slot.string("FileTransferPluginsError")
    write_plugin(tmp_path / "mine").chmod(0o644)
    (tmp_path / "there").mkdir()
    for name in "ab":
        (tmp_path / name).write_text(name)
    description = f"""
        shell = cat a b > both
        transfer_plugins = own = mine
        transfer_input_files = box://{tmp_path}/a, own://{tmp_path}/b
        output_destination = CRATE://{tmp_path}/there
        queue
    """
    pool.finished(pool.submit(tmp_path, description))
    assert {each.name: each.read_text() for each in (tmp_path / "there").iterdir()} == {
        "both": "ab"
    }


@pytest.mark.real
def test_a_scheme_that_no_machine_serves_holds_the_job(pool, tmp_path):
    description = f"shell = true\ntransfer_input_files = s3://bucket/x?key={SECRET}\nqueue"
    code, subcode, reason = hold_of(pool, pool.submit(tmp_path, description))
    assert (code, subcode) == (13, errno.EPROTONOSUPPORT)
    assert reason.startswith("No machine in the pool serves URLs of the scheme 's3'")


def test_a_machine_that_lacks_a_scheme_holds_the_job_before_it_runs(pool, tmp_path):
    description = f"""
        shell = touch {tmp_path}/ran
        output_destination = s3://bucket/x?key={SECRET}
        +Requirements = true
        +WantTransferPluginMethods = undefined
        queue
    """
    code, _, reason = hold_of(pool, pool.submit(tmp_path, description))
    assert code == 13
    assert "no plugin for the s3 of s3://bucket/x; it serves box, crate, file" in reason
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("key", ["transfer_input_files", "output"])
def test_removing_a_job_ends_its_transfer(pool, server, tmp_path, key):
    server.faults["/slow"].append("stall")
    cluster = pool.submit(tmp_path, f"shell = true\n{key} = {server.url}/slow\nqueue")
    wait_for(lambda: server.requests)
    assert movers(pool)
    pool.run("rm", cluster)
    wait_for(lambda: not movers(pool) and not pool.queued(cluster), seconds=30)


@pytest.mark.parametrize("action", ["hold", "rm"])
def test_a_stopped_job_uploads_its_streams_and_nothing_else(pool, server, tmp_path, action):
    description = f"""
        shell = touch made; echo so far; touch {tmp_path}/begun; exec sleep 600
        output = {server.url}/out
        output_destination = {server.url}/results
        queue
    """
    cluster = pool.submit(tmp_path, description)
    wait_for((tmp_path / "begun").exists)
    pool.run(action, cluster)
    wait_for(lambda: server.files == {"/out": b"so far\n"})


@pytest.mark.real
def test_an_admin_can_bound_transfers_or_turn_urls_off(pool, server, tmp_path):
    server.faults["/slow"].append("stall")
    hasty = {"MAX_FILE_TRANSFER_PLUGIN_LIFETIME": 1, "START": "TARGET.Hasty =?= true"}
    description = f"""
        shell = true
        transfer_input_files = {server.url}/slow
        requirements = regexp("@hasty", Name)
        +Hasty = true
        queue
    """
    with joined(pool, "hasty", **hasty):
        assert hold_of(pool, pool.submit(tmp_path, description))[:2] == (13, errno.ETIME)
    with joined(pool, "closed", ENABLE_URL_TRANSFERS=False, START=False):
        assert slots(pool, "closed")[0].evaluate("HasFileTransferPluginMethods") == ""


def test_a_cached_url_is_never_stale_nor_changed_by_a_job(pool, server, tmp_path):
    write_script(tmp_path / "spoil", "cat data; echo spoilt > data")
    description = f"""
        executable = spoil
        transfer_input_files = {server.url}/data
        transfer_output_files = ""
        output = out.$(Process)
        queue 3
    """
    for fetches, text in enumerate(["old", "new"], start=1):
        server.files["/data"] = text.encode()
        pool.finished(pool.submit(tmp_path, description))
        assert [(tmp_path / f"out.{proc}").read_text() for proc in range(3)] == [text] * 3
        assert server.sent["/data"] == 3 * fetches


def test_nor_is_a_large_file_from_the_schedd(pool, tmp_path):
    (tmp_path / "set").mkdir()
    big = tmp_path / "set/big"
    description = """
        shell = head -c 3 set/big; echo spoilt > set/big
        should_transfer_files = YES
        transfer_input_files = set
        output = out.$(Process)
        queue 3
    """
    for text in ("old", "new"):
        # Only its ctime tells the two apart.
        big.write_text(text.ljust(LARGE_BYTES))
        os.utime(big, (1000, 1000))
        jobs = pool.finished(pool.submit(tmp_path, description))
        assert [(tmp_path / f"out.{proc}").read_text() for proc in range(3)] == [text] * 3
        assert bytes_in(jobs) == LARGE_BYTES


@pytest.mark.real
def test_what_a_checkpoint_kept_takes_the_place_of_an_input(pool, server, tmp_path):
    server.files["/small"] = b"input"
    (tmp_path / "big").write_bytes(bytes(LARGE_BYTES))
    script = f"""
        [ -e again ] && mkdir {tmp_path}/up && exec sleep 600
        [ -e began ] && exec cat big small
        echo kept | tee big small began again > /dev/null; exit 85
    """
    write_script(tmp_path / "job.sh", script)
    description = f"""
        executable = job.sh
        transfer_input_files = big, {server.url}/small
        checkpoint_exit_code = 85
        transfer_checkpoint_files = big, small, began
        transfer_output_files = ""
        output = out
        queue
    """
    cluster = pool.submit(tmp_path, description)
    wait_for((tmp_path / "up").exists)
    pool.run("vacate_job", cluster)
    pool.finished(cluster)
    assert (tmp_path / "out").read_text() == "kept\nkept\n"


@pytest.mark.real
@pytest.mark.parametrize("is_url", [True, False])
def test_fifty_jobs_that_share_100_mb_move_it_once(pool, server, tmp_path, is_url):
    server.files["/data"] = data = os.urandom(1_000_000) * 100
    (tmp_path / "data").write_bytes(data)
    description = f"""
        shell = cksum < data
        should_transfer_files = YES
        transfer_input_files = {f"{server.url}/data" if is_url else "data"}
        output = out.$(Process)
        queue 50
    """
    jobs = pool.finished(pool.submit(tmp_path, description))
    assert (bytes_in(jobs), server.sent["/data"]) == (len(data), len(data) * is_url)
    right = subprocess.run(["cksum"], input=data, capture_output=True, check=True).stdout
    assert [path.read_bytes() for path in tmp_path.glob("out.*")] == [right] * 50
    (tmp_path / "data").unlink()


@pytest.mark.real
def test_a_startd_that_was_killed_leaves_no_cache_behind(pool, server, tmp_path):
    server.files["/x"] = b"x"
    description = f"shell = cat x\ntransfer_input_files = {server.url}/x\noutput = out\nqueue"
    pool.finished(pool.submit(tmp_path, description))
    assert list(pool.path.glob("execute/*cache/*"))
    os.kill(pool.pid("startd"), signal.SIGKILL)
    wait_for(lambda: not list(pool.path.glob("execute/*cache")))
    pool.finished(pool.submit(tmp_path, description))
    assert (tmp_path / "out").read_text() == "x"
