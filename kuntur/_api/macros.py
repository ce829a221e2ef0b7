"""Python's keys, values and item data, in the terms of the submit language."""

import os
from collections.abc import Iterable, Mapping
from numbers import Number
from typing import TypeAlias

from kuntur._api.problems import wrong_type
from kuntur._errors import KunturError, Place
from kuntur._macros.syntax import NAME
from kuntur._submit.queue import Item
from kuntur._text import excerpt
from kuntur.classad._expr import expression
from kuntur.classad._public import ClassAd, ExprTree, text_of

Value: TypeAlias = str | int | float | bool | os.PathLike[str] | ExprTree | ClassAd
# The values are `Value`s, but a type checker takes a dict of mixed ones for a dict of objects.
Values: TypeAlias = Mapping[str, object]
ItemData: TypeAlias = Iterable[str] | Iterable[Values]


def macro_name(key: object) -> str:
    if not isinstance(key, str):
        raise wrong_type("a submit key", "a str", key)
    key = key.strip()
    return f"MY.{key[1:]}" if key.startswith("+") else key


def valid_name(key: object) -> str:
    if not NAME.fullmatch(name := macro_name(key)):
        raise KunturError(
            f"{excerpt(name)} is not a valid name", remedy="use only A to Z, digits, _ and ."
        )
    return name


def macro_text(name: str, value: object) -> str:
    if isinstance(value, ExprTree | ClassAd):
        return expression(text_of(value)).old_text
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, Number):
        return str(value)
    raise wrong_type(f"the value of {name}", "a str, number, bool, path or expression", value)


def read_items(rows: Iterable[object], warnings: list[KunturError]) -> tuple[list[str], list[Item]]:
    """The variables, which the first row names, and their values in each row."""
    names: dict[str, str] = {}
    items: list[Item] = []
    unused: dict[str, Place] = {}
    for position, row in enumerate(rows):
        place = Place("itemdata", position + 1)
        values = _values(row, place)
        if not position:
            names = {key: name for key, (name, _) in values.items()}
        if missing := [name for key, name in names.items() if key not in values]:
            raise KunturError(
                f"this item has no {missing[0]}",
                place=place,
                remedy="give every item the keys of the first",
            )
        for key in values.keys() - names.keys():
            unused.setdefault(values[key][0], place)
        items.append(Item(position, [values[key][1] for key in names], place))
    warnings += [
        KunturError(f"{name} is ignored, as the first item has no such key", place=place)
        for name, place in unused.items()
    ]
    return list(names.values()), items


def _values(row: object, place: Place) -> dict[str, tuple[str, str]]:
    """Each variable's name and text, by its name in lower case."""
    if isinstance(row, str):
        row = {"Item": row}
    if not isinstance(row, Mapping):
        raise wrong_type("each item of itemdata", "a str or a dict", row)
    pairs = [(valid_name(key), macro_text(key, value)) for key, value in row.items()]
    values = {name.lower(): (name, text) for name, text in pairs}
    if len(values) < len(pairs):
        raise KunturError(
            "a variable is named twice", place=place, remedy="letter case does not tell them apart"
        )
    return values
