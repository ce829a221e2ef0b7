"""q, history, status and advertise, against one running pool."""

import json
import shlex
from types import SimpleNamespace

import pytest

from tests.integration.pools import wait_for


@pytest.fixture(scope="module")
def out(pool):
    return lambda line, **options: pool.run(*shlex.split(line), **options).stdout


@pytest.fixture(scope="module")
def jobs(pool, tmp_path_factory):
    """Three clusters in the history, in order, and a running, an idle and a held one queued."""
    folder = tmp_path_factory.mktemp("jobs")

    def finished(program):
        cluster = pool.submit(folder, f"executable = /bin/{program}\nqueue")
        pool.finished(cluster)
        return cluster

    def queued(lines):
        return pool.submit(folder, f"executable = /bin/sleep\narguments = 600\n{lines}")

    clusters = SimpleNamespace(
        first=finished("true"),
        second=finished("false"),
        third=finished("true"),
        running=queued("queue"),
        idle=queued("requirements = false\nbatch_name = picky\nqueue 2"),
        held=queued("hold = true\nqueue"),
    )
    pool.job_when(clusters.running, "JobStatus == 2")
    wait_for(lambda: list(pool.collector.query("Machine", 'Activity == "Busy"')), "a busy slot")
    return clusters


def test_what_parsl_runs(out, jobs):
    ids = f"{jobs.first}.0 {jobs.running}.0 {jobs.idle}.1"
    assert out(f"condor_q {ids} -af:jr JobStatus") == f"{jobs.running}.0 2\n{jobs.idle}.1 1\n"


def test_what_nextflow_runs(pool, jobs):
    done = pool.run("condor_q", "-nobatch")
    rows = done.stdout.partition("\n ID ")[2].partition("\n\n")[0].splitlines()[1:]
    assert [row.split()[0:6:5] for row in rows] == [
        [f"{jobs.running}.0", "R"],
        [f"{jobs.idle}.0", "I"],
        [f"{jobs.idle}.1", "I"],
        [f"{jobs.held}.0", "H"],
    ]
    assert done.stderr == ""


def test_batches_and_totals(out, jobs):
    lines = out(f"condor_q {jobs.idle}.1").strip().splitlines()
    _owner, name, _day, _time, *rest = lines[2].split()
    assert (name, rest) == ("picky", ["_", "_", "1", "2", f"{jobs.idle}.1"])
    assert lines[-2:] == [
        "Total for query: 1 jobs; 0 completed, 0 removed, 1 idle, 0 running, 0 held, 0 suspended",
        "Total for all users: 4 jobs; 0 completed, 0 removed, 2 idle, 1 running, 1 held, "
        "0 suspended",
    ]


def test_choosing_queued_jobs(pool, out, jobs):
    user = pool.schedd.connection.about("user")
    assert out("q -run").split()[-1].startswith("slot1_")
    assert "submitted on hold" in out("q -hold")
    assert out(f"q -submitter {user} -idle -limit 1 -af:j JobBatchName") == f"{jobs.idle}.0 picky\n"
    assert out("q -submitter nobody-here -af Owner") == ""
    assert out(f"q {user} -constraint 'ProcId == 1' -af 'ServerTime >= QDate'") == "true\n"


def test_whole_jobs(out, jobs):
    [job] = json.loads(out(f"q -global -allusers {jobs.held} -json"))
    assert (job["Cmd"], job["JobStatus"]) == ("/bin/sleep", 5)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "third second first"),
        ("-match 2", "third second"),
        ("-forwards -limit 2", "first second"),
        ("{first} {third}.0 {held}", "third first"),
        ("-since {first}", "third second"),
        ("-since {second}.0 {first} {third}", "third"),
        ("-since 'ExitCode == 1' -constraint 'ExitCode == 0'", "third"),
        ("-since 9999 -completedsince 1", "third second first"),
        ("-completedsince 99999999999", ""),
    ],
)
def test_choosing_from_the_history(out, jobs, options, expected):
    listed = out(f"history {options.format(**vars(jobs))} -af ClusterId").split()
    assert listed == [str(getattr(jobs, name)) for name in expected.split()]


def test_the_history_table(out, jobs):
    _headings, row = out(f"history {jobs.second}").splitlines()
    assert [row.split()[place] for place in (0, 5, 8)] == [f"{jobs.second}.0", "C", "false"]


def test_slots(out, jobs):
    def only_one_is_claimed():
        return len(out("status -claimed -af Name").split()) == 1

    wait_for(only_one_is_claimed)
    assert out("status").splitlines()[-1].split()[:5] == ["Total", "2", "0", "1", "1"]
    assert out("status -avail -af Cpus") == "3\n"
    assert out("status -sort Cpus -limit 1 -af State") == "Claimed\n"
    headings, _, row = out("status -compact").splitlines()[:3]
    machine = dict(zip(headings.split(), row.split(), strict=True))
    assert [machine[name] for name in ("Slots", "Cpus", "FreCpu", "TotalGb")] == [
        *("1", "4", "3", "4.00")
    ]


@pytest.mark.parametrize("option", ["-schedd", "-submitters"])
def test_job_counts(out, jobs, option):
    wait_for(lambda: out(f"status {option}").split()[-4:] == ["Total", "1", "2", "1"], option)


@pytest.mark.parametrize("option", ["-collector", "-negotiator"])
def test_daemons_fill_their_columns(out, jobs, option):
    wait_for(lambda: "-" not in out(f"status {option}").splitlines()[2].split(), option)


def test_advertising_and_invalidating(pool, out, tmp_path):
    names = ["a@lab.example.org", "A@lab.example.org", "b@lab.example.org"]
    ads = [
        f'MyType = "Scope"\nName = "{name}"\nMachine = "lab.example.org"\nZoom = {zoom}\n'
        for zoom, name in enumerate(names)
    ]
    file = tmp_path / "from windows.ad"
    file.write_text("\n".join(ads), encoding="utf-16", newline="\r\n")
    assert out(f"advertise -multiple UPDATE_AD_GENERIC '{file}'").startswith("Sent 3 of 3 ads to ")
    assert out("status -subsystem scope lab -sort Zoom -af Name").split() == names
    assert out("status -any b@lab -af Zoom") == "2\n"

    query = 'MyType = "Query"\nTargetType = "Scope"\n'
    assert pool.run("advertise", "INVALIDATE_AD", input=query, check=False).returncode == 1
    by_name = f'{query}Name = "{names[0]}"'
    assert out("advertise INVALIDATE_AD", input=by_name).endswith("Invalidated 1 ad.\n")
    out("advertise INVALIDATE_ADS_GENERIC -", input=f"{query}Requirements = TARGET.Zoom > 1")
    assert out("status -generic -af Name").split() == [names[1]]


def test_one_bad_ad_sends_nothing(pool):
    ads = 'Name = "good"\n\nSeats = 2\n'
    done = pool.run("advertise", "-multiple", "UPDATE_LICENSE_AD", input=ads, check=False)
    assert done.returncode == 1
    assert "standard input:3: the ad has no Name" in done.stderr
    assert list(pool.collector.query("License")) == []
