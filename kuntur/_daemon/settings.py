"""A daemon's settings, which a bad edit to the configuration never takes away."""

import json
import os
import time
from contextlib import suppress
from dataclasses import fields, replace
from typing import Generic, TypeVar

from kuntur._config.knobs import DaemonSettings
from kuntur._config.reader import Config, read_config
from kuntur._config.settings import load_settings
from kuntur._errors import KunturError
from kuntur._files import replace_file
from kuntur._macros.syntax import escape
from kuntur._pool.directory import PoolDirectory

Settings = TypeVar("Settings", bound=DaemonSettings)


class Configured(Generic[Settings]):
    def __init__(
        self, kind: str, schema: type[Settings], pool: PoolDirectory, local_name: str | None
    ) -> None:
        self.kind = kind
        self.pool = pool
        # Names its files. A second daemon of a kind has a local name, and knobs under that prefix.
        self.instance = f"{kind}.{local_name}" if local_name else kind
        # Why the files as they are now are not in force, and what else the admin should know.
        self.config_fault = ""
        self.config_notes: list[str] = []
        self.config_read_at = time.monotonic()
        self._schema = schema
        self._local_name = local_name
        self._last_good = pool.run / f"{self.instance}.settings"
        try:
            self.config, self.settings = self._read()
        except KunturError as error:
            # `kuntur up` checks the files, so this is a restart, and they have gone bad since.
            if not self._last_good.exists():
                raise
            self.config_fault = str(error)
            variables = json.loads(self._last_good.read_text())
            self.config = read_config(None, variables, subsystem=kind.upper(), local_dir=pool.path)
            self.settings = load_settings(schema, self.config)

    def reload(self) -> None:
        """Take the files' settings, or raise and keep the old ones."""
        config, settings = self._read()
        fixed = {
            field.name: getattr(self.settings, field.name)
            for field in fields(settings)
            if field.metadata["fixed"]
        }
        self.config_notes = [
            f"{name.upper()} has changed, which takes effect when the pool next starts"
            for name, value in fixed.items()
            if getattr(settings, name) != value
        ]
        self.config, self.settings = config, replace(settings, **fixed)

    def _read(self) -> tuple[Config, Settings]:
        config = self.pool.read_config(os.environ, self.kind.upper(), self._local_name)
        settings = load_settings(self._schema, config)
        variables = {}
        for name in config.names():
            plain = config.without_prefix(name)
            if config.place(name):
                with suppress(KunturError):  # A macro that no knob uses may be faulty.
                    variables[f"_CONDOR_{plain}"] = escape(config.value(plain) or "")
        with suppress(OSError):  # Without the copy, only this safety net is lost.
            replace_file(self._last_good, json.dumps(variables).encode())
        return config, settings
