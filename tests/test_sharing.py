"""Setting up a folder for a shared pool, with no daemon."""

import os
import sys

import pytest

from kuntur._client.membership import Invitation
from kuntur._errors import KunturError
from kuntur._pool import keys, papers
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.joining import join_pool
from kuntur._pool.membership import Kind, Membership
from kuntur._pool.setup import prepare_pool, record_membership
from kuntur._pool.sharing import out_of_reach
from tests.integration.two_users import open_folder


@pytest.fixture
def pool(tmp_path):
    prepare_pool(pool := PoolDirectory(tmp_path / "pool"), None, {})
    return pool


def invitation_to(pool):
    return Invitation("127.0.0.1:1", (pool.keys / "ca.pem").read_bytes(), f"a.b.{'c' * 86}")


def test_a_python_or_a_pool_that_others_cannot_reach_is_warned_of(monkeypatch):
    with open_folder() as folder:
        (home := folder / "home").mkdir(mode=0o700)
        pool = PoolDirectory(home)
        for file in (home / "python", pool.config_file):
            file.touch()
            file.chmod(0o755)
        (folder / "python").symlink_to(home / "python")
        monkeypatch.setattr(sys, "executable", str(folder / "python"))
        python, place = (warning.cause for warning in out_of_reach(pool))
        assert python.startswith(f"{home} is closed") and str(pool.bin) in python
        assert place.startswith(f"{home} is closed")
        home.chmod(0o711)
        assert not any(f"{home} is" in warning.cause for warning in out_of_reach(pool))


@pytest.mark.real
@pytest.mark.parametrize(
    ("mode", "owner", "said"), [(0o700, 0, "holds .ssh"), (0o1777, 0, "holds"), (0o755, 1, "uid 1")]
)
def test_root_opens_no_folder_that_has_another_use(pool, tmp_path, mode, owner, said):
    (home := tmp_path / "home").mkdir()
    (home / ".ssh").mkdir()
    home.chmod(mode)
    os.chown(home, owner, 0)
    with pytest.raises(KunturError, match=said):
        prepare_pool(PoolDirectory(home), None, {}, shared=True)
    with pytest.raises(KunturError, match=said):
        join_pool(PoolDirectory(home), invitation_to(pool), None, None, {})
    assert (home.stat().st_mode & 0o7777, os.listdir(home)) == (mode, [".ssh"])
    warnings = prepare_pool(pool, None, {}, shared=True)
    assert "reach the pool" in warnings[-1].cause


def test_another_pools_invitation_leaves_a_nodes_settings_alone(pool, tmp_path):
    record_membership(pool, Membership(Kind.EXECUTE, "node", "127.0.0.1:1"))
    keys.create_keys(other := PoolDirectory(tmp_path))
    (settings := tmp_path / "other.conf").write_text("START = false\n")
    before = pool.config_file.read_bytes()
    with pytest.raises(KunturError, match="belongs to another pool"):
        join_pool(pool, invitation_to(other), None, str(settings), {})
    assert pool.config_file.read_bytes() == before


def test_two_daemons_that_make_the_local_key_at_once_get_the_same(pool, monkeypatch):
    (pool.keys / "local.key").unlink()
    rivals, make = [], keys._new_signing_key

    def overtaken():
        monkeypatch.undo()
        rivals.append(keys.local_key(pool))
        return make()

    monkeypatch.setattr(keys, "_new_signing_key", overtaken)
    assert [keys.local_key(pool)] == rivals


def test_the_token_that_shows_a_renewal_is_done_is_stored_last(pool):
    with pytest.raises(FileNotFoundError):  # There is no folder for the reader's.
        papers.store_tokens(pool, {"startd-to-collector": "new", "reader-to-collector": "new"})
    assert pool.token_file("startd", "collector").read_text() != "new"


@pytest.mark.parametrize(
    "form",
    [
        "Run this by 2030-01-01 10:00 on each machine that is to run jobs.\nkuntur join {} {}{}\n",
        "> kuntur join {}\n> {}\n> {}\n",
        "```\nsudo kuntur join {} \\\n  {}{}\n```\n",
    ],
)
def test_an_invitation_is_found_in_a_message(pool, form):
    address, code = (invitation := invitation_to(pool)).words
    assert Invitation.parse(form.format(address, code[:70], code[70:])) == invitation
