"""Clients that are missing, crash, hang or talk nonsense. Each is reported, and harms no job."""

import os
from textwrap import dedent

import pytest

from kuntur.classad._values import literal
from tests.integration.backfilled import (
    as_config,
    backfill_knobs,
    backfilled_pool,
    client_folder,
    open_folder,
    processes_in,
)
from tests.integration.confined import gated_jobs
from tests.integration.pools import wait_for

pytestmark = pytest.mark.real

KEY = "5ecre7key"
# It leaves a child, and answers each request with the bytes of the file beside it.
ANSWERING = """\
    #!/usr/bin/python3 -IS
    import os, socket, sys
    os.posix_spawn("/bin/sleep", ["sleep", "600"], {}, setsid=True)
    if os.path.exists("boinc_socket"):
        os.unlink("boinc_socket")
    listener = socket.socket(socket.AF_UNIX)
    listener.bind("boinc_socket")
    listener.listen()
    connection = listener.accept()[0]
    while connection.recv(1000):
        connection.sendall(open(sys.argv[0] + ".answer", "rb").read())
"""


@pytest.fixture(scope="module")
def top():
    with open_folder() as top:
        yield top


@pytest.fixture(scope="module")
def pool(top):
    with backfilled_pool(top, {}) as pool:
        yield pool
    assert not [log for log in pool.path.glob("log/*") if KEY in log.read_text()]


@pytest.fixture
def reports(pool, top, tmp_path):
    """Call it with what the ad is to say, and the client's script, answer or knobs."""
    folder, client = client_folder(top / tmp_path.name), top / f"{tmp_path.name}.client"

    def check(words, script="#!/bin/sh\n", answer=b"", **knobs):
        client.write_text(dedent(script))
        client.chmod(0o755)
        client.with_name(f"{client.name}.answer").write_bytes(answer)
        client.with_name(f"{client.name}.answer").chmod(0o644)
        attach = f"--attach_project http://127.0.0.1:1/ {KEY}"
        usual = {"BOINC_Executable": client, "BOINC_Arguments": attach}
        pool.configure(as_config(backfill_knobs(folder) | usual | knobs))
        ad = pool.machine(f"regexp({literal(words)}, BackfillFault)")
        with gated_jobs(pool, tmp_path) as jobs:
            jobs.start("true", request_cpus=4).finished()
        return ad.string("BackfillFault")

    check.folder = folder
    yield check
    pool.configure("")
    pool.machine('State == "Unclaimed"')
    assert not processes_in(folder)


def test_a_missing_client(reports):
    assert "install the client" in reports("does not exist", BOINC_Executable="/no/boinc")


def test_a_missing_folder(reports):
    assert "/no/folder" in reports("cannot open BOINC's folder", BOINC_InitialDir="/no/folder")


def test_a_client_that_cannot_be_run(reports):
    reports("cannot be run from .*Exec format error", "no program")


def test_a_crash_loop_slows_down_and_does_not_show_the_key(reports, pool):
    script = "#!/bin/sh\necho >>starts\ngrep authenticator account_*.xml >&2\nexit 3\n"
    assert "(account key)" in reports("exited with code 3", script)
    wait_for(lambda: len((reports.folder / "starts").read_text()) >= 4)
    waits = (pool.path / "log/StartLog").read_text().split("BOINC will be tried again")[-3:]
    first, second = (float(text.split("seconds=")[1].split()[0]) for text in waits[1:])
    assert second == 2 * first


def test_a_client_that_answers_its_arguments_with_its_usage(reports):
    reports("does not understand BOINC_Arguments", "#!/bin/sh\necho '  --version  show'\nexit 1\n")


def test_a_client_that_hangs(reports):
    reports("did not answer in 0.5 s", ANSWERING, BOINC_NOT_RESPONDING_TIMEOUT=0.5)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (b"\xff<<\3", "is not XML"),
        (b"<boinc_gui_rpc_reply><unauthorized/></boinc_gui_rpc_reply>\3", "refuses auth1"),
        (b"x" * (17 << 20), "is over 16 MB"),
    ],
    ids=["garbage", "refusal", "flood"],
)
def test_a_client_that_talks_nonsense(reports, answer, words):
    reports(words, ANSWERING, answer)


def test_it_never_runs_as_root_nor_writes_where_its_user_cannot(reports, top):
    os.symlink(top / "roots-file", reports.folder / "stdoutdae.txt")
    reports("cannot write .*Permission denied")
    assert not (top / "roots-file").exists()


def test_a_folder_of_roots_is_refused(reports, top):
    reports("would run as root", BOINC_InitialDir=top)
