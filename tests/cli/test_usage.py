import time

import pytest

from kuntur._cli.usage import SYNTAX, gathering
from kuntur._cli.usage.period import Period
from kuntur._errors import KunturError
from kuntur.v1.records_pb2 import UsagePage, UsageRow
from tests.cli.running import kuntur

# 2026-03-10 17:30 in Kolkata, where this is 2026-03-01 00:00.
NOW, MARCH = 1773144000, 1772303400


@pytest.fixture(autouse=True)
def kolkata():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "IST-5:30")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "since"),
    [
        ("2026-03", MARCH),
        (" 2026-3-1 ", MARCH),
        ("2026-03-01 14:00", MARCH + 14 * 3600),
        ("2026-03-01T14:00:00", MARCH + 14 * 3600),
        ("2026/03/01", MARCH),
        ("2026", MARCH - 59 * 86400),
        ("2026-03-01T00:00:00Z", MARCH + 19800),
        ("2026-03-01 00:00 UTC", MARCH + 19800),
        ("2026-03-01T14:00+05:30", MARCH + 14 * 3600),
        ("2026-03-01 00:00 -0100", MARCH + 23400),
        ("Today", MARCH + 9 * 86400),
        ("yesterday", MARCH + 8 * 86400),
        ("2 weeks ago", NOW - 14 * 86400 - 1800),
        ("2H", NOW - 9000),
        ("7d", NOW - 7 * 86400 - 1800),
    ],
)
def test_a_date_is_the_start_of_an_hour(text, since):
    assert Period.named(SYNTAX.parse(["--since", text], ""), NOW) == (since, 0)


@pytest.mark.parametrize(
    ("line", "refusal"),
    [
        ("usage", "--since is needed"),
        ("usage --since 2026-02-30", "'2026-02-30' is not a date; write 2026-03-01"),
        ("usage --since 0000-01", "is not a date"),
        ("usage --since 03/01/2026", "is not a date"),
        ("usage --since '2026-03-01 1400'", "is not a date"),
        ("usage --since 2026-03-01T14:00+99:00", "is not a date"),
        ("usage --since 1d --until ''", "--until '' is not a date"),
        ("usage --since '2026-03-01 14:20'", "kept by the hour; write 14:00"),
        ("usage --since 9999-01", "in the future"),
        ("usage --since 2020-03-01 --until 2020-03-01", "name the day after the last one"),
        ("usage --since 1d --by user,owner", "--by cannot be 'owner'"),
        ("logs", "name one job"),
        ("logs ada", "'ada' is not a job's id"),
    ],
)
def test_bad_arguments_are_refused(line, refusal):
    status, out, err = kuntur(line)
    assert (status, out) == (1, "")
    assert refusal in err


@pytest.fixture
def schedds(monkeypatch):
    def ask(_pool, name, _query):
        if name == "down":
            raise KunturError("it does not answer")
        rows = [
            UsageRow(names=["=cmd()"], figures={"cpus_held": 3600, "memory_held": 1024 * 900}),
            UsageRow(names=[""], figures={"cpus_held": 1800, "cpus_used": 900, "gpus_held": 900}),
        ]
        return name.lower(), [UsagePage(metered_since=MARCH), UsagePage(rows=rows)]

    monkeypatch.setattr(gathering, "_ask", ask)
    monkeypatch.setattr("kuntur._cli.usage.command.chosen_pool", lambda _: None)


def test_each_schedd_counts_once_and_what_was_not_measured_is_left_blank(schedds):
    assert kuntur("usage --since 2026-03 --by GROUP --csv --name a --name A --name b") == (
        0,
        "group,cpu_hours_requested,cpu_hours_held,cpu_hours_used,gpu_hours_requested,"
        "gpu_hours_held,gpu_hours_used,memory_gb_hours_requested,"
        "memory_gb_hours_held,memory_gb_hours_peak\n"
        "<none>,0.000000,1.000000,0.500000,0.000000,0.500000,,0.000000,0.000000,\n"
        "'=cmd(),0.000000,2.000000,,0.000000,0.000000,0.000000,0.000000,0.500000,\n",
        "",
    )


def test_a_schedd_that_is_not_counted_is_named_and_so_is_an_estimate(schedds):
    status, out, err = kuntur("usage --since 2026-02 --by machine --name a --name down")
    assert status == 1
    assert [" ".join(line.split()) for line in out.splitlines()[:7]] == [
        "From 2026-02-01 00:00 IST to now",
        "",
        "MACHINE CPU_REQ CPU_HELD CPU_USED GPU_REQ GPU_HELD GPU_USED MEM_REQ MEM_HELD MEM_PEAK",
        "<unknown> 0.00 0.50 0.25 0.00 0.25 - 0.00 0.00 -",
        "=cmd() 0.00 1.00 - 0.00 0.00 0.00 0.00 0.25 -",
        "",
        "Total 0.00 1.50 0.25 0.00 0.25 - 0.00 0.25 -",
    ]
    assert "ended before 2026-03-01 00:00 IST are estimated" in err
    assert "the schedd down is not counted: it does not answer" in err
