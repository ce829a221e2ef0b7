"""`--service`, with a scratch root and a systemctl that only does what it is told."""

import os
import shlex
import sys
from pathlib import Path

import pytest

from kuntur._cli.membership import join
from kuntur._cli.pool import up
from kuntur._errors import KunturError
from kuntur._pool import service
from kuntur._pool.directory import SITE_FOLDER, PoolDirectory
from kuntur._pool.locks import running_pid
from kuntur._pool.service import PoolService
from kuntur._pool.stop import stop_pool
from kuntur._users import name_or_number
from tests.integration.pools import write_script
from tests.integration.shared import NO_JOBS, shared_pool

SYSTEMCTL = """
    echo "$*" >>"$SCRATCH/calls"
    [ "$1" != --user ] || shift
    [ "$1" != "$FAILING" ] || { echo "Failed to $1" >&2; exit 1; }
    case $1 in
        is-active) test -e "$SCRATCH/active" ;;
        start)
            [ -z "$REALLY" ] || [ -e "$SCRATCH/active" ] ||
                eval "$(find "$SCRATCH" -name "$2" -exec sed -n 's/^ExecStart=//p' {} +) --detach"
            touch "$SCRATCH/active" ;;
    esac
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    root = tmp_path / "root"
    for folder in ("run/systemd/system", "bin", "home"):
        (root / folder).mkdir(parents=True)
    write_script(root / "bin/systemctl", SYSTEMCTL)
    monkeypatch.setattr(service, "ROOT", str(root))
    monkeypatch.setenv("PATH", f"{root}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(root / "home"))
    monkeypatch.setenv("SCRATCH", str(root))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return root


@pytest.fixture
def service_of(root, monkeypatch):
    def service_of(uid, folder, config=None):
        monkeypatch.setattr(os, "geteuid", lambda: uid)
        return PoolService(PoolDirectory(Path(folder)), os.environ, config)

    return service_of


def installed(service):
    service.install()
    return service.file.read_text().splitlines()


def test_roots_unit_runs_as_root_from_boot(root, service_of):
    unit = installed(made := service_of(0, SITE_FOLDER))
    assert made.file == root / "etc/systemd/system/kuntur.service" and made.starts_at_boot
    assert {"Delegate=yes", "KillMode=mixed", "WantedBy=multi-user.target"} <= {*unit}
    assert not [line for line in unit if line.startswith(("User=", "StateDirectory"))]
    assert (root / "calls").read_text().splitlines()[1:] == [
        "daemon-reload",
        "enable kuntur.service",
        "start kuntur.service",
    ]


def test_a_users_unit_starts_at_boot_only_if_they_linger(root, service_of):
    unit = installed(made := service_of(0xFFFE, root / "home/.local/state/kuntur/pool"))
    assert made.file == root / "home/.config/systemd/user/kuntur.service"
    assert "WantedBy=default.target" in unit and not made.starts_at_boot
    assert made.undo.startswith("systemctl --user disable --now kuntur.service && rm ")
    (root / "var/lib/systemd/linger" / name_or_number(0xFFFE)).mkdir(parents=True)
    assert made.starts_at_boot


def test_each_folder_has_a_unit_of_its_own(service_of):
    assert len({service_of(0, folder).name for folder in (SITE_FOLDER, "/a/b", "/a-b")}) == 3


def test_systemd_takes_odd_paths_literally(service_of, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/opt/my $venv/python")
    unit = installed(service_of(0, '/srv/100%h ${HOME} "it\'s"\\'))
    folder = r'''"/srv/100%%h $${HOME} \"it's\"\\"'''
    assert f'ExecStart=/usr/bin/env "/opt/my $$venv/python" -P -m kuntur up --dir {folder}' in unit
    assert f"RequiresMountsFor={folder.replace('$$', '$')}" in unit
    with pytest.raises(KunturError, match="a unit cannot name"):
        service_of(0, "/srv/a\nExecStartPre=b")


def test_a_unit_of_the_admins_own_is_left_alone(root, service_of):
    (root / "etc/systemd/system").mkdir(parents=True)
    (root / "etc/systemd/system/kuntur.service").write_text("[Unit]\n")
    with pytest.raises(KunturError, match="was not written by --service"):
        service_of(0, SITE_FOLDER)


def test_settings_must_be_there_at_the_next_boot(service_of):
    with pytest.raises(KunturError, match="could read at each start"):
        service_of(0, SITE_FOLDER, "/dev/stdin")


def test_a_failure_says_where_to_look_and_how_to_undo_it(service_of, monkeypatch):
    monkeypatch.setenv("FAILING", "start")
    with pytest.raises(KunturError, match=r"Failed to start.*journalctl -u kuntur.*disable --now"):
        service_of(0, SITE_FOLDER).install()


def test_a_node_joins_only_where_it_can_be_a_service_and_only_once(
    root, tmp_path, monkeypatch, capsys
):
    with shared_pool(tmp_path / "hosts", NO_JOBS) as manager:
        node = manager.host("node")
        words = [*shlex.split(manager.invite())[2:], "--service", "--dir", str(node.path)]
        words += ["--config", str(node.config)]

        (root / "run/systemd/system").rmdir()
        with pytest.raises(KunturError, match="needs systemd"):
            join.main(words, "join")
        (root / "run/systemd/system").mkdir()
        monkeypatch.setenv("FAILING", "show-environment")
        with pytest.raises(KunturError, match="no service manager answers"):
            join.main(words, "join")
        assert not node.path.exists()

        monkeypatch.delenv("FAILING")
        monkeypatch.setenv("REALLY", "1")
        join.main(words, "join")
        master = running_pid(node.directory, "master")
        join.main(words, "join")
        assert master and running_pid(node.directory, "master") == master
        assert manager.lists("node")
        said = capsys.readouterr().out
        assert said.count("is an execute node") == said.count("To undo this: systemctl") == 2


def test_a_personal_pool_keeps_its_settings_and_is_not_changed_while_it_runs(
    root, tmp_path, monkeypatch, capsys
):
    pool = PoolDirectory(tmp_path / "my pool")
    for name in ("a.conf", "b.conf"):
        (tmp_path / name).write_text("DAEMON_LIST = MASTER COLLECTOR\n")
    words = ["--service", "--dir", str(pool.path)]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REALLY", "1")
    monkeypatch.setenv("_CONDOR_NUM_CPUS", "1")
    try:
        up.main([*words, "--config", "a.conf"], "up")
        assert "does not see _CONDOR_NUM_CPUS" in capsys.readouterr().err
        up.main(words, "up")
        assert str(tmp_path / "a.conf") in pool.config_file.read_text()
        assert "a.conf" in next(root.rglob("kuntur-*.service")).read_text()
        for change in (["--config", "b.conf"], ["--shared"]):
            with pytest.raises(KunturError, match="already running"):
                up.main([*words, *change], "up")
    finally:
        stop_pool(pool)
