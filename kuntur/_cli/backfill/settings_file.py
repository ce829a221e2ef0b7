"""The file of settings that setup writes. It only ever gains lines, so edits to it last."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from kuntur._config.config import Config
from kuntur._errors import KunturError
from kuntur._files import replace_file
from kuntur._macros.syntax import escape
from kuntur._pool.directory import PoolDirectory
from kuntur._text import excerpt, read_text

_HEADER = """\
# Written by `kuntur backfill setup`, which keeps whatever you change here.
# To stop lending, make ENABLE_BACKFILL false. Then run `kuntur reconfig`.
"""


def settings_file(pool: PoolDirectory) -> Path:
    return pool.path / "config.d" / "50-backfill.conf"


def is_set(config: Config, knob: str) -> bool:
    return bool(config.place(knob) and (config.value(knob) or "").strip())


def path_setting(path: str, pool: PoolDirectory) -> str:
    if not path.isprintable() or path != path.rstrip(" \\"):
        cause = f"a setting cannot hold the path {excerpt(path, 200)}"
        raise KunturError(cause, remedy="give it a plainer name")
    inside = path.removeprefix(f"{pool.path}/")
    return escape(path) if inside == path else f"$(LOCAL_DIR)/{escape(inside)}"


def add_settings(pool: PoolDirectory, config: Config, wanted: Mapping[str, str]) -> None:
    """What another file has set is left to it, but for the switch that was asked for."""
    path = settings_file(pool).resolve()
    old = read_text(path, "config file") if path.exists() else _HEADER

    def is_settled(knob: str) -> bool:
        if re.search(rf"^\s*{knob}\s*@?=", old, re.IGNORECASE | re.MULTILINE):
            return True
        # A variable has no line, and may be gone when the pool starts.
        is_in_a_file = bool((place := config.place(knob)) and place.line)
        return knob != "ENABLE_BACKFILL" and is_in_a_file and is_set(config, knob)

    if lines := [f"{knob} = {value}\n" for knob, value in wanted.items() if not is_settled(knob)]:
        path.parent.mkdir(0o700, exist_ok=True)
        # The blank line ends any open continuation. The users of a shared pool must read the file.
        replace_file(path, os.fsencode("".join([old.rstrip("\n"), "\n\n", *lines])), 0o644)
