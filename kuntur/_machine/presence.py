"""How long ago somebody last used this machine, by its terminals and by logind."""

import math
import os
import re
import stat
import subprocess
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from kuntur._machine import ROOT

# Linux stamps a terminal only at its first use in each such period of the clock.
_STAMP_SECONDS = 8
_LOGIND_SECONDS = 15
_LOGIND_TIMEOUT = 3
_SESSION_PROPERTIES = ("Type", "Class", "Seat", "Active", "IdleHint", "IdleSinceHint")


class Presence:
    def __init__(self, root: Path = ROOT) -> None:
        self._dev = root / "dev"
        self._logind = _Logind(root)
        self._console = _LastUse()
        self._terminals = _LastUse()

    def sample(self, console_devices: Sequence[str]) -> dict[str, int]:
        """`KeyboardIdle` and `ConsoleIdle`, each if there is something to tell it by. It blocks."""
        screens = [*_names(self._dev, r"console|tty\d+"), *console_devices]
        seats = self._logind.last_uses()
        console = self._console.idle(_last_reads(self._dev, screens) | seats)
        ptys = self._dev / "pts"
        terminals = self._terminals.idle(_last_reads(ptys, _names(ptys, r"\d+")))
        idle = {"KeyboardIdle": min(console, terminals), "ConsoleIdle": console}
        return {name: int(seconds) for name, seconds in idle.items() if seconds < math.inf}


class _LastUse:
    """The latest use of some devices. It outlasts them, and changes to the time of day."""

    def __init__(self) -> None:
        self._stamps: dict[str, float] = {}
        self._since_boot = -math.inf

    def idle(self, stamps: dict[str, float]) -> float:
        """Seconds, given when each device was last used. Infinite until there has been a device."""
        now, uptime = time.time(), _uptime()
        for _, stamp in stamps.items() - self._stamps.items():
            age = max(now - stamp, -_STAMP_SECONDS)
            self._since_boot = max(self._since_boot, uptime - age, 0)
        self._stamps = stamps
        return max(uptime - self._since_boot, 0)


class _Logind:
    """Graphical sessions read no terminal. Their desktops tell logind when they fall idle."""

    def __init__(self, root: Path) -> None:
        self._state = root / "run/systemd"
        self._ids: list[str] = []
        self._asked = -math.inf
        self._sessions: list[dict[str, str]] = []

    def last_uses(self) -> dict[str, float]:
        is_running = _names(self._state / "seats", r"seat.*")
        ids = _names(self._state / "sessions", r"[A-Za-z0-9]+") if is_running else []
        if not ids:
            self._sessions = []
        elif ids != self._ids or _uptime() - self._asked >= _LOGIND_SECONDS:
            # Without an answer the last one stands: an owner is not taken to have left.
            with suppress(OSError, subprocess.SubprocessError):
                self._sessions = _show_sessions(ids)
            self._asked = _uptime()
        self._ids = ids
        return {
            session["Seat"]: _last_use(session)
            for session in self._sessions
            if session.get("Type") in ("x11", "wayland", "mir")
            and session.get("Class", "").startswith("user")
            and session.get("Active") == "yes"
            and session.get("Seat")
        }


def _show_sessions(ids: list[str]) -> list[dict[str, str]]:
    answer = subprocess.check_output(
        ["loginctl", "show-session", *(f"--property={name}" for name in _SESSION_PROPERTIES), *ids],
        stdin=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        timeout=_LOGIND_TIMEOUT,
        errors="replace",
    )
    return [dict(re.findall(r"(\w+)=(.*)", session)) for session in answer.split("\n\n")]


def _last_use(session: dict[str, str]) -> float:
    since = session.get("IdleSinceHint", "")
    return (
        int(since) / 1e6 if session.get("IdleHint") == "yes" and since.isdecimal() else time.time()
    )


def _last_reads(folder: Path, names: Iterable[str]) -> dict[str, float]:
    """The latest that each may have been read. Typing is read; output changes another time."""
    stamps = {}
    for name in names:
        with suppress(OSError):
            status = os.stat(os.path.join(folder, name))
            stamps[name] = status.st_atime
            if stat.S_ISCHR(status.st_mode):
                stamps[name] = (status.st_atime // _STAMP_SECONDS + 1) * _STAMP_SECONDS
    return stamps


def _names(folder: Path, pattern: str) -> list[str]:
    try:
        return sorted(filter(re.compile(pattern).fullmatch, os.listdir(folder)))
    except OSError:
        return []


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)
