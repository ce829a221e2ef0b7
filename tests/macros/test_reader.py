import os
from pathlib import Path

import pytest

from kuntur._errors import KunturError, Place
from kuntur._macros import commands
from kuntur._macros.reader import Reader
from kuntur._macros.scope import Scope
from kuntur._macros.table import MacroTable


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, **options):
    Path("top").write_text(text)
    reader = Reader(MacroTable(os.environ), **{"commands": True} | options)
    for statement in reader.read_file(Path("top"), "file"):
        raise statement.not_understood()
    return reader


def value_of_a(text, **options):
    return Scope(read(text, **options).table).value("a")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a = x\\\n   y", "xy"),
        ("a = x \\  \n y \\", "x y"),
        ("a = x \\\n# y \\\n z", "x z"),
        ("a = x \\\n# y\nb = z", "x"),
        ("# comment \\\na = 1", "1"),
        ("a\u00a0=\u00a01\u00a0", "1"),
        ("a @=end\n  if x\n\n # no\n y = $(b:2)\n@end", "if x\ny = 2"),
        ("n = A\n$(n) = 1", "1"),
        ("error = e\ninclude = i\nif = f\na = $(error)$(include)$(if)", "eif"),
        ("if false\n b @=x\n endif\n @x\n nonsense\n error : no\nelse\n a = 1\nendif", "1"),
        ("if 0\n if $INT(bad)\n a = 1\n else\n a = 2\n endif\nELIF 1\n a = 3\nEndif", "3"),
        ("if 1\n a = 1\nelif $INT(bad)\n a = 2\nelse\n a = 3\nendif", "1"),
        ("include command : echo 'a = 1  2'", "1  2"),
        ("include : echo a = 1 |", "1"),
        ("a = 1\ninclude ifexist : absent\ninclude ifexist : $(unset)", "1"),
    ],
)
def test_statements(text, expected):
    assert value_of_a(text) == expected


TRUE = ["yes", "T", "2.5", "! no", "!$(unset)", "$(n) > 1", "!(1 > 2)", "defined N"]
TRUE += ["defined $(n)", "! defined unset", "version == 25", "version >= 25.7.2", "version<100.1"]
FALSE = ["No", "0", "$(unset)", "! $(n)", "defined $(unset)", "version > 25.7", "! version >= 9"]
FALSE += ["defined use FEATURE : GPUs", '"$(n)" == "3"']


@pytest.mark.parametrize("condition", TRUE + FALSE)
def test_conditions(condition):
    assert bool(value_of_a(f"n = 2\nif {condition}\na = 1\nendif")) == (condition in TRUE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\na \\\n 4", "top:2: 'a 4' is not an assignment"),
        ("\x1b[2J", r"top:1: '\x1b[2J' is not"),
        ("+a = 1", "top:1: '+a' is not a valid name"),
        ("if 1\nif 1\nendif", "top:1: this `if` is never closed"),
        ("endif", "top:1: this `endif` has no `if`"),
        ("if 1\nelse\nelif 1\nendif", "top:3: this `elif` comes after `else`"),
        ("if 1\nelse if 1\nendif", "use `elif`"),
        ("if\nendif", "top:1: the condition is missing"),
        ("if gpu\nendif", "top:1: the condition 'gpu' is neither true nor false"),
        ("if version > new\nendif", "not a comparison with a version"),
        ("\na @=x\n@y", "top:2: this value is never closed"),
        ("n = 2\nerror : only $(n)", "top:2: only 2"),
        ("\ninclude : absent", "top:2: absent: the included file does not exist"),
        ("include : $(unset)", "top:1: the include names no file"),
        ("include : ./top", "top:1: files include each other in a circle: top -> top"),
        ("include command : ./absent", "top:1: the command './absent' cannot be run"),
        ("include command : sh -c 'echo no >&2; exit 3'", "failed with status 3 and said 'no'"),
        ("include command : cat top", "nested more than 20 deep"),
        ("a = x\n" + "a = $(a)$(a)\n" * 40, "top:26: the value grows past 16 MB"),
    ],
)
def test_mistakes(text, message):
    with pytest.raises(KunturError) as caught:
        read(text)
    assert message in str(caught.value)


def test_warnings_are_collected():
    assert [str(warning) for warning in read("\nwarning : old file").warnings] == [
        "top:2: old file"
    ]


def test_includes_are_relative_to_their_file_or_to_the_given_folder():
    Path("sub").mkdir()
    Path("sub/first").write_text("include : second")
    Path("sub/second").write_text("\na = near")
    Path("second").write_text("a = far")
    reader = read("include : sub/first")
    assert reader.table.get("A") == ("a", "near", Place("sub/second", 2))
    assert reader.files == [Path("top"), Path("sub/first"), Path("sub/second")]
    assert value_of_a("include : sub/first", folder=Path()) == "far"


def test_a_commands_output_can_be_kept():
    assert value_of_a("include command into kept : echo a = 1") == "1"
    assert value_of_a("include command into kept : echo a = 2") == "1"


@pytest.mark.parametrize(
    "form", ["command : touch ran", ": touch ran |", "command into c:touch ran"]
)
def test_commands_can_be_forbidden(form):
    with pytest.raises(KunturError, match="may not be run"):
        read(f"include {form}", commands=False)
    assert not Path("ran").exists()


def test_a_command_that_hangs_is_ended(monkeypatch):
    monkeypatch.setattr(commands, "TIMEOUT_SECONDS", 0.05)
    with pytest.raises(KunturError, match="did not finish"):
        read("include command : sh -c 'sleep 600; true'")


def test_a_command_that_never_stops_printing_is_ended(monkeypatch):
    monkeypatch.setattr(commands, "MAX_FILE_BYTES", 1 << 20)
    with pytest.raises(KunturError, match="more than 1 MB"):
        read("include command : yes")


def test_the_caller_sees_the_table_as_it_stands_and_may_take_lines():
    table = MacroTable({})
    text = "+Tag = 1\nQueue from (\nif x = y\n)\nmy.tag = 2\nqueue"
    seen = []
    for statement in Reader(table, commands=False, attributes=True).read_text(text, Place("-")):
        items = []
        while statement.rest and (item := next(statement.following).text) != ")":
            items.append(item)
        seen.append((statement.keyword, statement.place.line, table.get("MY.Tag").raw, items))
    assert seen == [("queue", 2, "1", ["if x = y"]), ("queue", 6, "2", [])]


def test_uses_are_remembered_but_not_a_macros_use_of_itself():
    table = read("a = $(a) $(b:$(c)) $CHOICE(d, e)\nif 0\nx = $(f)\nendif\nx = $ENV(g)").table
    assert table.used == set("bcdef")
