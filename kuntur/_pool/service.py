"""The systemd unit that `--service` installs for a pool's folder. It is made from a ready one."""

import hashlib
import os
import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from kuntur._cgroups.survey import has_systemd
from kuntur._config import PRESETS
from kuntur._errors import KunturError
from kuntur._files import replace_file
from kuntur._pool.directory import SITE_FOLDER, PoolDirectory
from kuntur._pool.systemd import complaint_of, lingers
from kuntur._users import name_or_number

# Stands for `/`, so that tests can supply their own /etc and /run.
ROOT = ""

_HEADER = "# Written by Kuntur's --service, which replaces it. Change it with `systemctl edit`.\n"
# The last are left out: root's pool runs as root, in a folder that exists.
_NOT_COPIED = re.compile(r"#|(Description|ExecStart|ExecReload|User|StateDirectory\w*)=")
# Above the unit's own TimeoutStartSec.
_ANSWER_SECONDS = 400


class PoolService:
    """Making one changes nothing, and raises unless the unit could be installed."""

    def __init__(self, pool: PoolDirectory, environ: Mapping[str, str], config: str | None) -> None:
        self._pool, self._environ = pool, dict(environ)
        self.config = Path(os.path.abspath(config)) if config else None
        self._is_users = os.geteuid() != 0
        self._systemctl = ["systemctl", "--user"] if self._is_users else ["systemctl"]
        usual, units = SITE_FOLDER, Path(f"{ROOT}/etc/systemd/system")
        if self._is_users:
            home = Path(os.path.expanduser("~"))
            usual = home / ".local/state/kuntur/pool"
            units = Path(environ.get("XDG_CONFIG_HOME") or home / ".config", "systemd/user")
            # Under cron this is not set, and after `su` it may be another user's.
            if os.path.isdir(runtime := f"{ROOT}/run/user/{os.geteuid()}"):
                self._environ["XDG_RUNTIME_DIR"] = runtime
                self._environ.pop("DBUS_SESSION_BUS_ADDRESS", None)
        tag = hashlib.sha256(os.fsencode(os.path.realpath(pool.path))).hexdigest()[:8]
        self.name = "kuntur.service" if pool.path == usual else f"kuntur-{tag}.service"
        self.file = units / self.name
        self._check_paths()
        self._check_systemd()

    def is_active(self) -> bool:
        return not self._complaint("is-active", "--quiet", self.name)

    def install(self) -> None:
        """Write the unit, enable it, and return once it runs. One that runs is left as it is."""
        try:
            if not (self._is_ours() and self.is_active()):
                self.file.parent.mkdir(parents=True, exist_ok=True)
                replace_file(self.file, os.fsencode(self._unit()), 0o644)
        except OSError as error:
            raise KunturError(f"cannot write {self.file}: {error.strerror}") from None
        for words in (["daemon-reload"], ["enable", self.name], ["start", self.name]):
            if complaint := self._complaint(*words):
                journal = f"journalctl {'--user ' if self._is_users else ''}-u {self.name}"
                raise KunturError(
                    f"`{self.command(*words)}` failed ({complaint})",
                    remedy=f"see `{journal}`, and run this again; or undo it with `{self.undo}`",
                )

    def command(self, *words: str) -> str:
        return shlex.join([*self._systemctl, *words])

    @property
    def undo(self) -> str:
        disable = self.command("disable", "--now", self.name)
        return f"{disable} && rm {shlex.quote(str(self.file))}"

    @property
    def starts_at_boot(self) -> bool:
        return not self._is_users or lingers(ROOT)

    def _unit(self) -> str:
        path = str(self._pool.path)
        # Through env, since a program's own path may have no quote, and a $ there is ambiguous.
        program = ["/usr/bin/env", sys.executable, "-P", "-m", "kuntur"]
        config = ["--config", str(self.config)] if self.config else []
        ours = {
            "[Unit]": [f"Description=Kuntur pool ({path.replace('%', '%%')})"],
            "[Service]": [
                f"ExecStart={_command_line([*program, 'up', '--dir', path, *config])}",
                f"ExecReload={_command_line([*program, 'reconfig', '--dir', path])}",
            ],
        }
        if not self._is_users:
            # A manager or a submit node reads its address as it starts.
            ours["[Unit]"] += ["Wants=network-online.target", "After=network-online.target"]
            ours["[Unit]"].append(f"RequiresMountsFor={_quoted(path)}")
        kind = "user" if self._is_users else "system"
        ready = (PRESETS / "systemd" / kind / "kuntur.service").read_text()
        copied = [line for line in ready.splitlines() if not _NOT_COPIED.match(line)]
        return _HEADER + "".join(
            f"{each}\n" for line in copied for each in (line, *ours.get(line, ()))
        )

    def _check_paths(self) -> None:
        for path in map(str, (self._pool.path, self.config or "", sys.executable)):
            if not path.isprintable():
                raise KunturError(f"a unit cannot name {path!r}", remedy="give it a plainer name")
        if self.config and (not self.config.is_file() or self.config.parts[1] in ("dev", "proc")):
            raise KunturError(
                f"{self.config} is not a file that the service could read at each start",
                remedy="save the settings in a file, and name that with --config",
            )
        if os.path.lexists(self.file) and not self._is_ours():
            raise KunturError(
                f"{self.file} was not written by --service",
                remedy="remove it first, or go on using it and leave out --service",
            )
        nearest = next(each for each in self.file.parents if os.path.lexists(each))
        if not (os.path.isdir(nearest) and os.access(nearest, os.W_OK)):
            raise KunturError(
                f"{nearest} is not a folder that a unit can be written in",
                remedy="change that, or leave out --service",
            )

    def _is_ours(self) -> bool:
        try:
            return self.file.read_bytes().startswith(_HEADER.encode())
        except OSError:
            return False

    def _check_systemd(self) -> None:
        if not has_systemd(ROOT):
            raise KunturError(
                "--service needs systemd, which this machine does not run",
                remedy=f"leave it out, and have `{self._pool.command('up')}` run at boot",
            )
        if complaint := self._complaint("show-environment"):
            remedy = "see `systemctl status`, or leave out --service"
            if self._is_users:
                user = name_or_number(os.geteuid())
                remedy = f"start yours with `sudo loginctl enable-linger {user}`"
            raise KunturError(f"no service manager answers ({complaint})", remedy=remedy)

    def _complaint(self, *words: str) -> str:
        return complaint_of([*self._systemctl, *words], self._environ, _ANSWER_SECONDS)


def _command_line(words: list[str]) -> str:
    return " ".join(_quoted(word).replace("$", "$$") for word in words)


def _quoted(word: str) -> str:
    if re.fullmatch(r"[\w/.-]+", word):
        return word
    return '"' + re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%") + '"'
