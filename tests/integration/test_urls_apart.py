"""URLs and the cache on root's shared pool: for owners here, and for slot users on another node."""

import errno

import pytest

from kuntur._execute.inputs import LARGE_BYTES
from tests.integration.shared import shared_pool
from tests.integration.two_users import open_folder, unix_user
from tests.urls.plugin import write_plugin
from tests.urls.server import serving

pytestmark = pytest.mark.real

SECRET = "hunter2"
HERE, AWAY = 'requirements = Machine == "manager"', 'requirements = Machine == "away"'


@pytest.fixture(scope="module")
def folder():
    with open_folder() as folder:
        yield folder


@pytest.fixture(scope="module")
def ada(folder):
    with unix_user(folder) as user:
        yield user


@pytest.fixture(scope="module")
def eve(folder):
    with unix_user(folder) as user:
        yield user


@pytest.fixture(scope="module")
def pool(folder, ada, eve):
    plugins = f"FILETRANSFER_PLUGINS = {write_plugin(folder / 'box_plugin')}\n"
    with shared_pool(folder, plugins) as manager:
        manager.joined("away", "--execute", config=f"{plugins}UID_DOMAIN = elsewhere\n")
        yield manager


@pytest.mark.parametrize("scheme", ["file", "box"])
def test_files_are_moved_with_the_permissions_of_the_jobs_user(pool, ada, eve, scheme):
    diary = ada.write("diary", "dear", 0o600)
    job = f"""
        shell = cp diary {scheme}
        transfer_input_files = {scheme}://{diary}
        output_destination = {scheme}://{ada.home}
        {{}}
        queue
    """
    pool.finished(ada.submit(pool, job.format(HERE)))
    assert (ada.home / scheme).stat().st_uid == ada.uid
    for user, where in ((eve, HERE), (ada, AWAY)):
        held = pool.job_when(user.submit(pool, job.format(where)), "JobStatus == 5")
        assert held.integer("HoldReasonCode") == 13
        assert held.integer("HoldReasonSubCode") == (errno.EACCES if scheme == "file" else 1 << 8)


@pytest.mark.parametrize("options", [(), ("-spool",)])
def test_each_user_has_a_cache_of_their_own_though_slot_users_rotate(
    pool, folder, ada, eve, options
):
    (big := folder / "big").write_bytes(bytes(LARGE_BYTES))
    with serving() as server:
        server.files["/x"] = b"x"
        job = f"""
            shell = cat big x | wc -c > n; ls ../*cache || echo closed >> n
            transfer_input_files = {big}, {server.url}/x?key={SECRET}
            transfer_output_remaps = "n = {server.url}/n$(Process)?key={SECRET}"
            leave_in_queue = true
            {AWAY}
            queue 3
        """
        for fetches, (user, other) in enumerate([(ada, eve), (eve, ada)], start=1):
            cluster = user.submit(pool, job, *options)
            jobs = [pool.job_when(cluster, f"JobStatus == 4 && ProcId == {n}") for n in range(3)]
            assert sum(each.integer("BytesRecvd") for each in jobs) == LARGE_BYTES + 1
            assert server.sent["/x"] == fetches
            made = [server.files.pop(f"/n{proc}") for proc in range(3)]
            assert made == [f"{LARGE_BYTES + 1}\nclosed\n".encode()] * 3
            assert SECRET in user.run(pool, "q", "-l", cluster).stdout
            seen = other.run(pool, "q", "-l", cluster).stdout
            assert (f"{server.url}/x" in seen, SECRET in seen) == (True, False)
