"""The configuration as this process sees it, and the pool that it selects."""

import os
import threading
from collections.abc import Iterator, MutableMapping
from typing import Any

from kuntur._api.problems import wrong_type
from kuntur._config.config import Config
from kuntur._errors import KunturError
from kuntur._macros.syntax import NAME
from kuntur._pool.directory import PoolDirectory, find_pool
from kuntur._text import excerpt

_lock = threading.RLock()
# What was set through `param`, as the environment variables that would have the same effect.
_overrides: dict[str, str] = {}
_loaded: Config | None = None


class Param(MutableMapping[str, Any]):
    """Expanded values by name, in any letter case. A blank value counts as missing.

    A knob that takes a number or a truth value gives one, and any other name gives a string.
    """

    def __getitem__(self, key: str) -> Any:
        with _lock:
            text, number = _config().setting(_checked(key)).strip(), _config().number(key)
        if not text:
            raise KeyError(key)
        return text if number is None else number

    def __setitem__(self, key: str, value: str) -> None:
        global _loaded
        if not NAME.fullmatch(_checked(key)):
            raise KunturError(
                f"{excerpt(key)} is not a valid name", remedy="use only A to Z, digits, _ and ."
            )
        if not isinstance(value, str):
            raise wrong_type("a value of param", "a str", value)
        with _lock:
            _overrides[f"_CONDOR_{key.upper()}"] = value
            _loaded = None

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self[key] = ""

    def __iter__(self) -> Iterator[str]:
        with _lock:
            return iter([name for name in _config().names() if name in self])

    def __len__(self) -> int:
        return sum(1 for _ in self)


param: MutableMapping[str, Any] = Param()


def reload_config() -> None:
    """Read the configuration afresh, and forget what was set through `param`."""
    global _loaded
    with _lock:
        _overrides.clear()
        _loaded = None
        _config()


def current_pool() -> PoolDirectory:
    return find_pool(None, _environment())


def submit_config(pool: PoolDirectory) -> Config:
    """Read afresh, as a command would, so that no two threads share it."""
    return pool.read_config(_environment(), "SUBMIT")


def _environment() -> dict[str, str]:
    with _lock:
        kept = {name: text for name, text in os.environ.items() if name.upper() not in _overrides}
        return kept | _overrides


def _config() -> Config:
    global _loaded
    if _loaded is None:
        _loaded = current_pool().read_config(_environment())
    return _loaded


def _checked(key: object) -> str:
    if not isinstance(key, str):
        raise wrong_type("a key of param", "a str", key)
    return key
