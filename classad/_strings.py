"""ClassAd strings are bytes. Here they are `str`, with surrogate escapes for what is not UTF-8."""

import re

_LETTERS = dict(zip("\a\b\f\n\r\t\v", "abfnrtv", strict=True))
_CONTROLS = {letter.encode(): control.encode() for control, letter in _LETTERS.items()}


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


def _escape(character: str) -> str:
    if character in _LETTERS:
        return "\\" + _LETTERS[character]
    return "".join(f"\\{byte:03o}" for byte in to_bytes(character))


def quote(text: str, mark: str = '"') -> str:
    """New syntax: one line of valid UTF-8, with no control characters."""
    text = text.replace("\\", "\\\\").replace(mark, "\\" + mark)
    if not text.isprintable():
        text = text.translate({ord(c): _escape(c) for c in set(text) if not c.isprintable()})
    return f"{mark}{text}{mark}"


def quote_ascii(text: str) -> str:
    """New syntax as HTCondor writes it, with every byte beyond ASCII escaped."""
    return quote(text if text.isascii() else to_bytes(text).decode("ascii", "surrogateescape"))


def quote_old(text: str) -> str:
    """Old syntax, where only the quotation mark has an escape.

    Control characters are spelled as in new syntax. They then read back as that spelling, but
    written raw they would start a forged attribute on a new line, or drive a terminal.
    """
    text = text.replace('"', '\\"')
    if not text.isprintable():
        text = re.sub("[\0-\b\n-\x1f\x7f-\x9f\u2028\u2029]", lambda m: _escape(m[0]), text)
    return f'"{text}"'


def _unescape(match: re.Match[bytes]) -> bytes:
    octal, other = match.groups()
    return bytes([int(octal, 8)]) if octal else _CONTROLS.get(other, other)


def unquote(quoted: str) -> str:
    body = quoted[1:-1]
    if "\\" not in body:
        return body
    return from_bytes(
        re.sub(rb"(?s)\\(?:([0-3][0-7]{2}|[0-7]{1,2})|(.))", _unescape, to_bytes(body))
    )


def unquote_old(quoted: str) -> str:
    return quoted[1:-1].replace("\\" + quoted[0], quoted[0])
