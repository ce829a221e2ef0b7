import copy
import pickle
from pathlib import Path

import pytest

from kuntur import HTCondorException, Submit
from kuntur.classad import ClassAd, ExprTree

TEXT = """
    # A comment.
    executable = /bin/echo
    +Project = "a"
    arguments = $(x) \\
        $(y)
    queue 2 x, y from (
        1 one
        2 two
    )
"""


def test_text_a_dict_and_keywords_give_the_same_keys():
    keys = {"executable": "/bin/echo", "MY.Project": '"a"', "arguments": "$(x) $(y)"}
    assert dict(Submit(TEXT)) == dict(Submit(keys)) == dict(Submit(**keys)) == keys
    assert Submit(TEXT, executable="/bin/true")["executable"] == "/bin/true"
    assert str(Submit("\ufeff" + TEXT.replace("\n", "\r\n"))) == str(Submit(TEXT))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (3, "3"),
        (True, "True"),
        (0.5, "0.5"),
        (" a ", "a"),
        (Path("/a b"), "/a b"),
        (ExprTree("Memory > 2"), "Memory > 2"),
    ],
)
def test_values_become_text(value, text):
    description = Submit({"a": value}, b=value)
    description["c"] = value
    assert list(description.values()) == [text] * 3


def test_an_ad_is_a_value():
    assert ClassAd(Submit({"+Ad": ClassAd({"a": 1})})["+Ad"])["a"] == 1


def test_it_is_a_mapping_in_any_letter_case():
    description = Submit({"Log": "a", "+X": 1})
    description["LOG"] = "$(log).txt"
    assert description["log"] == "a.txt" and description["+x"] == description["my.X"] == "1"
    twin = copy.copy(description)
    del description["+X"]
    assert list(description) == ["LOG"] and len(twin) == 2
    with pytest.raises(KeyError):
        del description["+X"]


def test_a_value_cannot_add_a_key():
    description = Submit({"a": "1\n@end\nb = 2"})
    assert dict(Submit(str(description))) == dict(description) == {"a": "1\n@end\nb = 2"}


def test_expand_sees_other_keys_the_environment_and_the_first_job(monkeypatch):
    monkeypatch.setenv("WHO", "me")
    description = Submit(a=1, b="$(a) $ENV(WHO) $(Cluster).$(Process)$(Item)")
    assert description.expand("B") == "1 me 1.0"
    with pytest.raises(KeyError):
        description.expand("c")


def test_the_queue_statement_keeps_its_items_through_str_and_pickle():
    original = Submit(TEXT)
    for description in (original, Submit(str(original)), pickle.loads(pickle.dumps(original))):
        assert description.getQArgs() == "2 x, y from (\n1 one\n2 two\n)"
        assert list(description.itemdata()) == [{"x": "1", "y": "one"}, {"x": "2", "y": "two"}]


def test_the_queue_statement_can_be_replaced():
    description = Submit(TEXT, queue="Queue 3")
    assert description.getQArgs() == "3" and description.itemdata() is None
    assert list(description.itemdata("in (a, b)")) == [{"Item": "a"}, {"Item": "b"}]
    description.setQArgs("")
    assert str(description).endswith("\nqueue\n")


def test_a_key_after_the_queue_statement_is_warned_of_at_the_callers_line():
    with pytest.warns(UserWarning, match="Submit:2: log comes after") as caught:
        assert "log" not in Submit("queue\nlog = a")
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("given", "error", "words"),
    [
        ("a = 1\nnonsense", HTCondorException, "Submit:2: .* is not an assignment"),
        ("queue\nqueue", HTCondorException, "Submit:2: .* one queue statement"),
        ({"a b": 1}, HTCondorException, "not a valid name"),
        ({"Queue": 1}, ValueError, "queue="),
        ({"a": None}, TypeError, "the value of a"),
        ({1: "a"}, TypeError, "key"),
        (3, TypeError, "input"),
    ],
)
def test_mistakes_are_named(given, error, words):
    with pytest.raises(error, match=words):
        Submit(given)
