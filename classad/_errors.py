"""The library's one exception."""


class ClassAdException(Exception):
    """Text that is not a ClassAd or an expression. Lines and columns count from 1."""

    def __init__(
        self, cause: str, *, remedy: str = "", line: int | None = None, column: int | None = None
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy
        self.line = line
        self.column = column

    def __str__(self) -> str:
        place = {"line": self.line, "column": self.column}
        where = ", ".join(f"{unit} {at}" for unit, at in place.items() if at is not None)
        message = f"{self.cause}; {self.remedy}" if self.remedy else self.cause
        return f"{where}: {message}" if where else message


def error_at(text: str, offset: int, cause: str, remedy: str = "") -> ClassAdException:
    line = text.count("\n", 0, offset) + 1
    column = offset - text.rfind("\n", 0, offset)
    return ClassAdException(cause, remedy=remedy, line=line, column=column)
