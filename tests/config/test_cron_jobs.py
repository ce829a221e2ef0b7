import pytest

from kuntur._config.cron_jobs import cron_jobs
from kuntur._config.knobs import StartdSettings
from kuntur._config.settings import check_all, load_settings
from kuntur._errors import KunturError

JOB = "STARTD_CRON_JOBLIST = a\nSTARTD_CRON_A_EXECUTABLE = /bin/sh\nSTARTD_CRON_A_PERIOD = 5\n"


@pytest.fixture
def check(read):
    return lambda text: check_all(lambda subsystem: read(JOB + text, subsystem=subsystem))


@pytest.mark.parametrize(
    ("text", "seconds"), [("0.5s", 0.5), ("1.5 M", 90), ("2h", 7200), ("7", 7)]
)
def test_periods(read, check, text, seconds):
    line = f"STARTD_CRON_A_PERIOD = {text}"
    assert cron_jobs(read(JOB + line))["a"].period == seconds
    assert check(line) == []


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("A_EXECUTABLE = /no/such/script", "is not a file"),
        ("A_EXECUTABLE = $(CONFIG_ROOT)/pool.conf", "chmod"),
        ("A_EXECUTABLE = probe.sh", "not an absolute path"),
        ("A_CWD = /no/such/folder", "is not a folder"),
        ("A_MODE = OnDemand", "one of Periodic, WaitForExit, OneShot"),
        ("A_PERIOD = 0", "has no period"),
        ("A_PERIOD = 2d", "such as 0.5s"),
        ("A_TIMEOUT = -1", "too small"),
        ("A_PREFIX = my-", "is not a name"),
        ('A_ARGS = "it\'s"', "not closed"),
        ("A_ENV = PATH", "not NAME=value"),
        ("JOBLIST = a b", "STARTD_CRON_b_EXECUTABLE is not set"),
        ("JOBLIST = a-b", "cannot be part of"),
    ],
)
def test_refusals_name_the_line(check, line, message):
    with pytest.raises(KunturError, match=r"pool\.conf:4: ") as caught:
        check(f"STARTD_CRON_{line}")
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("STARTD_CRON_A_JOB_LOAD", "has no effect"),
        ("STARTD_CRON_A_PERIDO", "the nearest knob is STARTD_CRON_A_PERIOD"),
        ("STARTD_CRON_B_PERIOD", "STARTD_CRON_JOBLIST does not list B"),
    ],
)
def test_warnings(check, name, message):
    [warning] = check(f"{name} = 1")
    assert f"pool.conf:4: {name} " in str(warning)
    assert message in str(warning)


def test_the_startd_checks_the_knobs_but_starts_without_the_script(read):
    load_settings(StartdSettings, read(JOB + "STARTD_CRON_A_EXECUTABLE = /no/such/script"))
    with pytest.raises(KunturError, match="STARTD_CRON_a_KILL"):
        load_settings(StartdSettings, read(JOB + "STARTD_CRON_A_KILL = perhaps"))
