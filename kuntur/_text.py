"""The one place that reads files which people write, and that makes their text safe to show."""

import codecs
import io
import os
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import BinaryIO

from kuntur._errors import KunturError, Place

MAX_FILE_BYTES = 256 * 1024 * 1024

_CHUNK_BYTES = 1024 * 1024
_SAMPLE_BYTES = 4096
_END_OF_FILE_MARK = "\x1a"  # Ctrl-Z, which `copy` appends on Windows
# Spaces that are not plain ones, marks with no width, and the start of a colour code.
_UNSEEN = "[\xa0\u2000-\u200b\u202f\u2060\ufeff\x1b]"
_WIDE_BOMS = (  # UTF-32 comes first, as its mark starts with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def read_text(path: str | os.PathLike[str], what: str) -> str:
    """Read and `decode` a file or a pipe. `what` names it in errors, as in "submit file"."""
    return _read(lambda: open(path, "rb"), Place(printable(os.fspath(path))), what)


def read_standard_input(what: str) -> str:
    stream = sys.stdin.buffer if sys.stdin else io.BytesIO()
    return _read(lambda: nullcontext(stream), Place("standard input"), what)


def _read(opened: Callable[[], AbstractContextManager[BinaryIO]], place: Place, what: str) -> str:
    data = bytearray()
    try:
        with opened() as file:
            while len(data) <= MAX_FILE_BYTES and (chunk := file.read(_CHUNK_BYTES)):
                data += chunk
                if len(chunk) < _CHUNK_BYTES:
                    break  # A terminal would wait for a second Ctrl-D.
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise KunturError(
            f"the {what} does not exist", place=place, remedy="check its name and folder"
        ) from None
    except IsADirectoryError:
        raise KunturError(
            f"the {what} is a folder", place=place, remedy="name a file inside it"
        ) from None
    except OSError as error:
        raise KunturError(
            f"the {what} cannot be read ({error.strerror})",
            place=place,
            remedy="check its path and permissions",
        ) from None
    if len(data) > MAX_FILE_BYTES:
        raise KunturError(
            f"the {what} is larger than {MAX_FILE_BYTES >> 20} MB",
            place=place,
            remedy="check that it is the right file, or split it",
        )
    try:
        return decode(bytes(data))
    except KunturError as error:
        raise KunturError(f"the {what} is not text", place=place, remedy=error.remedy) from None


def decode(data: bytes) -> str:
    """Turn UTF-8, UTF-16 or UTF-32 into text with "\\n" line ends and no byte order mark.

    Bytes that are not UTF-8 become surrogate escapes, so file names in them still work.
    Binary data raises a KunturError.
    """
    try:
        text = data.decode(_encoding(data), "surrogateescape")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise KunturError("the input is not text", remedy="save it as plain text in UTF-8")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined with `cat` have a mark at the start of each part.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix(_END_OF_FILE_MARK)


def _encoding(data: bytes) -> str:
    for bom, encoding in _WIDE_BOMS:
        if data.startswith(bom):
            return encoding
    # Our languages are mostly ASCII, in which every other byte of UTF-16 is zero.
    sample = data[:_SAMPLE_BYTES]
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if abs(even - odd) > len(sample) // 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


def unseen_characters(text: str, place: Place) -> list[KunturError]:
    """A warning if a value has what comes unseen with text pasted from a page or a terminal."""
    found = None if text.isprintable() else re.search(_UNSEEN, text)
    if not found:
        return []
    kind = "a no-break space" if found[0] in "\xa0\u2007\u202f" else "an invisible character"
    around = excerpt(text[max(0, found.start() - 20) : found.end() + 20])
    remedy = "type that part again, unless it is meant"
    return [KunturError(f"{around} has {kind}, which is kept", place=place, remedy=remedy)]


def printable(text: str) -> str:
    """Show control characters, line ends, invisible marks and undecoded bytes as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else _escape(char) for char in text)


def _escape(char: str) -> str:
    if "\udc80" <= char <= "\udcff":
        return f"\\x{ord(char) - 0xDC00:02x}"
    return char.encode("unicode_escape").decode("ascii")


def width_of(text: str) -> int:
    """The columns that printable text takes on a terminal, where a character may take 0 or 2."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def shortened(text: str, width: int) -> str:
    """Cut to so many columns, with dots to show it."""
    if width_of(text) <= width:
        return text
    if text.isascii():
        return f"{text[: width - 3]}..."
    from rich.cells import set_cell_size

    return f"{set_cell_size(text, width - 3).rstrip(' ')}..."


def padded(text: str, width: int, *, right: bool = False) -> str:
    spaces = " " * (width - width_of(text))
    return spaces + text if right else text + spaces


def excerpt(text: str, length: int = 80) -> str:
    """Quote the start of a user's text, for a message."""
    return f"'{printable(text[:length])}{'...' if len(text) > length else ''}'"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def nearest(word: str, known: Iterable[str], likeness: float = 0.7) -> str | None:
    """What a word may have been meant for, in any letter case. A `likeness` of 0 takes any."""
    from difflib import get_close_matches

    spellings = {each.lower(): each for each in known}
    found = get_close_matches(word.lower(), spellings, n=1, cutoff=likeness)
    return spellings[found[0]] if found else None
