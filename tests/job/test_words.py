import pytest
from hypothesis import given
from hypothesis import strategies as st

from kuntur._errors import KunturError
from kuntur._job import words
from kuntur.classad._ad import Ad

AWKWARD = st.text(" \t\n'\"\\;=aé", max_size=6)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("", []),
        ("one \t two", ["one", "two"]),
        (r"\"two\" 'a b' C:\dir", ['"two"', "'a", "b'", r"C:\dir"]),
        ("no\xa0break", ["no\xa0break"]),
        ('""', []),
        (
            '''"-t 'two words' ""q"" 'it''s' '' end"''',
            ["-t", "two words", '"q"', "it's", "", "end"],
        ),
        ('''"a'b c'd ''\'\'"''', ["ab cd", "'"]),
    ],
)
def test_written_arguments(written, expected):
    assert words.written_arguments(written) == expected


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ('''"-m 'half"''', "single quote is not closed"),
        ('''"'it''s"''', "single quote is not closed"),
        ('"a" "b"', "one quoted string"),
        ('"open', "one quoted string"),
        ('"', "one quoted string"),
        ('-m "two words"', "do not group"),
    ],
)
def test_bad_arguments_are_refused(written, cause):
    with pytest.raises(KunturError, match=cause):
        words.written_arguments(written)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("A=1; B=two words;C=x=y;", {"A": "1", "B": "two words", "C": "x=y"}),
        ('''"A=1 B='two words' C=""q"" D="''', {"A": "1", "B": "two words", "C": '"q"', "D": ""}),
    ],
)
def test_written_environment(written, expected):
    assert words.written_environment(written) == expected


@pytest.mark.parametrize("written", ["A", "=1", '"A = 1"'])
def test_a_variable_needs_a_name_and_a_value(written):
    with pytest.raises(KunturError, match="NAME=value"):
        words.written_environment(written)


@given(st.lists(AWKWARD))
def test_any_arguments_survive_an_ad(arguments):
    assert words.job_arguments(Ad.of(Arguments=words.join_new(arguments))) == arguments


@given(st.dictionaries(st.text("AB_", min_size=1), AWKWARD))
def test_any_environment_survives_an_ad(variables):
    assert words.job_environment(Ad.of(Environment=words.join_environment(variables))) == variables


def test_arguments_come_before_args():
    assert words.job_arguments(Ad.of(Args="'a b'")) == ["'a", "b'"]
    assert words.job_arguments(Ad.of(Args="old", Arguments="'a b'")) == ["a b"]
    assert words.job_arguments(Ad.of(Args="old", Arguments=None)) == ["old"]
    assert words.job_arguments(Ad()) == []


@pytest.mark.parametrize(("value", "cause"), [(3, "not a string"), ("a\0b", "NUL")])
def test_arguments_that_no_process_could_take(value, cause):
    with pytest.raises(KunturError, match=cause):
        words.job_arguments(Ad.of(Arguments=value))


def test_file_list():
    assert words.file_list(" a.txt, my data/ ,,b,") == ["a.txt", "my data/", "b"]


def test_remaps():
    found = words.remaps(r"a = out/a b ; x\=1\;y=z=2;")
    assert found == {"a": "out/a b", "x=1;y": "z=2"}


@pytest.mark.parametrize("text", ["a", "a =", "= b"])
def test_a_remap_needs_both_sides(text):
    with pytest.raises(KunturError, match="each side"):
        words.remaps(text)
