import pytest

from kuntur._cli.listing.versions import version_report
from kuntur.classad._ad import Ad
from tests.cli.running import kuntur


def report(managers, *hosts):
    ads = [Ad.of(MyType="Machine", Machine=host, KunturVersion=version) for host, version in hosts]
    return "".join(version_report(ads, managers)).splitlines()


def test_hosts_are_compared_with_the_manager_by_number():
    lines = report("1.10", ("a", "1.9"), ("a", "1.9"), ("b", "1.10rc1"), ("c", "1.10"), ("d", "2"))
    assert [line.split() for line in lines[:2]] == [
        ["Host", "Daemon", "Version"],
        ["a", "startd", "1.9"],
    ]
    assert lines[5:] == [
        "",
        "Older than the central manager's 1.10: a, b.",
        "The central manager's 1.10 is older than that of d.",
    ]


def test_many_hosts_are_counted_and_an_odd_version_is_only_text():
    lines = report("1.0", *((f"n{number:02}", "\x1b[2J") for number in range(12)))
    assert lines[-1].endswith("n09 and 2 more.")
    assert "\x1b" not in "".join(lines)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("status -version -json", "without -json"),
        ("q -global -name a", "-global is given with -name"),
        ("rm -name a -name b 1", "more than once"),
        ("rm -name= 1", "is empty"),
        ("wait -name a job.log", "without a log"),
    ],
)
def test_options_about_hosts_that_make_no_sense_are_refused(line, complaint, tmp_path):
    status, _, err = kuntur(f"{line} --dir {tmp_path}")
    assert (status, complaint in err) == (1, True), err
