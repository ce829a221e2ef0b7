"""Where the client keeps its files, and whose they are."""

import hashlib
import os
import pwd
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from kuntur._boinc.launch import user_named
from kuntur._cli.backfill.settings_file import is_set
from kuntur._config.config import Config
from kuntur._config.knobs import StartdSettings
from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory

# A pool's folder is closed to other users, so root's client cannot live in it.
ROOTS_PARENT = Path("/var/lib")

_CLIENTS_FILES = ("account_*.xml", "cc_config.xml", "client_state.xml", "global_prefs*.xml")
_ANOTHER = "name a new or empty folder with --data"


class Home(NamedTuple):
    path: Path
    # None unless we are root.
    user: pwd.struct_passwd | None

    def make(self) -> None:
        # The client's user must be able to pass through any parents that are made.
        umask = os.umask(0o022)
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            folder = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
            try:
                if self.user and os.fstat(folder).st_uid == 0 and not os.listdir(folder):
                    os.fchown(folder, self.user.pw_uid, self.user.pw_gid)
            finally:
                os.close(folder)
        except OSError as error:
            cause = f"cannot make BOINC's folder {self.path} ({error.strerror})"
            raise KunturError(cause, remedy=_ANOTHER) from None
        finally:
            os.umask(umask)


def choose_home(
    pool: PoolDirectory,
    settings: StartdSettings,
    config: Config,
    folder: str | None,
    user: str | None,
) -> Home:
    """From the knobs that are set, else from the options, else by default. It changes nothing."""
    if folder == "" or user == "":
        raise KunturError("--data or --user is empty", remedy="give it a value, or leave it out")
    path = settings.boinc_initialdir
    named = Path(os.path.abspath(os.path.expanduser(folder))) if folder else None
    if is_set(config, "BOINC_InitialDir"):
        if named and os.path.realpath(named) != os.path.realpath(path):
            raise _contradiction("--data", "BOINC_InitialDir", path, config)
    elif named:
        _refuse_other_files(path := named)
    elif os.geteuid() == 0:
        pools_mark = hashlib.sha256(os.fsencode(pool.path)).hexdigest()[:8]
        path = ROOTS_PARENT / f"kuntur-boinc-{pools_mark}"
    home = Home(path, _user(path, settings.boinc_owner, user, config))
    _check_owner(home)
    return home


def _user(
    path: Path, configured: str | None, named: str | None, config: Config
) -> pwd.struct_passwd | None:
    try:
        user = user_named(named) if named else None
    except KunturError as error:
        raise KunturError(error.cause, remedy="name another with --user, or leave it out") from None
    if configured:
        if user not in (None, owner := user_named(configured)):
            raise _contradiction("--user", "BOINC_Owner", configured, config)
        user = owner
    if os.geteuid() != 0:
        return None
    if user:
        return user
    if os.path.isdir(path) and (uid := path.stat().st_uid):
        return user_named(str(uid))
    with suppress(KunturError):
        return user_named("boinc")
    return user_named("nobody")


def _contradiction(option: str, knob: str, value: object, config: Config) -> KunturError:
    return KunturError(
        f"{knob} is already {value}",
        place=config.place(knob),
        remedy=f"change that setting, or leave out {option}",
    )


def _refuse_other_files(path: Path) -> None:
    """The client would litter such a folder, and the startd would close it to other users."""
    names = set(os.listdir(path)) - {"lost+found"} if os.path.isdir(path) else set()
    if names and not any(fnmatch(name, form) for name in names for form in _CLIENTS_FILES):
        raise KunturError(f"{path} holds files that are not BOINC's", remedy=_ANOTHER)


def _check_owner(home: Home) -> None:
    existing = next(each for each in (home.path, *home.path.parents) if os.path.lexists(each))
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        raise KunturError(f"{existing} is not a folder that you can write in", remedy=_ANOTHER)
    if existing != home.path:
        return
    owner = home.path.stat().st_uid
    can_be_given = home.user and owner == 0 and not os.listdir(home.path)
    if owner != (home.user.pw_uid if home.user else os.geteuid()) and not can_be_given:
        name = home.user.pw_name if home.user else "you"
        raise KunturError(
            f"BOINC's folder {home.path} does not belong to {name}",
            remedy="change its owner, or choose a new folder",
        )
