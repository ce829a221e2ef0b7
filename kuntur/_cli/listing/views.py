"""The forms that every listing can take: chosen fields, or whole ads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from kuntur._cli.listing.fields import Field
from kuntur._cli.listing.table import Column, table
from kuntur._cli.options import Arguments, Given, Option
from kuntur._errors import KunturError
from kuntur._text import excerpt
from kuntur.classad._ad import Ad

# A table that streams takes its widths from so many rows.
MEASURED_ROWS = 500

_MODIFIERS = "jlhVr,tng"
_FORMS = ("long", "json", "jsonl", "xml", "new")

OPTIONS = (
    Option(
        "af auto|format",
        "print these attributes or expressions, a line for each ad. After the colon: j starts "
        "with the job's id, l adds labels, h adds headings, V quotes strings, r leaves "
        "expressions unevaluated, ',' or t or n puts a comma, tab or newline between values, and "
        "g puts a blank line between ads",
        "ATTR...",
        _MODIFIERS,
    ),
    Option(
        "f|ormat",
        "print an attribute or expression with a printf format; %v suits any value. Repeat it "
        "for more values",
        "FORMAT ATTR",
    ),
    Option("l|ong", f"print whole ads; FORM is one of {', '.join(_FORMS)}", suffix="FORM"),
    Option("js|on", "print whole ads as a JSON array"),
    Option("jsonl", "print whole ads as JSON, one on each line"),
    Option("x|ml", "print whole ads as XML"),
    Option("at|tributes", "of whole ads, print only these attributes", "A,B"),
    Option("w|ide", "cut nothing to fit the terminal, or fit tables to N columns", suffix="N"),
)


class View(NamedTuple):
    # What must be fetched, or None for whole ads.
    attributes: Sequence[str] | None
    write: Callable[[Iterable[Ad]], Iterator[str]]

    def projection(self, *more: str) -> list[str]:
        if self.attributes is None:
            return []
        # An empty projection would fetch everything.
        return list(dict.fromkeys([*self.attributes, *more])) or ["MyType"]


def chosen_view(arguments: Arguments, *, jobs: bool, empty_json: str = "") -> View | None:
    """The form that the options ask for. None leaves it to the command's own table."""
    fields = [use for use in arguments.given if use.name in ("af", "format")]
    forms = {_form(use) for use in arguments.given if use.name in _FORMS}
    names = " ".join(arguments.values("attributes")).replace(",", " ").split()
    if len(forms) > 1:
        forms.discard("long")  # `-long -json` is a common way to ask for JSON.
    if len(forms) > 1 or (fields and (forms or names)):
        raise KunturError(
            "the options ask for more than one form of output",
            remedy="give either -af and -format, or one of -long, -json and -xml",
        )
    if fields:
        return _field_view(fields, jobs)
    if forms or names:
        from kuntur._cli.listing.whole import write_ads

        form = forms.pop() if forms else "long"
        return View(names or None, lambda ads: write_ads(ads, form, names, empty_json))
    return None


def job_id(ad: Ad) -> str:
    return f"{ad.integer('ClusterId')}.{ad.integer('ProcId')}"


# Tools find the headings by " ID ", with its one leading space.
ID_COLUMN = Column[Ad](
    " ID", lambda ad: f"{ad.integer('ClusterId'):4}.{ad.integer('ProcId')}", "ClusterId ProcId", 8
)


def _form(use: Given) -> str:
    form = use.suffix.lower() or use.name
    if form not in _FORMS:
        raise KunturError(f"{excerpt(form)} is not a form of ad", remedy=f"use {', '.join(_FORMS)}")
    return form


def _field_view(uses: Sequence[Given], jobs: bool) -> View:
    modifiers = "".join(use.suffix for use in uses)
    _check_modifiers(modifiers, jobs)
    how = Field.raw if "r" in modifiers else Field.quoted if "V" in modifiers else Field.plain
    columns: list[Column[Ad]] = []
    reads: list[list[str] | None] = []
    if "j" in modifiers:
        columns.append(ID_COLUMN if "h" in modifiers else Column("ID", job_id))
        reads.append(ID_COLUMN.reads.split())
    for use in uses:
        if use.name == "format":
            from kuntur._cli.listing.printf import Printf

            field = Field(use.values[1], "-format")
            columns.append(Column("", Printf(use.values[0], field)))
            reads.append(field.attributes())
            continue
        for field in (Field(typed, "-af") for typed in use.values):
            columns.append(Column(field.typed, partial(how, field)))
            reads.append(field.attributes())
    attributes = None if None in reads else [name for names in reads for name in names or ()]
    if all(use.name == "format" for use in uses):
        return View(attributes, partial(_joined, columns, "", "", ""))

    gap = "\n" if "n" in modifiers else "," if "," in modifiers else ""
    gap += "\t" if "t" in modifiers else "" if "g" in modifiers else " "
    if "h" in modifiers:
        return View(attributes, partial(table, columns, gap=gap, measured=MEASURED_ROWS))
    if "l" in modifiers:
        columns = [_labelled(column) if column.heading else column for column in columns]
    return View(attributes, partial(_joined, columns, "\n" if "g" in modifiers else "", gap, "\n"))


def _check_modifiers(modifiers: str, jobs: bool) -> None:
    known = _MODIFIERS if jobs else _MODIFIERS.replace("j", "")
    for modifier in modifiers:
        if modifier not in known:
            raise KunturError(
                f"{excerpt(modifier)} is not a modifier of -af here", remedy=f"use any of {known}"
            )
    for one, other in ("lh", "n,"):
        if one in modifiers and other in modifiers:
            raise KunturError(f"-af cannot take both '{one}' and '{other}'", remedy="choose one")


def _labelled(column: Column[Ad]) -> Column[Ad]:
    return Column(column.heading, lambda ad: f"{column.heading} = {column.cell(ad)}")


def _joined(
    columns: Sequence[Column[Ad]], before: str, gap: str, after: str, ads: Iterable[Ad]
) -> Iterator[str]:
    cells = [column.cell for column in columns]
    return (before + gap.join([cell(ad) for cell in cells]) + after for ad in ads)
