"""The types that a knob can have, and the way to declare one.

A knob may also be a `bool`, a `str`, a `Literal` of words, or any type `| None`, which is None
when the knob is empty. Nothing here imports pydantic: values.py applies the constraints.
"""

import math
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, dataclass, field
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

from kuntur._errors import KunturError
from kuntur._macros.expressions import evaluate, parse_expression, truth
from kuntur._text import excerpt

DAEMONS = ("MASTER", "COLLECTOR", "NEGOTIATOR", "SCHEDD", "STARTD")
SUBSYSTEMS = (*DAEMONS, "SUBMIT", "TOOL")

PLACEHOLDER = re.compile(r"<\w+>")  # in the name of a family's knob

_LARGEST = 2**63 - 1
_SIZE = re.compile(r"(.*[0-9)])\s*(?:([KMGT])(?:i?B)?|B)", re.IGNORECASE)
_WORD = r"[A-Za-z0-9_][A-Za-z0-9_.@-]*"


@dataclass(frozen=True, eq=False)
class Kind:
    label: str  # in the reference page
    wanted: str  # completes "write ..." in a remedy
    read: Callable[[str], object]  # from the expanded text; may raise ValueError or KunturError
    constraints: Mapping[str, Any] = field(default_factory=dict)  # for pydantic's schema


def split_list(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _number(text: str) -> int | float:
    try:
        value = evaluate(text)
    except KunturError:
        value = None
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError("is not a number")
    return value


def _integer(text: str) -> int:
    return int(_number(text))


def _size(text: str) -> int:
    if match := _SIZE.fullmatch(text.strip()):
        power = " KMGT".index((match[2] or " ").upper())
        return int(_number(f"({match[1]}) * {1024**power}.0"))
    return _integer(text)


def _boolean(text: str) -> bool:
    try:
        value = truth(text)
    except KunturError:
        value = None
    if value is None:
        raise ValueError("is neither true nor false")
    return value


def _names(text: str) -> tuple[str, ...]:
    names: dict[str, str] = {}
    for name in split_list(text):
        if not re.fullmatch(_WORD, name):
            raise ValueError(f"lists {excerpt(name)}, which is not a name")
        names.setdefault(name.lower(), name)
    return tuple(names.values())


def _daemons(text: str) -> tuple[str, ...]:
    daemons = _names(text.upper())
    for daemon in daemons:
        if daemon not in DAEMONS:
            raise ValueError(f"lists {daemon}, which is not a daemon of Kuntur")
    return daemons


def _expression(text: str) -> str:
    return parse_expression(text.strip()).text


def _absolute_path(text: str) -> Path:
    path = Path(text.lstrip())
    if not path.is_absolute():
        raise ValueError("is not an absolute path")
    return path


def _programs(text: str) -> tuple[Path, ...]:
    return tuple(map(Path, split_list(text)))


def _mounts(text: str) -> tuple[str, ...]:
    for word in split_list(text):
        if not re.fullmatch(r"/[^:]+(:r[ow])?", word):
            raise ValueError(f"lists {excerpt(word)}, which is no such path")
    return tuple(word.removesuffix(":ro") for word in split_list(text))


def _cgroup_path(text: str) -> str:
    path = text.strip()
    if not re.fullmatch(r"[\w.@:/\\-]+", path) or ".." in path.split("/"):
        raise ValueError("is not the name of a cgroup")
    if path.startswith("/sys/fs/cgroup"):
        raise ValueError("begins with the place where cgroups are mounted")
    return os.path.normpath(re.sub("/+", "/", path))


def _address(text: str) -> str:
    """HTCondor's way to say every address is *."""
    from ipaddress import ip_address

    try:
        address = ip_address("::" if text.strip() == "*" else text.strip().strip("[]"))
    except ValueError:
        raise ValueError("is not an IP address") from None
    return "::" if address.is_unspecified else str(address)


def _host(text: str) -> str:
    is_name = re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}", text.strip())
    return text.strip() if is_name else _address(text)


def _identifiers(text: str) -> tuple[str, ...]:
    names = _names(text)
    for name in names:
        if not re.fullmatch(r"\w+", name):
            raise ValueError(f"lists {excerpt(name)}, which cannot be part of an attribute's name")
    return names


def _group_names(text: str) -> tuple[str, ...]:
    names = _names(text)
    for name in names:
        if not re.fullmatch(r"\w+(\.\w+)*", name):
            raise ValueError(f"lists {excerpt(name)}, which cannot be part of a knob's name")
    return names


def _users(text: str) -> frozenset[str]:
    for user in split_list(text):
        if not re.fullmatch(r"\*|\w[\w.-]*", user):
            raise ValueError(f"lists {excerpt(user)}, which is not a user's name")
    return frozenset(split_list(text))


def _duration(text: str) -> float:
    if match := re.fullmatch(r"(.*[0-9)])\s*([smh])", text.strip(), re.IGNORECASE):
        return _number(match[1]) * {"s": 1, "m": 60, "h": 3600}[match[2].lower()]
    return _number(text)


def _inventory(text: str) -> int | tuple[str, ...]:
    try:
        quantity = _number(text)
    except ValueError:
        return _ids(text)
    if not 0 <= quantity <= _LARGEST or quantity != int(quantity):
        raise ValueError("is not a whole number of 0 or more")
    return int(quantity)


def _ids(text: str) -> tuple[str, ...]:
    if re.fullmatch(r"\s*[0-9.]+\s*[KMGT](i?B)?\s*", text, re.IGNORECASE):
        raise ValueError("has a unit")
    ids = split_list(text)
    for word, times in Counter(ids).items():
        if not re.fullmatch(r"[\w/][\w.:/@-]*", word, re.ASCII):
            raise ValueError(f"lists {excerpt(word)}, which is not an id")
        if times > 1:
            raise ValueError(f"lists {excerpt(word)} more than once")
    return tuple(ids)


def _arguments(text: str) -> tuple[str, ...]:
    from kuntur._job.words import written_arguments

    return tuple(written_arguments(text.strip()))


def _environment(text: str) -> dict[str, str]:
    from kuntur._job.words import written_environment

    return written_environment(text.strip())


def _uid_range(text: str) -> tuple[int, int]:
    first, last = map(int, text.split("-"))
    if not 1000 <= first <= last < 2**31:
        raise ValueError
    return first, last


def _whole(label: str, least: int, most: int = _LARGEST) -> Kind:
    bounds = f"of {least} or more" if most == _LARGEST else f"from {least} to {most}"
    return Kind(
        label, f"a whole number {bounds}, with no unit", _integer, {"ge": least, "le": most}
    )


Count = Annotated[int, _whole("count", 1)]
Amount = Annotated[int, _whole("amount", 0)]
Port = Annotated[int, _whole("port", 0, 65535)]
Seconds = Annotated[
    float, Kind("seconds", "a number of seconds above 0, with no unit", _number, {"gt": 0})
]
Factor = Annotated[float, Kind("factor", "a number from 1 to 1e15", _number, {"ge": 1, "le": 1e15})]
Fraction = Annotated[float, Kind("fraction", "a number from 0 to 1", _number, {"ge": 0, "le": 1})]
Quantity = Annotated[
    float, Kind("quantity", "a number of 0 or more, with no unit", _number, {"ge": 0})
]
Bytes = Annotated[
    int,
    Kind("size", "a number of bytes, or a size such as 10 MB", _size, {"ge": 0, "le": _LARGEST}),
]
Name = Annotated[
    str,
    Kind(
        "name",
        "one word of letters, digits and the marks _ . @ -",
        str.strip,
        {"pattern": f"^{_WORD}$", "max_length": 255},
    ),
]
UidRange = Annotated[
    tuple[int, int],
    Kind("uids", "a range such as 61000-61099, between 1000 and 2147483647", _uid_range),
]
Address = Annotated[str, Kind("address", "an IP address such as 10.0.0.5, or *", _address)]
Host = Annotated[str, Kind("host", "a host's name or IP address, with no port", _host)]
Names = Annotated[tuple[str, ...], Kind("names", "names, separated by commas or spaces", _names)]
Daemons = Annotated[
    tuple[str, ...], Kind("daemons", f"some of {', '.join(DAEMONS)}", _daemons, {"min_length": 1})
]
Expression = Annotated[str, Kind("expression", "a ClassAd expression", _expression)]
Folder = Annotated[
    Path, Kind("folder", "a path that starts with /, with no quotes", _absolute_path)
]
File = Annotated[Path, Kind("file", "a path that starts with /, with no quotes", _absolute_path)]
CgroupPath = Annotated[
    str,
    Kind("cgroup", "a name such as kuntur, or a path such as /batch.slice/kuntur", _cgroup_path),
]
Program = Annotated[
    Path, Kind("program", "a path that starts with /, with no quotes", _absolute_path)
]
Mounts = Annotated[
    tuple[str, ...],
    Kind("mounts", "paths that start with /, and may end with :rw or :ro", _mounts),
]
Programs = Annotated[
    tuple[Path, ...],
    Kind("programs", "paths that start with /, separated by commas or spaces", _programs),
]
Identifier = Annotated[
    str,
    Kind(
        "identifier",
        "letters, digits and _, with no digit first",
        str.strip,
        {"pattern": "^[A-Za-z_][A-Za-z0-9_]*$"},
    ),
]
Identifiers = Annotated[
    tuple[str, ...],
    Kind(
        "identifiers", "words of letters, digits and _, separated by commas or spaces", _identifiers
    ),
]
GroupNames = Annotated[
    tuple[str, ...],
    Kind(
        "groups",
        "words of letters, digits and _, as in physics, physics.hep, chemistry",
        _group_names,
    ),
]
Users = Annotated[
    frozenset[str],
    Kind("users", "user names with no domain, separated by commas or spaces, or *", _users),
]
Duration = Annotated[
    float,
    Kind(
        "duration",
        "a number of seconds, or a time such as 0.5s, 5m or 1h",
        _duration,
        {"ge": 0, "le": 10**9},
    ),
]
Inventory = Annotated[
    int | tuple[str, ...],
    Kind(
        "inventory", "a whole number with no unit, or ids separated by commas or spaces", _inventory
    ),
]
Arguments = Annotated[
    tuple[str, ...], Kind("arguments", "words, as in a submit file's `arguments`", _arguments)
]
Environment = Annotated[
    dict[str, str],
    Kind("environment", "variables, as in a submit file's `environment`", _environment),
]

_PLAIN_KINDS = {
    bool: Kind("boolean", "true or false", _boolean),
    str: Kind("text", "any text", str.strip),
}


def knob_name(declared: Field[Any], word: str = "") -> str:
    """A final underscore lets a field stand for a knob that is a Python keyword."""
    name: str = declared.metadata.get("name") or declared.name.upper().rstrip("_")
    return PLACEHOLDER.sub(lambda _: word, name) if word else name


def knob(
    default: str, meaning: str, *, fixed: bool = False, lists: Sequence[str] = (), name: str = ""
) -> Any:
    """Declare a field as the knob of the same name. The default is text in the config language.

    A reconfig leaves a `fixed` knob as it was. If a knob's words name further knobs, which are
    expressions, `lists` has the forms of their names, such as "RULE_{}" and "RULE_{}_REASON".
    A knob of a family has a `name` with a placeholder, such as "SLOT_TYPE_<n>".
    """
    return field(
        metadata={
            "default": default,
            "meaning": meaning,
            "fixed": fixed,
            "lists": lists,
            "name": name,
        }
    )


def without_none(annotation: Any) -> Any:
    members = get_args(annotation)
    return members[1 - members.index(NoneType)] if NoneType in members else annotation


def kind_of(annotation: Any) -> Kind:
    annotation = without_none(annotation)
    if get_origin(annotation) is Annotated:
        kind: Kind = get_args(annotation)[1]
        return kind
    if get_origin(annotation) is Literal:
        words = {word.lower(): word for word in get_args(annotation)}
        wanted = f"one of {', '.join(words.values())}"
        return Kind(wanted, wanted, lambda text: words.get(text.strip().lower()))
    return _PLAIN_KINDS[annotation]
