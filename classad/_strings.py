"""ClassAd strings are bytes. Here they are `str`, with surrogate escapes for what is not UTF-8."""

from itertools import filterfalse, islice

_LETTERS = dict(zip("\a\b\f\n\r\t\v", "abfnrtv", strict=True))
_OLD_CONTROLS = (*range(0x09), *range(0x0A, 0x20), *range(0x7F, 0xA0), 0x2028, 0x2029)
# No real text has more kinds of unprintable character, and each kind takes time to escape.
_MOST_KINDS = 1000
_BYTES = bytes(range(256)).decode("ascii", "surrogateescape")

# In order, these turn our escapes into Python's, whose decoder is quick. The byte 255 stands in for
# each backslash that is to stay, while those of unknown escapes are dropped.
_RESPELLINGS = (
    (b"\xff", b"\xff377"),
    (b"\\\\", b"\xff134"),
    *((b"\\%c" % known, b"\xff%c" % known) for known in b"0123abfnrtv"),
    *((b"\\%c" % digit, b"\xff0%c" % digit) for digit in b"4567"),  # two digits at most
    (b"\\", b""),
    (b"\xff", b"\\"),
)


def to_bytes(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return text.encode("utf-8", "surrogatepass")


def from_bytes(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def fold(text: str) -> str:
    """The form in which strings compare: byte by byte, ignoring the case of ASCII letters."""
    return text.lower() if text.isascii() else to_bytes(text).lower().decode("latin-1")


def _as_ascii(text: str) -> str:
    return text if text.isascii() else to_bytes(text).decode("ascii", "surrogateescape")


def _escape(character: str) -> str:
    if character in _LETTERS:
        return "\\" + _LETTERS[character]
    return "".join(f"\\{byte:03o}" for byte in to_bytes(character))


def quote(text: str, mark: str = '"') -> str:
    """New syntax: one line of valid UTF-8, with no control characters."""
    text = text.replace("\\", "\\\\").replace(mark, "\\" + mark)
    if not text.isprintable():
        kinds = list(islice(filterfalse(str.isprintable, set(text)), _MOST_KINDS))
        if len(kinds) == _MOST_KINDS:
            text, kinds = _as_ascii(text), [c for c in _BYTES if not c.isprintable()]
        text = text.translate({ord(c): _escape(c) for c in kinds})
    return f"{mark}{text}{mark}"


def quote_ascii(text: str) -> str:
    """New syntax as HTCondor writes it, with every byte beyond ASCII escaped."""
    return quote(_as_ascii(text))


def quote_old(text: str) -> str:
    """Old syntax, where only the quotation mark has an escape.

    Control characters are spelled as in new syntax. They then read back as that spelling, but
    written raw they would start a forged attribute on a new line, or drive a terminal.
    """
    text = text.replace('"', '\\"')
    if not text.isprintable():
        text = text.translate({code: _escape(chr(code)) for code in _OLD_CONTROLS})
    return f'"{text}"'


def unquote(quoted: str) -> str:
    body = quoted[1:-1]
    if "\\" not in body:
        return body
    data = to_bytes(body)
    for escape, respelled in _RESPELLINGS:
        data = data.replace(escape, respelled)
    return from_bytes(data.decode("unicode_escape").encode("latin-1"))


def unquote_old(quoted: str) -> str:
    return quoted[1:-1].replace("\\" + quoted[0], quoted[0])
