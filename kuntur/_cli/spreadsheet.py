"""CSV for a spreadsheet, in which no cell is run as a formula."""

import csv
import re
from collections.abc import Iterable, Iterator

_FORMULA = re.compile(r"[\t\r\n]|\s*[-+=@\uff0d\uff0b\uff1d\uff20]")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
# The writer quotes a cell that has any character of its terminator. A spreadsheet may split at
# semicolons and tabs as well as commas, and would then find a formula in `a;=1+1`.
_QUOTED = "\r\n;\t"


class _Echo:
    def write(self, line: str) -> str:
        return line


def csv_lines(rows: Iterable[Iterable[str]]) -> Iterator[str]:
    writer = csv.writer(_Echo(), lineterminator=_QUOTED)
    for row in rows:
        yield writer.writerow(map(_as_text, row)).removesuffix(_QUOTED) + "\n"


def _as_text(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
