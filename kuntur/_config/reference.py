"""Print docs/knobs.md: `python -m kuntur._config.reference > docs/knobs.md`."""

from collections.abc import Iterable, Sequence
from dataclasses import fields

from kuntur._config.catalog import SETTINGS_CLASSES, built_ins
from kuntur._config.families import FAMILIES
from kuntur._config.kinds import kind_of, knob_name

_INTRODUCTION = """\
# Knobs

<!-- Generated: python -m kuntur._config.reference > docs/knobs.md -->

[Configuration](configuration.md) says how to set these. An empty value means the default.
`kuntur reconfig` applies a change, except to a knob marked †, which is read as the pool starts."""


def page() -> str:
    sections = [_INTRODUCTION]
    classes = [*SETTINGS_CLASSES, *(family.settings for family in FAMILIES)]
    for cls in classes:
        rows = [
            (
                f"`{knob_name(field)}`{' †' if field.metadata['fixed'] else ''}",
                kind_of(field.type).label,
                f"`{field.metadata['default']}`" if field.metadata["default"] else "",
                field.metadata["meaning"],
            )
            for field in fields(cls)
            if field.name in cls.__annotations__  # not inherited
        ]
        sections.append(_section(str(cls.__doc__), ("Knob", "Type", "Default", "Meaning"), rows))
    used = (kind_of(field.type) for cls in classes for field in fields(cls))
    kinds = {kind.label: kind.wanted for kind in used}
    types = [(label, wanted) for label, wanted in sorted(kinds.items()) if label != wanted]
    sections.append(_section("Types", ("Type", "Value"), types))
    macros = [(f"`{name}`", built_in.meaning) for name, built_in in built_ins().items()]
    sections.append(_section("Built-in macros", ("Macro", "Meaning"), macros))
    return "\n\n".join(sections) + "\n"


def _section(title: str, heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    table = [heads, ["---"] * len(heads), *rows]
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in table]
    return "\n".join([f"## {title}", "", *lines])


if __name__ == "__main__":
    print(page(), end="")
