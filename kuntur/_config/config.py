"""A configuration that has been read."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from kuntur._config.catalog import KNOBS, built_ins
from kuntur._config.families import FAMILIES
from kuntur._config.kinds import kind_of, split_list, without_none
from kuntur._errors import KunturError, Place
from kuntur._macros.scope import Scope
from kuntur._macros.syntax import mentioned_names, parse
from kuntur._macros.table import MacroTable


class Config:
    """Values by name, in any letter case, as one subsystem sees them.

    A value is expanded when it is asked for, so that is when a fault in its macros is raised.
    """

    def __init__(self, table: MacroTable, files: list[Path], warnings: list[KunturError]) -> None:
        self.files = files  # each file that was read, in order
        self.warnings = warnings  # from reading; see also unknown_knobs()
        self._table = table
        self._scope = Scope(table)

    def value(self, name: str) -> str | None:
        return self._scope.value(name)

    def setting(self, name: str) -> str:
        """The text that a knob takes effect with: its default, if it is blank and may not be."""
        value, knob = self.value(name) or "", KNOBS.get(name.upper())
        if value.strip() or not knob or without_none(knob.type) is not knob.type:
            return value
        return self._scope.expand(knob.metadata["default"])

    def number(self, name: str) -> float | None:
        """What a knob that takes a number or a truth value comes to, if its text is good."""
        if (knob := KNOBS.get(name.upper())) and (text := self.setting(name).strip()):
            # A bad value is for the daemon that uses it to refuse.
            with suppress(KunturError, ValueError):
                if isinstance(value := kind_of(knob.type).read(text), int | float):
                    return value
        return None

    def expression(self, name: str) -> str | None:
        """The canonical text of a knob that another one lists, or None if it is not set."""
        from kuntur._macros.expressions import parse_expression

        text = self.setting(name).strip()
        return parse_expression(text, self.origin(name), name).text if text else None

    def raw(self, name: str) -> str | None:
        macro = self._table.get(name)
        return macro.raw if macro else None

    def place(self, name: str) -> Place | None:
        """Where the name was last set. A default has no place."""
        macro = self._table.get(name)
        return macro.place if macro else None

    def origin(self, name: str) -> Place | None:
        """Where the name was set, or for a default, where a macro that it is made of was."""
        return next(self._places(name), None)

    def names(self) -> list[str]:
        """Every name that has a value, defaults and built-in macros too, in alphabetical order."""
        names = [*built_ins(), *(macro.name for macro in self._table)]
        return sorted({name.lower(): name for name in names}.values(), key=str.lower)

    def without_prefix(self, name: str) -> str:
        """Take off this subsystem's prefix or local name. Any other dot is part of the name."""
        return self._table.without_prefix(name)

    def mentioned_names(self) -> set[str]:
        """The names, in lower case, that are used as macros or listed by a knob."""
        listed: set[str] = set()
        for macro in self._table:
            # Expansion finds the names that are put together, as in $(LIMIT_$(KIND)).
            with suppress(KunturError):  # a fault is reported when a knob needs the value
                value = self.value(macro.name) if macro.place else None
                if value and (knob := KNOBS.get(macro.name.upper().rpartition(".")[2])):
                    forms, words = knob.metadata["lists"], split_list(value)
                    listed.update(form.format(word).lower() for form in forms for word in words)
        return listed | self._table.used

    def used_names(self) -> set[str]:
        """The names, in lower case, that are mentioned or in a family."""
        members: set[str] = set()
        for family in FAMILIES:
            with suppress(KunturError):
                members.update(name.lower() for name in family.members(self))
        return members | self.mentioned_names()

    def unknown_knobs(self, used_elsewhere: Iterable[str] = ()) -> list[KunturError]:
        """A warning for each name that was set to no effect."""
        from kuntur._config.unknown import unknown_knobs

        return unknown_knobs(self._table, self.used_names().union(used_elsewhere))

    def _places(self, name: str) -> Iterator[Place]:
        if macro := self._table.get(name):
            if macro.place:
                yield macro.place
            else:
                for part in mentioned_names(parse(macro.raw)):
                    yield from self._places(part)
