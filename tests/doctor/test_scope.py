"""When a pool gets a scope. A script plays systemd-run; test_systemd.py has the real one."""

import os
import socket

import pytest

from kuntur._pool import systemd
from tests.doctor.conftest import SESSION
from tests.integration.pools import write_script


@pytest.fixture
def prefix(machine, monkeypatch):
    def prefix(config="", uid=1000, systemd_run="exit 0"):
        monkeypatch.setattr(os, "geteuid", lambda: uid)
        write_script(machine.root / "systemd-run", systemd_run)
        environ = machine.patient(config).environ
        environ["PATH"] = f"{machine.root}:{environ['PATH']}"
        return systemd.scope_prefix(machine.pool, environ, str(machine.root))

    return prefix


@pytest.fixture
def login(machine):
    machine.v2(own=SESSION)
    machine.systemd()


def test_a_user_asks_their_own_manager_and_root_the_systems(login, machine, prefix):
    assert prefix()[:3] == ["systemd-run", "--user", "--scope"]
    assert prefix(uid=0)[:2] == ["systemd-run", "--scope"]
    assert "--property=Delegate=yes" in prefix("BASE_CGROUP = htcondor")
    (machine.root / "run/user/1000").mkdir(parents=True)
    assert f"XDG_RUNTIME_DIR={machine.root}/run/user/1000" in prefix()


def test_without_systemd_nothing_is_read_or_run(machine, prefix):
    machine.v2(own=SESSION)
    assert prefix("not a setting", systemd_run=f"touch {machine.root}/ran") == []
    assert not (machine.root / "ran").exists()


@pytest.mark.parametrize(
    "config", ["BASE_CGROUP =", "STARTD.BASE_CGROUP = /batch", "DAEMON_LIST = MASTER SCHEDD"]
)
def test_a_pool_that_would_not_use_a_scope_gets_none(login, prefix, config):
    assert prefix(config) == []


def test_a_delegated_cgroup_is_not_left(login, prefix, monkeypatch):
    monkeypatch.setattr(os, "getxattr", lambda _path, _name: b"1")
    assert prefix() == []


def test_on_v1_only_root_gains_by_a_scope(machine, prefix):
    machine.v1(own=SESSION)
    machine.systemd()
    machine.write({f"sys/memory{SESSION}/memory.limit_in_bytes": "9223372036854771712\n"})
    assert (bool(prefix()), bool(prefix(uid=0))) == (False, True)


@pytest.mark.parametrize(
    ("file", "text", "may_leave"),
    [
        (f"{SESSION}/memory.max", "max\n", True),
        (f"{SESSION}/cpu.max", "max 100000\n", True),
        ("/user.slice/user-1000.slice/memory.max", "1000000\n", True),
        (f"{SESSION}/memory.max", "1000000\n", False),
        (f"{SESSION}/cpu.max", "50000 100000\n", False),
    ],
)
def test_a_scope_is_no_way_out_of_a_limit(login, machine, prefix, file, text, may_leave):
    machine.write({f"sys{file}": text})
    assert bool(prefix()) == may_leave


@pytest.mark.parametrize("script", ["echo No bus >&2; exit 1", "exec sleep 100"])
def test_if_systemd_run_fails_the_pool_starts_plainly(login, prefix, capfd, monkeypatch, script):
    monkeypatch.setattr(systemd, "_ANSWER_SECONDS", 0.2)
    assert prefix(systemd_run=script) == []
    assert capfd.readouterr() == ("", "")


def test_only_a_users_manager_that_does_not_linger_ends_at_logout(machine, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 987654)
    machine.write({"proc/7/cgroup": "0::/user.slice/user@987654.service/app.slice/a.scope"})
    machine.write({"proc/8/cgroup": f"0::{SESSION}"})
    assert "enable-linger" in systemd.logout_warning(7, str(machine.root)).remedy
    assert systemd.logout_warning(8, str(machine.root)) is None
    machine.write({"var/lib/systemd/linger/987654": ""})
    assert systemd.logout_warning(7, str(machine.root)) is None


def test_readiness_reaches_an_abstract_socket():
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("")
        systemd.announce_readiness(f"@{manager.getsockname()[1:].decode()}")
        assert manager.recv(100, socket.MSG_DONTWAIT) == b"READY=1"
