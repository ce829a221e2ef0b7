import os
from pathlib import Path

import pytest

from kuntur._boinc.accounts import Account
from kuntur._boinc.folder import ClientFolder
from kuntur._boinc.launch import find_client, plan_launch
from kuntur._config.knobs import StartdSettings
from kuntur._config.reader import read_config
from kuntur._config.values import fill
from kuntur._errors import KunturError
from tests.cli.boinc import IS_ROOT, NOBODY, data_folder


@pytest.fixture
def folder(tmp_path):
    with ClientFolder(data_folder(tmp_path / "data")) as opened:
        yield opened


def plan(folder, **knobs):
    knobs = {"Executable": "/bin/true"} | knobs
    environ = {f"_CONDOR_BOINC_{name}": value for name, value in knobs.items()}
    config = read_config(None, environ, subsystem="STARTD", local_dir=folder.path.parent)
    return plan_launch(fill(StartdSettings, config), folder)


def test_it_runs_as_the_folders_owner_and_no_key_is_on_its_command_line(folder):
    folder.add_account(Account("https://a.example/", "old"))
    folder.add_account(kept := Account("https://b.example/", "kept"))
    launch = plan(folder, Arguments="--attach_project a.example new --daemon -x", Environment="A=b")
    assert launch.accounts == {kept, Account("https://a.example/", "new")}
    assert " ".join(launch.arguments) == (
        "--redirectio --gui_rpc_unix_domain --no_info_fetch --no_gpus -x"
    )
    assert launch.ids[:1] == ([NOBODY] if IS_ROOT else [])
    assert launch.environment.keys() == {"PATH", "HOME", "A"}


def test_a_log_of_the_admins_choice_is_not_redirected(folder):
    launch = plan(folder, Output="out")
    assert (launch.output, "--redirectio" in launch.arguments) == ("out", False)


@pytest.mark.parametrize(
    ("knobs", "complaint"),
    [
        ({"Owner": "root"}, "would run as root"),
        ({"Owner": "0"}, "would run as root"),
        ({"Owner": "9" * 30}, "does not exist"),
        ({"Owner": "daemon"}, "does not belong to its user" if IS_ROOT else "only root can"),
        ({"Executable": "/no/boinc"}, "does not exist"),
        ({"Executable": "/etc/passwd"}, "is not an executable file"),
    ],
)
def test_what_cannot_be_launched(folder, knobs, complaint):
    with pytest.raises(KunturError, match=complaint):
        plan(folder, **knobs)


def test_a_folder_of_roots_is_refused():
    complaint = "would run as root" if IS_ROOT else "does not belong to its user"
    with ClientFolder(Path("/usr/bin")) as roots, pytest.raises(KunturError, match=complaint):
        plan(roots)


def test_the_client_is_found_on_the_path_or_its_installer_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    os.symlink("/bin/true", tmp_path / "dnf")
    with pytest.raises(KunturError, match="`sudo dnf install boinc-client`"):
        find_client(None)
    os.symlink("/bin/true", tmp_path / "boinc")
    assert find_client(None) == f"{tmp_path}/boinc"
