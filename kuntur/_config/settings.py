"""Validate the knobs of a settings class, or of the whole pool."""

from collections.abc import Callable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from kuntur._config.backfill import backfill_doubts
from kuntur._config.catalog import SETTINGS_CLASSES, subsystem_of
from kuntur._config.cgroups import check_limits
from kuntur._config.config import Config
from kuntur._config.cron_jobs import check_cron_files, cron_jobs
from kuntur._config.kinds import knob_name
from kuntur._config.knobs import NegotiatorSettings, ScheddSettings, StartdSettings
from kuntur._config.sharing import concurrency_limits, groups, stranded_groups
from kuntur._config.slots import check_slots
from kuntur._config.values import MOVE_THE_COMMENT, fill
from kuntur._errors import KunturError

T = TypeVar("T")


def load_settings(cls: type[T], config: Config) -> T:
    """Fill a class of knobs.py. The first bad value raises a KunturError that says where it is."""
    settings = fill(cls, config)
    for _, names in _listed(settings):
        for name in names:
            config.expression(name)
    if isinstance(settings, StartdSettings):
        check_slots(config, settings.num_cpus, settings.memory)
        check_limits(settings, config)
        cron_jobs(config)
    if isinstance(settings, NegotiatorSettings | ScheddSettings):
        groups(config)
    if isinstance(settings, NegotiatorSettings):
        concurrency_limits(config)
    return settings


def check_all(read: Callable[[str | None], Config]) -> list[KunturError]:
    """Validate every knob as its subsystem sees it, and return the warnings, each once."""
    configs = {name: read(name) for name in dict.fromkeys(map(subsystem_of, SETTINGS_CLASSES))}
    warnings = [warning for config in configs.values() for warning in config.warnings]
    # A name that any one subsystem uses has an effect.
    used = set().union(*(config.used_names() for config in configs.values()))
    warnings += [warning for config in configs.values() for warning in config.unknown_knobs(used)]
    for cls in SETTINGS_CLASSES:
        config = configs[subsystem_of(cls)]
        warnings += _doubts(load_settings(cls, config), config)
    check_cron_files(configs["STARTD"])
    return list({str(warning): warning for warning in warnings}.values())


def _doubts(settings: object, config: Config) -> Iterator[KunturError]:
    """Warnings about values that are valid, but unlikely to be meant."""
    if isinstance(settings, StartdSettings):
        yield from check_slots(config, settings.num_cpus, settings.memory)
        yield from check_limits(settings, config)
        yield from backfill_doubts(settings, config)
    if isinstance(settings, NegotiatorSettings):
        yield from stranded_groups(config)
    for knob, (name, *_) in _listed(settings):
        if not config.setting(name).strip():
            yield KunturError(
                f"{knob} lists {name}, which is not set",
                place=config.place(knob),
                remedy="give it a value, or take it off the list",
            )
    for name, value in vars(settings).items():
        if isinstance(value, Path) and config.place(name) and " #" in (config.raw(name) or ""):
            yield KunturError(
                f"the # in {name.upper()} is part of the folder's name",
                place=config.place(name),
                remedy=MOVE_THE_COMMENT,
            )


def _listed(settings: Any) -> Iterator[tuple[str, list[str]]]:
    """For each word of a knob that lists others: that knob, and the names of the others."""
    for field in fields(settings):
        if forms := field.metadata.get("lists"):
            for word in getattr(settings, field.name):
                yield knob_name(field), [form.format(word) for form in forms]
