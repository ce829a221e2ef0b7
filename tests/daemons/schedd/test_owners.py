import threading

import pytest

from kuntur._errors import KunturError
from kuntur._rpc.identity import Identity, Role
from kuntur._transfer.files import UserFiles
from kuntur._users import user_name
from kuntur.daemons.schedd.owners import Owners
from kuntur.daemons.schedd.owners_logs import OwnersLogs
from kuntur.daemons.schedd.privacy import view_for
from kuntur.daemons.schedd.store import Entry
from tests.daemons.schedd.bench import Bench
from tests.integration.pools import wait_for


async def test_a_shared_schedd_without_root_takes_only_its_own_users_jobs():
    owners = Owners(is_shared=True, kept_apart=False)
    assert await owners.objection(user_name()) is None
    assert "not as root" in str(await owners.objection("someone-else"))


@pytest.mark.parametrize(
    ("name", "role", "sees"),
    [
        ("ada", Role.SUBMIT, True),
        ("root", Role.ADMIN, True),
        ("eve", Role.SUBMIT, False),
        ("ada", Role.READ, False),
    ],
)
def test_only_the_owner_and_admins_see_an_environment(name, role, sees):
    [job] = Bench().submit({"ENV": '"own"'}, Environment='"shared"', Alias='eval("Env")')
    seen = view_for(Identity(name, frozenset({role})))(job.ad)
    assert ["Environment" in seen, "Env" in seen, seen.string("Alias") == "own"] == [sees] * 3
    assert (seen.string("Cmd"), job.ad.string("Environment")) == (job.ad.string("Cmd"), "shared")


def settled(logs, count):
    ids = []
    wait_for(lambda: ids.extend(logs.settle()) or len(ids) >= count)
    return sorted(ids)


async def test_one_owners_hung_log_delays_nobody_else_and_loses_nothing(tmp_path):
    thawed = threading.Event()

    class Hung(UserFiles):
        def open(self, *args, **options):
            thawed.wait()
            return super().open(*args, **options)

    logs = OwnersLogs(lambda owner: Hung() if owner == "eve" else UserFiles(), [])
    try:
        for text in ("1\n", "2\n"):
            events = {(owner, str(tmp_path / owner)): [text] for owner in ("eve", "ada")}
            logs.append(logs.entries_for(events))
        await logs.written("ada")
        assert ((tmp_path / "ada").read_text(), settled(logs, 2)) == ("1\n2\n", [2, 4])
    finally:
        thawed.set()
    assert (settled(logs, 2), (tmp_path / "eve").read_text()) == ([1, 3], "1\n2\n")
    assert not logs.unsettled


def test_a_successor_finishes_each_owners_log_and_drops_a_vanished_owners(tmp_path):
    def files_of(owner):
        if owner == "gone":
            raise KunturError("no account")
        return UserFiles()

    (log := tmp_path / "log").write_text("0\n1\n")
    outbox = [Entry(n, bytes(log), 0, b"%d\n" % n, "ada" if n < 3 else "gone") for n in (1, 2, 3)]
    logs = OwnersLogs(files_of, outbox)
    assert (settled(logs, 3), log.read_text(), logs.unsettled) == ([1, 2, 3], "0\n1\n2\n", False)
