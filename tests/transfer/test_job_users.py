import os

import pytest

from kuntur._errors import KunturError
from kuntur._execute.users import JobUsers, SlotUsers
from kuntur.classad._ad import Ad

UIDS = range(1_960_000_000, 1_960_000_002)


def test_two_startds_never_lend_one_uid(tmp_path):
    one, other = SlotUsers(UIDS, tmp_path), SlotUsers(UIDS, tmp_path)
    first, second = one.take("/gone").ids[0], other.take("/gone").ids[0]
    assert {first, second} == set(UIDS)
    for startd in (one, other):
        with pytest.raises(OSError, match="SLOT_UID_RANGE"):
            startd.take("/gone")
    one.give_back(first)
    assert other.take("/gone").ids == (first, first)


@pytest.mark.real
def test_a_uid_is_not_lent_again_while_its_sandbox_is_there(tmp_path):
    slots, sandbox = SlotUsers(UIDS[:1], tmp_path), tmp_path / "sandbox"
    user = slots.take(str(sandbox))
    sandbox.mkdir()
    os.chown(sandbox, *user.ids)
    slots.give_back(user.ids[0])
    with pytest.raises(OSError, match="in use"):
        slots.take("/next")
    sandbox.rmdir()
    assert slots.take("/next") == user


def test_a_uid_with_an_account_is_not_lent(tmp_path):
    with pytest.raises(OSError, match="in use"):
        SlotUsers(range(65534, 65535), tmp_path).take("/gone")


@pytest.mark.parametrize(
    ("user", "is_owner"),
    [("nobody@HERE", True), ("nobody@there", False), ("root@here", False), ("no-such@here", False)],
)
def test_only_an_ordinary_account_of_our_domain_runs_its_own_jobs(tmp_path, user, is_owner):
    chosen = JobUsers("here", SlotUsers(UIDS, tmp_path)).take(Ad.of(User=user), "/gone")
    assert (chosen.name == "nobody", chosen.ids[0] in UIDS) == (is_owner, not is_owner)


def test_a_local_job_of_roots_does_not_run():
    with pytest.raises(KunturError, match="no job of root"):
        JobUsers().take(Ad.of(User="root@here"), "/gone")
