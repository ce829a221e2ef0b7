"""URLs as text: where a job's ad has them, and what of them may be shown.

A URL's secrets are its user and password, its query and its fragment.
"""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

BUILT_IN = ("file", "http", "https")
# The schemes that a machine serves, and those that a job needs it to.
SERVED, WANTED = "HasFileTransferPluginMethods", "WantTransferPluginMethods"

_SCHEME = "[A-Za-z][A-Za-z0-9+.-]{0,63}"
_START = re.compile(f"{_SCHEME}://")
_IN_TEXT = re.compile(rf"{_SCHEME}://\S+")
_AUTHORITY_END = re.compile(r"[/?#]|\Z")
_PATH_END = re.compile(r"[?#]|\Z")
_WHOLE, _MARKS = re.compile(".+", re.DOTALL), re.compile(r"[%?#\x00-\x1f]")
_HOST = re.compile(r"(?:\[[^\]]*\]|[^:]*)(?::[0-9]*)?")
# As in docker://debian@sha256:..., where what comes first is no user.
_DIGEST = re.compile("@sha256:[0-9a-f]{64}")
# A shorter name or value, such as the 1 of dl=1, would be found in any text.
_SHORTEST_SECRET = 6


class Parts(NamedTuple):
    scheme: str
    login: str
    # With its port.
    host: str
    path: str
    # The query and the fragment, with their marks.
    tail: str


def is_url(name: str) -> bool:
    return "://" in name and _START.match(name) is not None


def parts_of(url: str) -> Parts:
    """Unlike `urlsplit`, it takes any text, and knows a password that is badly escaped."""
    scheme, _, rest = url.partition("://")
    authority = _before(_AUTHORITY_END, rest)
    is_whole = _HOST.fullmatch(authority.rpartition("@")[2])
    login = (authority if is_whole else rest).rpartition("@")[0]
    if _DIGEST.match(rest, len(login)):
        login = ""
    rest = rest[len(login) :].removeprefix("@")
    host = _before(_AUTHORITY_END, rest)
    path = _before(_PATH_END, rest[len(host) :])
    return Parts(scheme.lower(), login, host, path, rest[len(host) + len(path) :])


def public(name: str) -> str:
    """A URL without its secrets. Any other name stays as it is."""
    if not is_url(name):
        return name
    scheme, _, host, path, _ = parts_of(name)
    return f"{scheme}://{host}{path}"


def has_secret(url: str) -> bool:
    parts = parts_of(url)
    return bool(parts.login or parts.tail)


def file_name(url: str) -> str:
    """What a download is called. It is empty if the URL gives no name that a file could have."""
    from urllib.parse import unquote_to_bytes

    parts = parts_of(url)
    # A plugin's URL need not have a host, as in box://data.csv.
    path = parts.path if parts.path or parts.scheme in BUILT_IN else parts.host
    name = os.fsdecode(unquote_to_bytes(os.fsencode(path.rpartition("/")[2])))
    return "" if name in (".", "..") or "/" in name or "\0" in name else name


def below(url: str, names: Iterable[str]) -> str:
    """The URL of a file in the folder that `url` names."""
    from urllib.parse import quote

    scheme, *_, tail = parts_of(url)
    head = url.removesuffix(tail)
    # HTCondor gives its plugins names as they are, so many of them decode nothing.
    escaped = _WHOLE if scheme in BUILT_IN else _MARKS
    for name in names:
        part = escaped.sub(lambda found: quote(os.fsencode(found[0])), name)
        head = f"{head.removesuffix('/')}/{part}"
    return head + tail


def without_secrets(text: str, known: Iterable[str] = ()) -> str:
    """Of any URL in the text, and of the `known` URLs wherever in it they are."""
    known = list(known)
    for url in sorted(known, key=len, reverse=True):
        text = text.replace(url, public(url))
    secrets = {secret for url in known for secret in _secrets(url)}
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "...")
    return _IN_TEXT.sub(lambda url: public(url[0]), text) if "://" in text else text


def _secrets(url: str) -> set[str]:
    from base64 import b64encode
    from urllib.parse import quote, unquote, unquote_to_bytes

    _, login, _, _, tail = parts_of(url)
    pairs = re.split("[&;#]", tail[1:])
    values = (pair.partition("=")[2] for pair in pairs)
    user, _, password = login.partition(":")
    found = {part for part in (user, tail[1:], *pairs, *values) if len(part) >= _SHORTEST_SECRET}
    found |= {login, password, b64encode(unquote_to_bytes(os.fsencode(login))).decode()}
    spellings = ((each, unquote(each), quote(os.fsencode(each), safe="")) for each in found if each)
    return {spelling for each in spellings for spelling in each}


def _before(mark: re.Pattern[str], text: str) -> str:
    return mark.split(text, maxsplit=1)[0]
