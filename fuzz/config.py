"""Config files: each is read, expanded and validated, or else refused with a KunturError."""

from contextlib import suppress

from fuzz.confinement import confined, pack
from fuzz.samples import cases
from kuntur._config.catalog import KNOBS, SETTINGS_CLASSES
from kuntur._config.reader import read_config
from kuntur._config.settings import load_settings
from kuntur._config.templates import TEMPLATES
from kuntur._errors import KunturError

_FIRST = "condor_config"


def seeds() -> list[bytes]:
    texts = [f"use {name}(1)" for name in TEMPLATES]
    texts += [f"{name} = {knob.metadata['default'] or 1}" for name, knob in KNOBS.items()]
    return [pack(case["files"], _FIRST) for case in cases("config")] + [*map(str.encode, texts)]


def check(data: bytes) -> None:
    with confined(data, _FIRST) as path, suppress(KunturError):
        config = read_config(path, {"HOME": "/home"}, subsystem="STARTD", local_dir=path.parent)
        for name in config.names():
            with suppress(KunturError):
                config.value(name)
        config.unknown_knobs()
        for settings in SETTINGS_CLASSES:
            with suppress(KunturError):
                load_settings(settings, config)
