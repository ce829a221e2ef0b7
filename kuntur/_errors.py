"""The one shape of error that users see: a cause, a place and a remedy."""

from typing import NamedTuple


class Place(NamedTuple):
    """Where something was written: a file, or a label such as an environment variable's name."""

    file: str
    line: int | None = None
    column: int | None = None

    def __str__(self) -> str:
        return ":".join(str(part) for part in self if part is not None)


class KunturError(Exception):
    """A mistake or a fault that the user can act on. It is shown without a traceback."""

    def __init__(self, cause: str, *, place: Place | None = None, remedy: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.place = place
        self.remedy = remedy

    def __str__(self) -> str:
        where = f"{self.place}: " if self.place else ""
        remedy = f"; {self.remedy}" if self.remedy else ""
        return f"{where}{self.cause}{remedy}"


class TransferError(KunturError):
    """A file could not be read or written. The number is the errno, for the hold's subcode."""

    def __init__(self, cause: str, number: int, *, remedy: str = "") -> None:
        super().__init__(cause, remedy=remedy)
        self.number = number
