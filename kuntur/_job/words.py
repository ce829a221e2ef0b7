"""The lists that a job ad keeps in strings: arguments, environment, file names and remaps.

Arguments and environments have two syntaxes. In the old one, nothing groups words. In the new one,
single quotes do, and a submit file selects it by putting double quotes around the whole value.
"""

import posixpath
import re
from collections.abc import Iterable, Mapping

from kuntur._errors import KunturError
from kuntur._job.urls import is_url
from kuntur._text import excerpt
from kuntur.classad._ad import Ad
from kuntur.classad._values import UNDEFINED

_SPACE = " \t\r\n"
_OLD_WORD = re.compile(f"[^{_SPACE}]+")
_QUOTED = re.compile("'((?>(?:[^']++|'')*))'")
_NEW_WORD = re.compile(f"(?>(?:[^{_SPACE}']++|{_QUOTED.pattern})+)|'")
_NEEDS_QUOTES = re.compile(f"[{_SPACE}']+")
_BARE_DOUBLE_QUOTE = re.compile(r'(?<!\\)"')
_REMAP_SEPARATOR = re.compile(r"(?<!\\);")
_REMAP_EQUALS = re.compile(r"(?<!\\)=")
_REMAP_ESCAPE = re.compile(r"\\([;=])")

COMMAND_ATTRIBUTES = ("JobDescription", "Cmd", "DockerImage", "ContainerImage", "Arguments", "Args")


def command_line(job: Ad) -> str:
    """What a listing shows of what the job runs."""
    arguments = job.string("Arguments") or job.string("Args")
    program = job.string("Cmd") or job.string("DockerImage") or job.string("ContainerImage")
    return job.string("JobDescription") or f"{posixpath.basename(program)} {arguments}"


def job_arguments(ad: Ad) -> list[str]:
    """The words that follow the executable on the job's command line."""
    if (text := _string(ad, "Arguments")) is not None:
        return split_new(text)
    return split_old(_string(ad, "Args") or "")


def job_environment(ad: Ad) -> dict[str, str]:
    """The variables that the job asked for."""
    return _variables(split_new(_string(ad, "Environment") or ""))


def file_list(text: str) -> list[str]:
    """The names in TransferInput or TransferOutput. Only commas separate them."""
    return [name for part in text.split(",") if (name := part.strip(_SPACE))]


def written_files(written: str) -> list[str]:
    """The names in a submit file's list, each once and without its quotes."""
    return list(dict.fromkeys(filter(None, (name.strip('" ') for name in file_list(written)))))


def transfer_plugins(text: str) -> dict[str, str]:
    """TransferPlugins, `scheme, other = path; ...`, as each scheme's path."""
    found: dict[str, str] = {}
    for entry in filter(str.strip, text.split(";")):
        schemes, _, path = (side.strip(_SPACE) for side in entry.partition("="))
        names = file_list(schemes.lower())
        if not (path and names and all(is_url(f"{name}://") for name in names)) or is_url(path):
            raise KunturError(
                "each entry needs schemes, '=' and a local file",
                remedy='write "s3, gs = my_plugin; box = other_plugin"',
            )
        found |= dict.fromkeys(names, path)
    return found


def remaps(text: str) -> dict[str, str]:
    r"""TransferOutputRemaps, `name = path; ...`, where `\;` and `\=` are plain characters."""
    found: dict[str, str] = {}
    for entry in _REMAP_SEPARATOR.split(text):
        if not entry.strip(_SPACE):
            continue
        sides = [side.strip(_SPACE) for side in _REMAP_EQUALS.split(entry, maxsplit=1)]
        if len(sides) != 2 or not all(sides) or is_url(sides[0]):
            if "://" in text:  # The entry may be the rest of a URL's query, which is not shown.
                raise KunturError(
                    "each remap needs a file's name, '=' and its target",
                    remedy=r'write "name = URL; other = path", and a ; in a URL as \;',
                )
            raise KunturError(
                f"the remap {excerpt(entry.strip())} needs a name on each side of '='",
                remedy='write "name = new/path; other = path"',
            )
        name, path = (_REMAP_ESCAPE.sub(r"\1", side) for side in sides)
        found.setdefault(name, path)
    return found


def split_old(text: str) -> list[str]:
    return _OLD_WORD.findall(text)


def split_new(text: str) -> list[str]:
    if "'" not in text:
        return split_old(text)
    words = [match[0] for match in _NEW_WORD.finditer(text)]
    if "'" in words:
        raise KunturError(
            "a single quote is not closed",
            remedy="close it; inside single quotes, write '' for an apostrophe",
        )
    return [_QUOTED.sub(lambda quoted: quoted[1].replace("''", "'"), word) for word in words]


def join_new(words: Iterable[str]) -> str:
    """The inverse of `split_new`. Like HTCondor, it quotes only the characters that need it."""
    words = list(words)
    if all(words) and not _NEEDS_QUOTES.search("".join(words)):
        return " ".join(words)
    return " ".join(_NEEDS_QUOTES.sub(_quote, word) or "''" for word in words)


def join_environment(variables: Mapping[str, str]) -> str:
    return join_new(f"{name}={variables[name]}" for name in sorted(variables))


def is_new_syntax(written: str) -> bool:
    return written.startswith('"')


def written_arguments(written: str) -> list[str]:
    """The words of a submit file's `arguments`, in either syntax."""
    if is_new_syntax(written):
        return split_new(_without_double_quotes(written))
    if _BARE_DOUBLE_QUOTE.search(written):
        raise KunturError(
            "double quotes do not group words here",
            remedy="put double quotes around the whole value and group with single ones, "
            "as in \"-m 'two words'\"",
        )
    return split_old(written.replace('\\"', '"'))


def written_environment(written: str) -> dict[str, str]:
    """The variables of a submit file's `environment`, in either syntax."""
    if is_new_syntax(written):
        return _variables(split_new(_without_double_quotes(written)))
    return _variables(entry for part in written.split(";") if (entry := part.lstrip(_SPACE)))


def _quote(characters: re.Match[str]) -> str:
    return "'" + characters[0].replace("'", "''") + "'"


def _without_double_quotes(written: str) -> str:
    inside = written[1:-1]
    if len(written) < 2 or not written.endswith('"') or '"' in inside.replace('""', ""):
        raise KunturError(
            "a value that starts with a double quote must be one quoted string",
            remedy="group words inside it with single quotes, as in \"-m 'two words'\", "
            'and write "" for a double quote',
        )
    return inside.replace('""', '"')


def _variables(entries: Iterable[str]) -> dict[str, str]:
    variables = {}
    for entry in entries:
        name, equals, value = entry.partition("=")
        if not name or not equals:
            raise KunturError(
                f"{excerpt(entry)} in the environment is not NAME=value",
                remedy="write \"A=1 B='two words'\", with no spaces around '='",
            )
        variables[name] = value
    return variables


def _string(ad: Ad, name: str) -> str | None:
    value = ad.evaluate(name)
    if value is UNDEFINED:
        return None
    if not isinstance(value, str):
        raise KunturError(f"the job's {name} is not a string", remedy="put its value in quotes")
    if "\0" in value:
        raise KunturError(f"the job's {name} has a NUL character", remedy="remove it")
    return value
