"""The macro functions, such as `$INT()` and `$Fnx()`.

Most arguments may be a macro's name, which stands for its value, or else the text itself.
"""

import math
import os
import re
from collections.abc import Callable, Mapping
from functools import partial

from kuntur._errors import KunturError
from kuntur._macros.expressions import evaluate
from kuntur._text import excerpt

Lookup = Callable[[str], str | None]
Environ = Mapping[str, str]
Function = Callable[[str, Lookup, Environ], str]

_FILE_FUNCTION = re.compile(r"F[fpdnxbqauwFPDNXBQAUW]*")
_RANDOM_CALL = re.compile(r"\brandom\s*\(", re.IGNORECASE)
_ARGUMENT_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\\[\\"]|[(){}\[\],]', re.DOTALL)
_FORMAT = re.compile(
    r"(?:[^%]|%%)*%[-+ #0]{0,5}[0-9]{0,3}(?:\.[0-9]{0,3})?(?P<size>l{0,2})(?P<kind>[a-zA-Z])"
    r"(?:[^%]|%%)*"
)


def find_function(name: str) -> Function | None:
    if _FILE_FUNCTION.fullmatch(name):
        return partial(_file_parts, name[1:].lower())
    return _FUNCTIONS.get(name)


def is_random(function: str, argument: str) -> bool:
    """Whether a call with this argument may give something else each time."""
    return function.startswith("RANDOM_") or bool(_RANDOM_CALL.search(argument))


def split_arguments(body: str) -> list[str]:
    """Split at the commas that are outside brackets and strings."""
    arguments = []
    start = depth = 0
    for token in _ARGUMENT_TOKEN.finditer(body):
        if token[0] in "({[":
            depth += 1
        elif token[0] in ")}]":
            depth -= 1
        elif token[0] == "," and depth == 0:
            arguments.append(body[start : token.start()].strip())
            start = token.end()
    return [*arguments, body[start:].strip()]


def _arguments(body: str, usage: str, fewest: int, most: float) -> list[str]:
    arguments = split_arguments(body)
    if not fewest <= len(arguments) <= most or not arguments[0]:
        raise KunturError(f"{excerpt(body)} are the wrong arguments", remedy=f"write {usage}")
    return arguments


def _resolve(argument: str, lookup: Lookup) -> str:
    value = lookup(argument)
    return argument if value is None else value


def _number(argument: str, lookup: Lookup) -> int | float:
    text = _resolve(argument, lookup)
    value = evaluate(text) if text.strip() else None
    if not isinstance(value, int | float) or not math.isfinite(value):
        found = "" if text == argument else f", which is {excerpt(text)},"
        raise KunturError(
            f"{excerpt(argument)}{found} does not give a number",
            remedy="name a macro that holds one, and write $(NAME) inside arithmetic",
        )
    return value


def _formatted(value: object, formats: list[str], default: str, kinds: str) -> str:
    form = ",".join(formats) or default
    match = _FORMAT.fullmatch(form)
    if not match or match["kind"] not in kinds:
        raise KunturError(
            f"{excerpt(form)} is not a format for this value", remedy=f"use one like {default}"
        )
    return (form[: match.start("size")] + form[match.end("size") :]) % (value,)


def _env(body: str, lookup: Lookup, environ: Environ) -> str:
    name, colon, default = body.partition(":")
    return environ.get(name.strip(), default if colon else "UNDEFINED")


def _int(body: str, lookup: Lookup, environ: Environ) -> str:
    argument, *formats = _arguments(body, "$INT(name, format)", 1, math.inf)
    return _formatted(int(_number(argument, lookup)), formats, "%d", "diuxXo")


def _real(body: str, lookup: Lookup, environ: Environ) -> str:
    argument, *formats = _arguments(body, "$REAL(name, format)", 1, math.inf)
    return _formatted(float(_number(argument, lookup)), formats, "%.16G", "eEfFgG")


def _string(body: str, lookup: Lookup, environ: Environ) -> str:
    argument, *formats = _arguments(body, "$STRING(name, format)", 1, math.inf)
    text = _resolve(argument, lookup)
    try:
        value = evaluate(text)
    except KunturError:  # text that is no expression stands for itself
        value = text
    return _formatted(value if isinstance(value, str) else text, formats, "%s", "s")


def _eval(body: str, lookup: Lookup, environ: Environ) -> str:
    from kuntur.classad._values import literal

    value = evaluate(_resolve(body.strip(), lookup))
    return value if isinstance(value, str) else literal(value)


def _choices(arguments: list[str], lookup: Lookup) -> list[str]:
    """A single argument is the name of a list."""
    return split_arguments(_resolve(arguments[0], lookup)) if len(arguments) == 1 else arguments


def _choice(body: str, lookup: Lookup, environ: Environ) -> str:
    argument, *rest = _arguments(body, "$CHOICE(index, first, second, ...)", 2, math.inf)
    index, choices = int(_number(argument, lookup)), _choices(rest, lookup)
    if not 0 <= index < len(choices):
        raise KunturError(
            f"there is no choice number {index}",
            remedy=f"use an index from 0 to {len(choices) - 1}, or add choices",
        )
    return choices[index]


def _substr(body: str, lookup: Lookup, environ: Environ) -> str:
    name, *numbers = _arguments(body, "$SUBSTR(name, start, length)", 2, 3)
    start, *length = (int(_number(number, lookup)) for number in numbers)
    tail = (lookup(name) or "")[start:]
    return tail[: length[0]] if length else tail


def _random_choice(body: str, lookup: Lookup, environ: Environ) -> str:
    import random

    arguments = _arguments(body, "$RANDOM_CHOICE(first, second, ...)", 1, math.inf)
    return random.choice(_choices(arguments, lookup))


def _random_integer(body: str, lookup: Lookup, environ: Environ) -> str:
    import random

    arguments = _arguments(body, "$RANDOM_INTEGER(least, most, step)", 2, 3)
    least, most, step, *_ = (int(_number(number, lookup)) for number in [*arguments, "1"])
    if least > most or step < 1:
        raise KunturError(
            f"{excerpt(body)} is an empty range",
            remedy="put the least first, and step by 1 or more",
        )
    return str(random.randrange(least, most + 1, step))


def _path(argument: str, lookup: Lookup) -> str:
    path = _resolve(argument.strip(), lookup)
    quoted = len(path) > 1 and path[0] == path[-1] and path[0] in "\"'"
    return path[1:-1] if quoted else path


def _split_path(path: str) -> tuple[str, str]:
    folder, slash, file = path.rpartition("/")
    return folder + slash, file


def _basename(body: str, lookup: Lookup, environ: Environ) -> str:
    name, _, suffix = body.partition(",")
    return _split_path(_path(name, lookup))[1].removesuffix(suffix.strip())


def _dirname(body: str, lookup: Lookup, environ: Environ) -> str:
    return _split_path(_path(body, lookup))[0]


def _file_parts(letters: str, body: str, lookup: Lookup, environ: Environ) -> str:
    path = _path(body, lookup)
    if "u" in letters:
        path = path.replace("\\", "/")
    if "f" in letters:
        path = os.path.join(os.getcwd(), path)
    if any(letter in letters for letter in "pdnx"):
        path = _select_parts(letters, path)
    if "w" in letters:
        path = path.replace("/", "\\")
    quote = "" if "q" not in letters else "'" if "a" in letters else '"'
    return quote + path + quote


def _select_parts(letters: str, path: str) -> str:
    folder, file = _split_path(path)
    stem, dot, extension = file.rpartition(".") if "." in file else (file, "", "")
    if "d" in letters:
        folder = "/".join(folder.split("/")[-letters.count("d") - 1 :])
    elif "p" not in letters:
        folder = ""
    if "n" in letters:
        return folder + (file if "x" in letters else stem)
    if "x" in letters:
        if folder:
            return folder + file
        return extension if "b" in letters else dot + extension
    return folder.removesuffix("/") if "b" in letters else folder


_FUNCTIONS: dict[str, Function] = {
    "BASENAME": _basename,
    "CHOICE": _choice,
    "DIRNAME": _dirname,
    "ENV": _env,
    "EVAL": _eval,
    "INT": _int,
    "RANDOM_CHOICE": _random_choice,
    "RANDOM_INTEGER": _random_integer,
    "REAL": _real,
    "STRING": _string,
    "SUBSTR": _substr,
}
