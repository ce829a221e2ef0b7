"""How the client is to be started, or why it cannot be. Each function blocks."""

import os
import pwd
import shutil
from pathlib import Path
from typing import NamedTuple

from kuntur._boinc.accounts import Account
from kuntur._boinc.arguments import sort_arguments
from kuntur._boinc.folder import ERROR, OUTPUT, ClientFolder
from kuntur._config.knobs import StartdSettings
from kuntur._errors import KunturError
from kuntur._text import excerpt

_PATH = "/usr/local/bin:/usr/bin:/bin"
_INSTALLERS = {
    "apt-get": "sudo apt-get install boinc-client",
    "dnf": "sudo dnf install boinc-client",
    "zypper": "sudo zypper install boinc-client",
    "pacman": "sudo pacman -S boinc-nox",
}


class Launch(NamedTuple):
    executable: str
    arguments: list[str]
    environment: dict[str, str]
    # The user's id and then its groups', or none if it is our own.
    ids: list[int]
    # From the folder, unless they are absolute.
    output: str
    error: str
    # Those that the folder has, and those that it is to get.
    accounts: frozenset[Account]


def find_client(named: Path | None) -> str:
    if found := shutil.which(named or "boinc"):
        return os.path.abspath(found)
    if named:
        problem = "is not an executable file" if os.path.exists(named) else "does not exist"
        cause = f"BOINC_Executable = {excerpt(str(named), 200)} {problem}"
    else:
        cause = "the BOINC client is not installed"
    commands = [command for tool, command in _INSTALLERS.items() if shutil.which(tool)]
    how = f"with `{commands[0]}`" if commands else "from https://boinc.berkeley.edu/"
    raise KunturError(cause, remedy=f"install the client {how}, or set BOINC_Executable to it")


def user_named(name: str) -> pwd.struct_passwd:
    """One whom the client may run as. It runs what it downloads, so that is never root."""
    try:
        user = pwd.getpwuid(int(name)) if name.isdecimal() else pwd.getpwnam(name)
    except (KeyError, OverflowError):
        remedy = "set BOINC_Owner to a user who exists, such as boinc or nobody"
        raise KunturError(f"BOINC's user {excerpt(name)} does not exist", remedy=remedy) from None
    if user.pw_uid == 0:
        remedy = "give its folder to another user, such as boinc or nobody, and set BOINC_Owner"
        raise KunturError("BOINC would run as root, which it never does", remedy=remedy)
    if os.geteuid() not in (0, user.pw_uid):
        remedy = "remove BOINC_Owner, or start the pool as root"
        raise KunturError(f"only root can run BOINC as {user.pw_name}", remedy=remedy)
    return user


def plan_launch(settings: StartdSettings, folder: ClientFolder) -> Launch:
    """It changes nothing."""
    executable, ids = find_client(settings.boinc_executable), _ids(settings.boinc_owner, folder)
    folder.settings()
    given = sort_arguments(settings.boinc_arguments or ())
    accounts = {each.file_name: each for each in (*folder.accounts(), *given.accounts)}
    arguments = ["--gui_rpc_unix_domain", "--no_info_fetch", "--no_gpus", *given.passed]
    if not (settings.boinc_output or settings.boinc_error):
        # It then rotates these two logs itself.
        arguments.insert(0, "--redirectio")
    environment = {"PATH": _PATH, "HOME": str(folder.path), **(settings.boinc_environment or {})}
    output, error = settings.boinc_output or OUTPUT, settings.boinc_error or ERROR
    return Launch(
        executable, arguments, environment, ids, output, error, frozenset(accounts.values())
    )


def _ids(owner: str | None, folder: ClientFolder) -> list[int]:
    is_root = os.geteuid() == 0
    user = user_named(owner or str(folder.uid)) if owner or is_root else None
    if folder.uid != (uid := user.pw_uid if user else os.geteuid()):
        name = user.pw_name if user else uid
        raise KunturError(
            f"BOINC's folder {excerpt(str(folder.path), 200)} does not belong to its user, {name}",
            remedy=f"run `chown -R {name}` on it",
        )
    return [uid, *os.getgrouplist(user.pw_name, user.pw_gid)] if user and is_root else []
