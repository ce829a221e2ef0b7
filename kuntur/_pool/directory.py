"""The folder that holds a pool, and how a command finds it."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from kuntur._errors import KunturError, Place
from kuntur._pool.membership import Kind, Membership

if TYPE_CHECKING:
    from kuntur._config.reader import Config


# Where root keeps a shared pool, and where its users' commands look for it.
SITE_FOLDER = Path("/var/lib/kuntur")


class PoolDirectory(NamedTuple):
    path: Path

    @property
    def marker(self) -> Path:
        """Tells a pool from a folder of someone else's that has files of the same names."""
        return self.path / "kuntur-pool"

    @property
    def config_file(self) -> Path:
        return self.path / "condor_config"

    @property
    def keys(self) -> Path:
        return self.path / "keys"

    @property
    def public(self) -> Path:
        """In a shared pool, what any local user may have: the CA, and tokens that only read."""
        return self.path / "public"

    @property
    def trust_file(self) -> Path:
        return self.keys / "trust"

    @property
    def membership_file(self) -> Path:
        return self.path / "membership.json"

    def token_file(self, holder: str, service: str) -> Path:
        return (self.public if holder == "reader" else self.keys) / f"{holder}-to-{service}.token"

    def membership(self) -> Membership | None:
        try:
            stored = json.loads(self.membership_file.read_bytes())
            return Membership(
                Kind(stored["kind"]), *map(stored.__getitem__, Membership._fields[1:])
            )
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return None
        except (OSError, ValueError, LookupError, TypeError):
            remedy = "restore it, or join the pool again in a new folder"
            place = Place(str(self.membership_file))
            raise KunturError("it is damaged", place=place, remedy=remedy) from None

    def is_open_to_all(self) -> bool:
        """Only root can act as each of a shared pool's users, and so keep them apart."""
        membership = self.membership()
        return bool(
            membership and membership.kind is not Kind.USER and not self.marker.stat().st_uid
        )

    @property
    def run(self) -> Path:
        """Each daemon's socket, lock and address."""
        return self.path / "run"

    @property
    def bin(self) -> Path:
        return self.path / "bin"

    @property
    def master_pid(self) -> Path:
        return self.path / "master.pid"

    def address_file(self, daemon: str) -> Path:
        return self.run / f"{daemon}.address"

    def last_address(self, daemon: str) -> str:
        """Where the daemon last listened, or "" if it never has."""
        try:
            return self.address_file(daemon).read_text()
        except FileNotFoundError:
            return ""

    def exists(self) -> bool:
        return os.path.exists(self.marker)

    def read_config(
        self,
        environ: Mapping[str, str],
        subsystem: str | None = None,
        local_name: str | None = None,
    ) -> "Config":
        from kuntur._config.reader import read_config

        return read_config(
            self.config_file if self.exists() else site_config(environ),
            environ,
            subsystem=subsystem,
            local_name=local_name,
            local_dir=self.path,
        )

    def command(self, subcommand: str) -> str:
        """The command line, for a remedy, that applies a subcommand to this pool."""
        import shlex

        if self == _default_pool(os.environ):
            return f"kuntur {subcommand}"
        return f"kuntur {subcommand} --dir {shlex.quote(str(self.path))}"


def find_pool(folder: str | None, environ: Mapping[str, str]) -> PoolDirectory:
    """The pool in `folder` (from --dir), else the one that the environment selects."""
    return _find(folder, environ, _default_pool(environ))


def pool_to_start(folder: str | None, environ: Mapping[str, str], *, shared: bool) -> PoolDirectory:
    """Only root starts the machine's shared pool."""
    if os.geteuid() != 0:
        return _find(folder, environ, _own_pool(environ))
    return _find(folder, environ, PoolDirectory(SITE_FOLDER) if shared else _default_pool(environ))


def _find(folder: str | None, environ: Mapping[str, str], default: PoolDirectory) -> PoolDirectory:
    if folder is not None:
        return PoolDirectory(Path(os.path.abspath(os.path.expanduser(folder))))
    site = site_config(environ)
    overridden = any(name.upper() == "_CONDOR_LOCAL_DIR" for name in environ)
    if site is None and not overridden:
        return _selected_pool(environ) or default
    from kuntur._config.reader import read_config

    local_dir = read_config(site, environ, default_local_dir=default.path).value("LOCAL_DIR")
    return PoolDirectory(Path(os.path.abspath(local_dir or default.path)))


def site_config(environ: Mapping[str, str]) -> Path | None:
    """The file that CONDOR_CONFIG names, unless it is one that `kuntur up` wrote for a pool."""
    named = environ.get("CONDOR_CONFIG", "")
    if named in ("", "ONLY_ENV") or _selected_pool(environ):
        return None
    return Path(os.path.abspath(named))


def _selected_pool(environ: Mapping[str, str]) -> PoolDirectory | None:
    named = Path(os.path.abspath(environ.get("CONDOR_CONFIG", "")))
    pool = PoolDirectory(named.parent)
    if named != pool.config_file:
        return None
    try:
        pool.marker.stat()
    except PermissionError:
        raise not_yours(pool) from None
    except OSError:
        return None
    return pool


def _default_pool(environ: Mapping[str, str]) -> PoolDirectory:
    """The machine's shared pool, if it has one, unless an ordinary user has their own."""
    own, site = _own_pool(environ), PoolDirectory(SITE_FOLDER)
    has_site = os.path.exists(site.membership_file)
    return site if has_site and (os.geteuid() == 0 or not own.exists()) else own


def _own_pool(environ: Mapping[str, str]) -> PoolDirectory:
    state = environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return PoolDirectory(Path(os.path.abspath(state), "kuntur", "pool"))


def not_yours(pool: PoolDirectory) -> KunturError:
    return KunturError(
        f"permission denied: the pool in {pool.path} admits only the user who started it",
        remedy="start a pool of your own with `kuntur up --dir DIR --detach`",
    )
