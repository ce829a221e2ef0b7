"""The rules of the language that the conformance sample does not reach."""

import time

import pytest

from kuntur.classad._ad import Ad
from kuntur.classad._expr import expression
from kuntur.classad._values import literal

JOB = Ad(
    {
        "Both": '"job"',
        "Owner": '"ada"',
        "Sub": "[ a = 1; b = a + N ]",
        "N": "2",
        "Need": 'Mem >= Least && Both == "slot"',
        "Least": "20",
        "Wants": "TARGET.Cpus + Z",
    }
)
SLOT = Ad(
    {
        "Both": '"slot"',
        "Cpus": "8",
        "Echo": "Both",
        "GPUs": "{ GPU0, GPU1 }",
        "GPU0": "[ Mem = 16 ]",
        "GPU1": "[ Mem = 48 ]",
    }
)

AS_IN_HTCONDOR = {
    "TARGET.TARGET.Both": '"job"',
    "other.Echo": '"slot"',
    "Sub.Owner": '"ada"',
    'Sub["Owner"]': "undefined",
    "[ a = Cpus ].a": "undefined",
    "[ a = TARGET.Cpus ].a": "8",
    "[ Owner = 1; a = parent.Owner ].a": '"ada"',
    "GPUs.Mem": "{ 16,48 }",
    "countMatches(MY.Need, TARGET.GPUs)": "1",
    "evalInEachContext(strcat(TARGET.Both), GPUs)": '{ "job","job" }',
    "unresolved(Wants)": '"Z"',
    'unresolved(Wants, "^z")': "true",
    "[ a = b; b = a ].a": "undefined",
    "[ s = [ a = s.a ] ].s.a": "undefined",
    "9223372036854775807 + 1": "-9223372036854775808",
    "-7 / 2": "-3",
    "-7 % 2": "-1",
    "1.0 / 0": "error",
    "-1 >>> 60": "15",
    "!Missing ?: true": "false",
    "Missing ?: -1": "-1",
    '"a" "b" /* c */ // d\n': '"ab"',
    r'"\303\251" == "é"': "true",
    '"É" == "é"': "false",
    'strcat(substr("é", 0, 1), substr("é", 1)) =?= "é"': "true",
    "string({ 1 + 1, 0.5 })": '"{ 1 + 1,5.000000000000000E-01 }"',
    'int("0x1f")': "31",
    "round(2.5)": "2",
    'relTime("1+02:03:04") + 1': "93785.0",
    'string(absTime("2024-02-29 12:00 -0600") + relTime(90))': '"2024-02-29T12:01:30-06:00"',
    'getDayOfWeek(absTime("2024-03-03T00:00:00Z"))': "0",
    "splitTime(relTime(-3700)).Hours": "-1",
    'formatTime(splitTime(86400), "%F")': '"1970-01-02"',
    "interval(-90000)": '"-1+01:00:00"',
    'versioncmp("1.09", "1.9") < 0': "true",
    r'replaceAll("(a)(x)?", "banana", "<\\1>")': '"b<a>n<a>n<a>"',
    r'regexp("\\Qa.\\E++", "a..")': "true",
    'regexp("(", "a")': "error",
    """argsToList("a 'b c' 'it''s' ''")""": """{ "a","b c","it's","" }""",
    """listToArgs({ "a b", "it's", "" })""": """"a' 'b it''''s ''\"""",
    'envV1ToV2("B=x y;A=1")': """"A=1 B=x' 'y\"""",
    'userMap("groups", "ada", "x", "none")': '"none"',
    "size(1, 2)": "error",
}
BETTER_THAN_HTCONDOR = {
    'replaceAll("x*", "ab", "-")': '"-a-b-"',
    'stringListMax("-3, -1")': "-1",
    "getYear(absTime(4102444800))": "2100",
    'isAbsTime(absTime(strcat("2024-", "01-01")))': "true",
    "Missing ?: !true": "false",
}


@pytest.mark.parametrize(("text", "value"), (AS_IN_HTCONDOR | BETTER_THAN_HTCONDOR).items())
def test_value(text, value):
    assert literal(expression(text).evaluate(JOB, SLOT)) == value


@pytest.mark.real
def test_the_table_is_what_htcondor_gives():
    from benchmarks.classad_agreement import htcondor_library

    library = htcondor_library()
    job, slot = library.ClassAd(literal(JOB)), library.ClassAd(literal(SLOT))
    for text, value in AS_IN_HTCONDOR.items():
        got = library.ExprTree(text).eval(job, slot)
        assert repr(got) == repr(library.ExprTree(value).eval()), text


def test_the_clock_and_the_zone_are_the_machine_s(monkeypatch, set_zone):
    set_zone("XYZ-2")
    monkeypatch.setattr(time, "time", lambda: 3600.5)
    both = expression('{ time(), CurrentTime, TARGET.CurrentTime, formatTime(0, "%H %Z") }')
    assert both.evaluate(JOB, SLOT) == [3600, 3600, 3600, "02 XYZ"]
    assert expression("string(dayTime())").evaluate() == "03:00:00"
    assert expression('int(absTime("1970-01-02"))').evaluate() == 86400 - 7200


def test_random_covers_its_range():
    assert {expression("random(3)").evaluate() for _ in range(200)} == {0, 1, 2}
    assert 0 <= expression("random()").evaluate() < 1
