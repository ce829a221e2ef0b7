"""The items of `queue ... from`: lines as HTCondor splits them, or a spreadsheet's rows."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from kuntur._errors import KunturError, Place
from kuntur._macros.lines import Line
from kuntur._text import excerpt, printable

_UNIT_SEPARATOR = "\x1f"
_DELIMITERS = "\t,;"
_SPREADSHEET_SUFFIXES = (".csv", ".tsv")
_MOST_TITLE_LINES = 10
_SAMPLE_ROWS = 1000
_QUOTED = r'"((?>(?:[^"]++|"")*))"'
_QUOTED_FIELD = re.compile(_QUOTED)
# Where commas are decimal points, spreadsheets separate with semicolons.
_SEMICOLON_FIRST = re.compile(rf"(?>(?:{_QUOTED}|\d,\d|[^,;])*);")
# An empty row, or the fence around a table that was copied from Markdown.
_BLANK = re.compile(r'(?>(?:[\s,;]|"")*)|```\w*\s*')
_COMMENT = re.compile(r"#+(?:\s|$)")
_DELIMITER_HINT = re.compile(r"sep=(.)", re.IGNORECASE)
_LOOSE_SEPARATOR = re.compile(r"\s*,\s*|\s+")
_LOOSE_FIELD = re.compile(rf'(?:"([^"]*[\s,][^"]*)"|([^\s,]*))(?:{_LOOSE_SEPARATOR.pattern}|$)')
_NUMBER = re.compile(r"[-+]?[0-9]{1,30}(?:[.,][0-9]{1,30})?(?:[eE][-+]?[0-9]{1,2})?")
_NO_UNIT = re.compile(r"|-+|\(.*\)|\[.*\]|units?", re.IGNORECASE)
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)

Row = tuple[Place, list[str]]


class Table(NamedTuple):
    names: Sequence[str]
    rows: list[Row]
    notices: list[KunturError]
    refusals: Sequence[KunturError] = ()
    """About rows that must not become jobs. A slice may leave them out."""
    skipped_header: bool = False
    """Whether there was a header where HTCondor would see an item."""


class _Header(NamedTuple):
    position: int
    columns: list[str]
    delimiter: str | None


def listed_items(lines: Sequence[Line], names: Sequence[str]) -> Table:
    """Items written in the submit file itself."""
    return Table(names, [(place, _loose_fields(text, len(names))) for text, place in lines], [])


def read_table(text: str, source: str, names: Sequence[str] | None) -> Table:
    """Items from a file or a command. Without `names`, the first row gives them."""
    lines, notices = _data_lines(text, source)
    hint = _DELIMITER_HINT.fullmatch(lines[0].text) if lines else None
    if hint:
        del lines[0]
    if not lines:
        return Table(names or (), [], notices)

    header = _find_header(lines, names, hint[1] if hint else _DELIMITERS)
    skipped_header = bool(header and names)
    if header:
        if skipped_header:
            notices.append(_header_notice(header, lines[header.position].place))
        elif _lacks_names(header, lines):
            cause = "the header has no name for the last columns, so they join the one before"
            remedy = "name every column, and remove any line above the names"
            notices.append(KunturError(cause, place=lines[0].place, remedy=remedy))
        del lines[: header.position + 1]
    names = names or (header.columns if header else ())
    width = len(header.columns if header else names)

    delimiter = (header and header.delimiter) or (hint and hint[1])
    if not delimiter and (not header or width == 1):
        delimiter = _find_delimiter([line.text for line in lines], width, source)

    rows = [(line.place, _fields(line, delimiter, width)) for line in lines]
    if header:
        columns = [column.lower() for column in header.columns]
        wanted = [columns.index(name.lower()) for name in names]
        rows = [(place, [fields[column] for column in wanted]) for place, fields in rows]
    if len(names) < 2 or len(rows) < 3:
        return Table(names, rows, notices, (), skipped_header)
    ends = _Ends(rows, names)
    refusals = ends.refusals(is_spreadsheet=delimiter is not None)
    return Table(names, rows, notices + ends.doubts(), refusals, skipped_header)


class _Ends:
    """The first and last rows, which are where people put titles, units and totals.

    A row is refused only if it can hardly be a job, since `base,none` above `a,1` may well be one.
    """

    def __init__(self, rows: list[Row], names: Sequence[str]) -> None:
        self._rows, self._names = rows, names
        sample = [fields for _, fields in rows[1:_SAMPLE_ROWS]]
        self._is_full = _most([all(fields) for fields in sample])
        self._numeric = [
            column
            for column in range(len(names))
            if _most([bool(_NUMBER.fullmatch(fields[column])) for fields in sample])
        ]

    def refusals(self, *, is_spreadsheet: bool) -> list[KunturError]:
        found = [
            (self._rows[0], self._heading(is_spreadsheet)),
            (self._rows[-1], self._is_total() and "a total"),
        ]
        return [
            KunturError(
                f"the row {excerpt(', '.join(fields).strip(', '))} looks like {kind}",
                place=place,
                remedy="remove it or start it with '# ', or if it is a job, move it among the rest",
            )
            for (place, fields), kind in found
            if kind
        ]

    def doubts(self) -> list[KunturError]:
        return [
            KunturError(
                f"this row makes a job with {lack}",
                place=place,
                remedy="if it is a title, a header or a total, remove it",
            )
            for place, fields in (self._rows[0], self._rows[-1])
            if (lack := self._lack(fields))
        ]

    def _lack(self, fields: list[str]) -> str | None:
        if self._is_full and not all(fields):
            return f"no value for {printable(self._names[fields.index('')])}"
        if self._has_no_numbers(fields):
            return f"no number for {printable(self._names[self._numeric[0]])}"
        if _TOTAL.fullmatch(fields[0]):
            return f"{excerpt(fields[0])} for {printable(self._names[0])}"
        return None

    def _has_no_numbers(self, fields: list[str]) -> bool:
        numbers = [fields[column] for column in self._numeric]
        return any(numbers) and not any(map(_NUMBER.match, numbers))

    def _labels(self, fields: list[str]) -> list[str]:
        return [field for column, field in enumerate(fields) if column not in self._numeric]

    def _heading(self, is_spreadsheet: bool) -> str | None:
        _, fields = self._rows[0]
        # HTCondor would split these words among the variables, so no working file has them.
        if is_spreadsheet and self._is_full and " " in fields[0] and not any(fields[1:]):
            return "a title"
        if not self._has_no_numbers(fields):
            return None
        if {field.lower() for field in fields} & {name.lower() for name in self._names}:
            return f"a header, but not for {printable(', '.join(self._names))}"
        # Where every column has numbers, the units themselves must be marked as such.
        return (
            "a row of units"
            if all(map(_NO_UNIT.fullmatch, self._labels(fields) or fields))
            else None
        )

    def _is_total(self) -> bool:
        _, fields = self._rows[-1]
        if not _TOTAL.fullmatch(fields[0]):
            return False
        for column in self._numeric:
            *parts, total = (_number(fields[column]) for _, fields in self._rows)
            if total and math.isclose(sum(parts), total, rel_tol=1e-3):
                return True
        return False


def _number(text: str) -> float:
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else 0.0


def _data_lines(text: str, source: str) -> tuple[list[Line], list[KunturError]]:
    lines, comments = [], []
    for number, raw in enumerate(text.split("\n"), start=1):
        if _COMMENT.match(raw.lstrip()):
            comments.append(number)
        elif not _BLANK.fullmatch(raw):
            # A leading tab is a spreadsheet's empty first cell.
            lines.append(Line(raw.strip(" \xa0"), Place(source, number)))
    notice = "lines that start with '# ' are comments, and make no jobs"
    return lines, [KunturError(notice, place=Place(source, number)) for number in comments[:1]]


def _find_header(lines: list[Line], names: Sequence[str] | None, delimiters: str) -> _Header | None:
    if names is None:
        delimiter = next((mark for mark in delimiters if mark in lines[0].text), ",")
        return _Header(0, _columns(lines[0].text, delimiter), delimiter)
    wanted = {name.lower() for name in names}
    # One name alone could be an item, so it counts as a header only on the first line.
    for position, line in enumerate(lines[: _MOST_TITLE_LINES if len(names) > 1 else 1]):
        for mark in (*(mark for mark in delimiters if mark in line.text), None):
            columns = _columns(line.text, mark)
            found = {column.lower() for column in columns}
            if found == wanted or (mark and found > wanted):
                return _Header(position, columns, mark)
    return None


def _columns(text: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return [word.strip('"') for word in text.split()]
    text = text.rstrip(f"{delimiter} ")
    return _delimited_fields(text, delimiter, text.count(delimiter) + 1)


def _lacks_names(header: _Header, lines: list[Line]) -> bool:
    """As when a line of group headings is above the real names."""
    mark, width = header.delimiter or ",", len(header.columns)
    return lines[0].text.endswith(mark) and any(
        any(_columns(line.text, mark)[width:]) for line in lines[1:2]
    )


def _header_notice(header: _Header, place: Place) -> KunturError:
    above = ", with the lines above it" if header.position else ""
    return KunturError(
        f"this line names the columns, so it is skipped as a header{above}", place=place
    )


def _find_delimiter(texts: list[str], width: int, source: str) -> str | None:
    """The one mark that separates fields, if this is a spreadsheet's table.

    Elsewhere spaces separate too, and `a.dat x,y` is two fields of which the second has a comma.
    """
    has_suffix = source.lower().endswith(_SPREADSHEET_SUFFIXES)
    if width == 1:
        return "," if has_suffix else None
    sample = texts[:_SAMPLE_ROWS]
    if all(text.strip().count("\t") == width - 1 for text in sample):
        return "\t"
    if has_suffix and _most(["\t" in text and ",\t" not in text for text in sample]):
        return "\t"
    mark = ";" if _most([bool(_SEMICOLON_FIRST.match(text)) for text in sample]) else ","
    is_spreadsheet = (
        has_suffix
        or any(re.search(f'^"[^"]*"{mark}|{mark}"', text) for text in texts if '"' in text)
        or not any(_LOOSE_SEPARATOR.search(text.strip()) for text in texts)
    )
    return mark if is_spreadsheet else None


def _most(answers: list[bool]) -> bool:
    return 2 * sum(answers) > len(answers)


def _fields(line: Line, delimiter: str | None, width: int) -> list[str]:
    if delimiter is None or _UNIT_SEPARATOR in line.text:
        return _loose_fields(line.text, width)
    # A spreadsheet writes every comma, so a row with too few was typed, and may use spaces.
    if line.text.count(delimiter) >= (width - 1 if delimiter == "," else min(1, width - 1)):
        fields = _delimited_fields(line.text, delimiter, width)
    else:
        fields = _loose_fields(line.text, width)
    if line.text.count('"') % 2 and any(field.startswith('"') for field in fields):
        raise KunturError(
            "a quoted field is not closed on its line",
            place=line.place,
            remedy="close the quote, and remove any line break from the cell",
        )
    return fields


def _delimited_fields(text: str, delimiter: str, width: int) -> list[str]:
    """Split as CSV does, except that the last field takes the rest of the line."""
    fields = []
    for _ in range(width - 1):
        quoted = _QUOTED_FIELD.match(text := text.lstrip(" "))
        end = quoted.end() if quoted else 0
        tail, _, rest = text[end:].partition(delimiter)
        fields.append(_unquoted(text[:end] + tail))
        text = rest
    return [*fields, _unquoted(text.rstrip(f"{delimiter} "))]


def _unquoted(field: str) -> str:
    quoted = _QUOTED_FIELD.fullmatch(field := field.strip())
    return quoted[1].replace('""', '"').strip() if quoted else field


def _loose_fields(text: str, width: int) -> list[str]:
    """Split at commas and spaces. The last field takes the rest of the line, quotes and all."""
    if _UNIT_SEPARATOR in text:
        fields = [field.strip() for field in text.split(_UNIT_SEPARATOR, width - 1)]
        return fields + [""] * (width - len(fields))
    fields, position, text = [], 0, text.strip()
    for _ in range(width - 1):
        field = _LOOSE_FIELD.match(text, position)
        assert field, "a field may be empty, so there is always one"
        fields.append(field[1] or field[2])
        position = field.end()
    return [*fields, text[position:]]
