"""Validate the knobs of a settings class, with pydantic."""

from collections.abc import Callable, Iterator
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from kuntur._config.catalog import SETTINGS_CLASSES, subsystem_of
from kuntur._config.config import Config
from kuntur._config.kinds import Folder, kind_of, knob_name, without_none
from kuntur._errors import KunturError
from kuntur._text import excerpt

T = TypeVar("T")

_MOVE_THE_COMMENT = "put the comment on a line of its own"
_PROBLEMS = {
    "greater_than": "is too small",
    "greater_than_equal": "is too small",
    "less_than_equal": "is too large",
    "string_too_long": "is too long",
    "string_pattern_mismatch": "is not a name",
    "string_unicode": "is not UTF-8",
    "literal_error": "is not one of the choices",
}


def load_settings(cls: type[T], config: Config) -> T:
    """Fill a class of knobs.py. The first bad value raises a KunturError that says where it is."""
    values = {
        field.name: _load(knob_name(field), field.type, config)
        for field in fields(cls)  # type: ignore[arg-type]
    }
    settings = cls(**values)
    for _, names in _listed(settings):
        for name in names:
            config.expression(name)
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
    return list({str(warning): warning for warning in warnings}.values())


def _doubts(settings: object, config: Config) -> Iterator[KunturError]:
    """Warnings about values that are valid, but unlikely to be meant."""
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
                remedy=_MOVE_THE_COMMENT,
            )


def _listed(settings: Any) -> Iterator[tuple[str, list[str]]]:
    """For each word of a knob that lists others: that knob, and the names of the others."""
    for field in fields(settings):
        if forms := field.metadata.get("lists"):
            for word in getattr(settings, field.name):
                yield knob_name(field), [form.format(word) for form in forms]


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    kind = kind_of(annotation)
    return TypeAdapter(Annotated[annotation, Field(**kind.constraints), BeforeValidator(kind.read)])


def _load(name: str, annotation: Any, config: Config) -> Any:
    text = config.setting(name)
    required = without_none(annotation)
    if required is not annotation and not text.strip():
        return None
    place = config.origin(name)
    if required is Folder and not config.place(name) and not config.value("LOCAL_DIR"):
        raise KunturError(
            f"{name} has no folder to be in", place=place, remedy=f"set LOCAL_DIR or {name}"
        )
    try:
        return _adapter(required).validate_python(text)
    except KunturError as error:
        cause, remedy = f"{name} = {error.cause}", error.remedy
    except ValidationError as error:
        detail = error.errors()[0]
        problem = detail.get("ctx", {}).get("error") or _PROBLEMS.get(
            detail["type"], "is not valid"
        )
        cause = f"{name} = {excerpt(text.strip())} {problem}"
        is_quoted = text.lstrip().startswith(tuple("\"'\u2018\u201c"))
        remedy = "leave out the quotes" if is_quoted else f"write {kind_of(annotation).wanted}"
    if " #" in text:
        remedy = _MOVE_THE_COMMENT
    raise KunturError(cause, place=place, remedy=remedy)
