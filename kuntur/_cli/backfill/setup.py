"""`kuntur backfill setup`. Whatever can be checked is, before the key is asked for."""

import getpass
import os
import sys
from collections.abc import Mapping

from kuntur._boinc.accounts import Account, account_key, project_url
from kuntur._boinc.checks import check_reach, checked_launch, why_nothing_is_lent
from kuntur._boinc.folder import ClientFolder
from kuntur._boinc.launch import find_client
from kuntur._cli.backfill.home import choose_home
from kuntur._cli.backfill.settings_file import add_settings, path_setting, settings_file
from kuntur._cli.options import Arguments
from kuntur._cli.pool.folder import holds_a_pool
from kuntur._cli.reconfig import reconfigure
from kuntur._config.knobs import MasterSettings, StartdSettings
from kuntur._config.values import fill
from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory, find_pool
from kuntur._pool.locks import running_pid
from kuntur._pool.setup import prepare_pool
from kuntur._rpc import user_environment
from kuntur._text import printable, read_standard_input


def set_up(arguments: Arguments) -> None:
    url = project_url(arguments.value("project") or "")
    environ = user_environment()
    pool = find_pool(arguments.value("dir"), environ)
    _open_pool(pool, environ)
    config = pool.read_config(environ, "STARTD")
    settings = fill(StartdSettings, config)
    client = find_client(settings.boinc_executable)
    home = choose_home(pool, settings, config, arguments.value("data"), arguments.value("user"))
    check_reach(home.user, home.path, client)
    wanted = {
        "ENABLE_BACKFILL": "true",
        "START_BACKFILL": "true",
        "BOINC_Executable": path_setting(client, pool),
        "BOINC_InitialDir": path_setting(str(home.path), pool),
        **({"BOINC_Owner": home.user.pw_name} if home.user else {}),
    }

    account = Account(url, _ask_for_key(url))
    home.make()
    with ClientFolder(home.path) as folder:
        folder.add_account(account)
    as_whom = f", as the user {home.user.pw_name}" if home.user else ""
    _say(f"The key for {url} is stored in {home.path}.")
    add_settings(pool, config, wanted)
    _say(f"The settings are in {settings_file(pool)}.")
    _check_effect(pool, environ, account)

    status = f"`{pool.command('backfill status')}`"
    if running_pid(pool, "master") is None:
        _say(f"Next, start the pool with `{pool.command('up --detach')}`.")
    else:
        reconfigure(pool)
        _say("The pool has taken them up.")
    _say(f"Whenever cores are idle, it will run {client} on them{as_whom}.")
    _say(f"The first tasks can take a minute to come. {status} shows them, or what is wrong.")


def _say(line: str) -> None:
    print(printable(line))


def _open_pool(pool: PoolDirectory, environ: Mapping[str, str]) -> None:
    """Make it if it is new. Preparing an old one would drop the file that `up --config` named."""
    if holds_a_pool(pool) and (owner := pool.marker.stat().st_uid) != os.geteuid():
        raise KunturError(
            f"the pool in {pool.path} belongs to another user",
            remedy=f"run this as that user, with `sudo -u '#{owner}'`",
        )
    if not (pool.exists() and pool.config_file.exists()):
        prepare_pool(pool, None, environ)


def _ask_for_key(url: str) -> str:
    if not (sys.stdin and sys.stdin.isatty()):
        return account_key(read_standard_input("account key").strip().partition("\n")[0])
    try:
        return account_key(getpass.getpass(f"Your account key for {url} (it is not shown): "))
    except (EOFError, UnicodeDecodeError):
        return account_key("")


def _check_effect(pool: PoolDirectory, environ: Mapping[str, str], account: Account) -> None:
    """Another file, or a variable, can overrule what was written."""
    config = pool.read_config(environ, "STARTD")
    settings = fill(StartdSettings, config)
    if not settings.enable_backfill and settings_file(pool) not in config.files:
        raise KunturError(
            "backfill stays off, as the pool does not read that file",
            place=config.place("LOCAL_CONFIG_DIR"),
            remedy="add $(LOCAL_DIR)/config.d to LOCAL_CONFIG_DIR",
        )
    if obstacle := why_nothing_is_lent(settings, config):
        raise obstacle
    master = pool.read_config(environ, "MASTER")
    if "STARTD" not in fill(MasterSettings, master).daemon_list:
        raise KunturError(
            "backfill stays off, as this machine runs no startd",
            place=master.place("DAEMON_LIST"),
            remedy="add STARTD to DAEMON_LIST, or set up backfill on the machines that run jobs",
        )
    if account not in checked_launch(settings).accounts:
        raise KunturError(
            "that key will not be used, as BOINC_InitialDir or --attach_project overrules it",
            place=config.place("BOINC_Arguments") or config.place("BOINC_InitialDir"),
            remedy="remove that setting",
        )
