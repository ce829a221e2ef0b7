"""Options in HTCondor's style, declared once for parsing, help and shell completion.

An option takes one dash or two, may be abbreviated, and may come anywhere before `--`.
A lone `-` and a negative number are plain words.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kuntur._errors import KunturError
from kuntur._text import excerpt, nearest

_HELP_WIDTH = 100


class Option(NamedTuple):
    # Its names, the main one first. "|" ends the shortest abbreviation: "af auto|format".
    # Where abbreviations overlap, the option that is declared first wins.
    spellings: str
    help: str
    # What follows it: "", "EXPR", "FORMAT ATTR", or "ATTR..." for all words up to the next option
    # ("[ATTR...]" if there may be none).
    takes: str = ""
    # Help's name for what may follow a colon, as in -af:jr. Empty if nothing may.
    suffix: str = ""

    @property
    def names(self) -> list[str]:
        return self.spellings.replace("|", "").split()

    @property
    def name(self) -> str:
        return self.names[0]

    def answers_to(self, typed: str) -> bool:
        return any(
            spelling.replace("|", "").startswith(typed)
            and typed.startswith(spelling.partition("|")[0])
            for spelling in self.spellings.split()
        )


DIR = Option("dir", "the pool's folder (default: the one that `kuntur env` selected)", "DIR")
SCHEDD = Option("n|ame", "the schedd (default: this host's, or else the pool's only one)", "SCHEDD")
_HELP = Option("h|elp", "show this help")

# For `Syntax.refused`: options that many of HTCondor's commands have.
NO_DEBUG = {"deb|ug": "see the daemons' logs, in the pool's folder"}
ONE_POOL = dict.fromkeys(("pool", "name", "addr"), "choose the pool with --dir")
# The same, for a command that takes SCHEDD.
BY_NAME = {"pool": ONE_POOL["pool"], "addr": "choose the schedd with -name"}


class Given(NamedTuple):
    """One use of an option, under its main name."""

    name: str
    values: tuple[str, ...]
    suffix: str


class Arguments(NamedTuple):
    words: list[str]
    given: list[Given]  # in the order typed

    def has(self, name: str) -> bool:
        return any(use.name == name for use in self.given)

    def values(self, name: str) -> list[str]:
        return [value for use in self.given if use.name == name for value in use.values]

    def value(self, name: str) -> str | None:
        """The last one given."""
        values = self.values(name)
        return values[-1] if values else None

    def integer(self, name: str, least: int = 0, most: int = 2**31 - 1) -> int | None:
        text = self.value(name)
        return None if text is None else whole_number(text, f"-{name}", least, most)


class HelpWanted(Exception):
    """Carries the help text out to `main`, which prints it."""


class Syntax(NamedTuple):
    # The words that are not options, as help shows them. Empty if the command takes none.
    words: str
    description: str
    options: Sequence[Option]
    # Each is what follows the command's name.
    examples: Sequence[str]
    # HTCondor's options that we lack: their spellings, and what to do instead (or "").
    refused: Mapping[str, str] = {}
    # How help and completion write an option.
    dashes: str = "-"
    # Whether what follows the first word is another program's, options and all.
    passes_on: bool = False

    def parse(self, argv: Sequence[str], prog: str) -> Arguments:
        found = Arguments([], [])
        rest = list(reversed(argv))
        while rest:
            word = rest.pop()
            if self.passes_on and not _is_option(word):
                found.words.extend([word, *reversed(rest[:-1] if rest[-1:] == ["--"] else rest)])
                break
            if word == "--":
                found.words.extend(reversed(rest))
                break
            if _is_option(word):
                found.given.append(self._take_option(word, rest, prog))
            else:
                found.words.append(word)
        if found.words and not self.words:
            raise usage_error(f"{excerpt(found.words[0])} is not expected here", prog)
        return found

    def help(self, prog: str) -> str:
        import textwrap

        lines = [f"Usage: {prog} [options] {self.words}".rstrip()]
        for paragraph in self.description.split("\n\n"):
            lines += ["", *textwrap.wrap(paragraph, _HELP_WIDTH, break_on_hyphens=False)]
        rows = [(self._heading(option), option.help) for option in (*self.options, _HELP)]
        column = min(max(len(heading) for heading, _ in rows), 22)
        lines += ["", "Options:"]
        for heading, text in rows:
            wrapped = textwrap.wrap(text, _HELP_WIDTH - column - 4, break_on_hyphens=False)
            first = wrapped.pop(0) if wrapped and len(heading) <= column else ""
            lines.append(f"  {heading:<{column}}  {first}".rstrip())
            lines += [" " * (column + 4) + line for line in wrapped]
        lines += ["", "Examples:" if len(self.examples) > 1 else "Example:"]
        lines += [f"  {prog} {example}".rstrip() for example in self.examples]
        return "\n".join(lines)

    def flags(self) -> list[str]:
        return [self.dashes + name for option in (*self.options, _HELP) for name in option.names]

    def _heading(self, option: Option) -> str:
        names = ", ".join(self.dashes + name for name in option.names)
        suffix = f"[:{option.suffix}]" if option.suffix else ""
        return f"{names}{suffix} {option.takes}".rstrip()

    def _take_option(self, word: str, rest: list[str], prog: str) -> Given:
        """`rest` holds the remaining words, last first."""
        head, equals, attached = word.removeprefix("-").removeprefix("-").partition("=")
        typed, colon, suffix = head.partition(":")
        option = self._find(typed, prog)
        flag = self.dashes + option.name
        if option is _HELP:
            raise HelpWanted(self.help(prog))
        if colon and not option.suffix:
            raise usage_error(f"{flag} takes nothing after a colon", prog)
        if equals and not option.takes:
            raise usage_error(f"{flag} takes no value", prog)
        values = [attached] if equals else []
        wanted = sum(not name.startswith("[") for name in option.takes.split())
        open_ended = "..." in option.takes
        while rest and (not _is_option(rest[-1]) if open_ended else len(values) < wanted):
            values.append(rest.pop())
        # An unset shell variable must not turn the current folder into a pool.
        if len(values) < wanted or (option is DIR and not values[0]):
            raise usage_error(f"{flag} must be followed by {option.takes}", prog)
        return Given(option.name, tuple(values), suffix)

    def _find(self, typed: str, prog: str) -> Option:
        ours = [*self.options, _HELP]
        lacking = [Option(spellings, instead) for spellings, instead in self.refused.items()]
        everything = ours + lacking
        matches = [option for option in everything if typed in option.names]
        matches += [option for option in everything if option.answers_to(typed)]
        if not matches:
            close = nearest(self.dashes + typed, self.flags())
            raise KunturError(
                f"there is no option {excerpt(self.dashes + typed)}",
                remedy=f"did you mean {close}?" if close else f"see `{prog} --help`",
            )
        if matches[0] in lacking:
            raise KunturError(
                f"HTCondor's option -{matches[0].name} is not supported",
                remedy=matches[0].help or f"see `{prog} --help`",
            )
        return matches[0]


def usage_error(cause: str, prog: str) -> KunturError:
    return KunturError(cause, remedy=f"see `{prog} --help`")


def whole_number(text: str, what: str, least: int, most: int) -> int:
    try:
        number = int(text)
    except ValueError:
        raise KunturError(f"{what} must be a whole number, not {excerpt(text)}") from None
    if not least <= number <= most:
        raise KunturError(f"{what} must be from {least} to {most}, not {excerpt(text)}")
    return number


def _is_option(word: str) -> bool:
    return word.startswith("-") and word != "-" and not word[1].isdigit()
