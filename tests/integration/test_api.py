import itertools
import os
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import kuntur as htcondor
from kuntur import (
    AdType,
    Collector,
    DaemonType,
    HTCondorException,
    JobAction,
    JobEventType,
    JobStatus,
    QueryOpt,
    Schedd,
    Submit,
    classad,
)
from tests.integration.pools import wait_for

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TRUE = {"executable": "/bin/true"}
HELD = TRUE | {"hold": True}
IDLE = TRUE | {"requirements": False}


@pytest.fixture
def schedd(pool, monkeypatch, tmp_path):
    monkeypatch.setenv("CONDOR_CONFIG", str(pool.directory.config_file))
    monkeypatch.chdir(tmp_path)
    return Schedd()


def column(schedd, jobs, name):
    return [ad.eval(name) for ad in schedd.query(f"ClusterId == {jobs.cluster()}", [name])]


def test_the_examples_of_the_guide_run(schedd):
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    script = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    printed = subprocess.check_output([sys.executable, "-W", "error", "-c", script], text=True)
    assert "12: 2 2 3" in printed


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, ["a0", "a1"]),
        ({"count": 1}, ["a0"]),
        ({"queue": "in (b, c)"}, ["b0", "c0"]),
        ({"itemdata": ["b, c"], "count": 2}, ["b, c0", "b, c1"]),
        ({"itemdata": [{"item": 1, "x": "p q"}, {"X": ")", "Item": "#"}]}, ["1p q0", "#)0"]),
    ],
)
def test_the_count_and_the_items_come_from_the_call_or_the_description(schedd, arguments, expected):
    description = Submit(HELD | {"+Mark": '"$(Item)$(x)$(Step)"'}, queue="2 in (a)")
    jobs = schedd.submit(description, **arguments)
    assert column(schedd, jobs, "Mark") == expected
    assert (jobs.first_proc(), jobs.num_procs()) == (0, len(expected))
    assert jobs.clusterad()["ClusterId"] == jobs.cluster() == int(jobs)


@pytest.mark.parametrize(
    ("keys", "arguments", "words"),
    [
        ({"should_transfer_files": "NO"}, {"spool": True}, "cannot be spooled"),
        ({}, {"itemdata": []}, "makes no jobs"),
        ({}, {"itemdata": [{"a": 1}, {"b": 1}]}, "itemdata:2: this item has no a"),
        ({}, {"itemdata": itertools.repeat("a")}, "may queue 9 jobs"),
        ({}, {"count": 10}, "may queue 9 jobs"),
        ({}, {"queue": "1\nqueue 2"}, "one queue statement"),
        ({"input": "$(Item)"}, {"itemdata": ["/dev/null", "absent"]}, "absent.*itemdata:2"),
        ({"request_memroy": "1GB"}, {}, "did you mean request_memory"),
        ({"universe": "grid"}, {}, "grid"),
    ],
)
def test_a_refused_submit_queues_nothing(schedd, monkeypatch, keys, arguments, words):
    monkeypatch.setenv("_CONDOR_MAX_JOBS_PER_SUBMISSION", "9")
    with pytest.raises(HTCondorException, match=words):
        schedd.submit(Submit(HELD | keys | {"+Refused": True}), **arguments)
    assert schedd.query("Refused") == []


def test_a_warning_points_at_the_callers_line(schedd):
    with pytest.warns(UserWarning, match="did you mean output") as caught:
        schedd.submit(Submit(HELD, outptu="out"))
    assert caught[0].filename == __file__


def test_param_sets_the_defaults_of_a_submit(schedd):
    htcondor.param["JOB_DEFAULT_REQUESTMEMORY"] = "77"
    try:
        assert column(schedd, schedd.submit(Submit(HELD)), "RequestMemory") == [77]
    finally:
        htcondor.reload_config()


def test_each_way_to_end_is_told_apart(schedd):
    Path("end").write_text('#!/bin/sh\n[ "$1" = kill ] && kill -9 $$\nexit $1\n')
    Path("end").chmod(0o755)
    items = [{"arguments": word, "hold": word == "9"} for word in ("0", "3", "kill", "9")]
    jobs = schedd.submit(Submit(executable="end"), itemdata=items)
    ended = jobs.wait(60)
    assert [(job.status, job.succeeded, job.exit_code, job.signal) for job in ended] == [
        (JobStatus.COMPLETED, True, 0, None),
        (JobStatus.COMPLETED, False, 3, None),
        (JobStatus.COMPLETED, False, None, 9),
        (JobStatus.HELD, False, None, None),
    ]
    assert "hold" in ended[3].hold_reason and ended[1].ad["ExitCode"] == 3
    schedd.act(JobAction.Release, ended[3].id)
    assert [job.exit_code for job in jobs.wait(60)] == [0, 3, None, 9]


def test_a_timeout_leaves_the_jobs_and_no_thread(schedd):
    jobs = schedd.submit(Submit(TRUE, requirements="$(Process) == 0"), count=2)
    ending = iter(jobs)
    assert next(ending).proc == 0
    with pytest.raises(TimeoutError, match="1 of the jobs"):
        jobs.wait(0)
    assert jobs.remove("enough") == 1
    [removed] = ending
    assert removed.status is JobStatus.REMOVED and "enough" in removed.ad["RemoveReason"]
    wait_for(lambda: all(each.name != "kuntur-watch" for each in threading.enumerate()))


def test_jobs_that_wait_behind_held_ones_do_not_hang_the_wait(schedd):
    jobs = schedd.submit(Submit(HELD, max_materialize=1), count=3)
    with pytest.warns(UserWarning, match="2 of the jobs .* cannot start"):
        assert [job.status for job in jobs.wait()] == [JobStatus.HELD]
    assert jobs.remove() == 3
    assert [job.status for job in jobs.wait(60)] == [JobStatus.REMOVED] * 3


def test_jobs_that_the_history_has_dropped_do_not_hang_the_wait(schedd):
    jobs = schedd.submit(Submit(TRUE), count=2)
    jobs._size += 1  # The schedd knows no more of a job that it has dropped.
    ended = jobs.as_completed(60)
    assert {next(ended).proc, next(ended).proc} == {0, 1}
    with pytest.raises(HTCondorException, match=r"1 of the jobs .* nor the history"):
        next(ended)


def test_query_filters_limits_and_calls_back(schedd):
    name = 'caf\u00e9 "\\'
    jobs = schedd.submit(Submit(HELD), count=3)
    assert schedd.edit(jobs.cluster(), "Name", classad.quote(name)) == 3
    ours = f"Name == {classad.quote(name)}"
    assert schedd.query(classad.ExprTree(ours))[0]["Name"] == name
    assert schedd.query(ours, callback=lambda ad: None if ad["ProcId"] == 1 else ad["ProcId"]) == [
        0,
        2,
    ]
    assert [len(schedd.query(ours, limit=limit)) for limit in (-1, 0, 2)] == [3, 0, 2]
    assert len(schedd.query(ours, opts=QueryOpt.DefaultMyJobsOnly)) == 3


def test_act_counts_its_outcomes(schedd):
    jobs = schedd.submit(Submit(IDLE), count=3)
    first, second, absent = (f"{jobs.cluster()}.{proc}" for proc in (0, 1, 9))
    assert schedd.act(JobAction.Hold, first, ("wait", 4))["TotalSuccess"] == 1
    assert schedd.query("HoldReasonSubCode == 4")[0]["HoldReason"].startswith("wait")
    counts = schedd.act(JobAction.Hold, [first, second, absent])
    assert [counts[f"Total{each}"] for each in ("AlreadyDone", "Success", "NotFound")] == [1, 1, 1]
    assert schedd.act(JobAction.Release, str(jobs.cluster()))["TotalBadStatus"] == 1
    for nothing in ([], "", " "):
        assert schedd.act(JobAction.Remove, nothing)["TotalJobAds"] == 0
    assert column(schedd, jobs, "JobStatus") == [JobStatus.IDLE] * 3


def test_edit_takes_submit_keys_and_warns_of_running_jobs(schedd):
    jobs = schedd.submit(Submit(executable="/bin/sleep", arguments=600, hold="$(Process)"), count=2)
    wait_for(lambda: column(schedd, jobs, "JobStatus")[0] == JobStatus.RUNNING)
    with pytest.warns(UserWarning, match="RequestMemory was not set for 1 of the jobs"):
        assert schedd.edit(jobs.cluster(), "request_memory", "2GB") == 1
    assert column(schedd, jobs, "RequestMemory")[1] == 2048
    with pytest.warns(UserWarning, match="OutputDestination was not set for 1 of the jobs"):
        assert schedd.edit(jobs.cluster(), "OutputDestination", '"file:///elsewhere"') == 1
    schedd.reschedule()
    jobs.remove()


def test_history_stops_short_of_since(schedd):
    ids = []
    for _ in range(3):
        jobs = schedd.submit(Submit(HELD, **{"+Past": True}))
        jobs.remove()
        ids.insert(0, jobs.cluster())

    def listed(constraint="Past", **options):
        return [ad["ClusterId"] for ad in schedd.history(constraint, ["ClusterId"], **options)]

    assert listed() == ids and listed(match=2) == ids[:2]
    for since in (ids[1], f"{ids[1]}.0", classad.ExprTree(f"ClusterId <= {ids[1]} && Past")):
        assert (
            listed(since=since) == listed(f"Past && ClusterId != {ids[1]}", since=since) == ids[:1]
        )


def test_the_collector_locates_the_daemons(schedd):
    collector = Collector()
    own = collector.locate(DaemonType.Schedd)
    assert Schedd(own).query(False) == []
    assert wait_for(lambda: collector.locateAll(DaemonType.Schedd)) == [own]
    assert collector.locate(DaemonType.Schedd, own["Name"]) == own
    assert collector.locate(DaemonType.Schedd, 'no"ne') is None
    same = Collector(collector.locate(DaemonType.Collector))
    assert same.locate(DaemonType.Startd, own["Machine"])["MyType"] == "Machine"


def test_ads_are_advertised_and_invalidated(schedd):
    collector, ad = Collector(), classad.ClassAd({"MyType": "Tool", "Name": "saw", "Teeth": 9})
    with pytest.raises(HTCondorException, match=r"ad_list\[1\]: the ad has no Name"):
        collector.advertise([ad, classad.ClassAd({"MyType": "Tool"})])
    assert collector.query(AdType.Generic) == []
    collector.advertise([ad])
    assert [each["Teeth"] for each in collector.query(AdType.Generic)] == [9]
    collector.advertise([ad], "INVALIDATE_ADS_GENERIC")
    assert collector.query(constraint="Teeth > 0") == []


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Schedd().query(opts=QueryOpt.SummaryOnly), "QueryOpt.SummaryOnly"),
        (lambda: Schedd().act(JobAction.Suspend, 1), "JobAction.Suspend"),
        (lambda: Schedd().edit(1, "A", "1", flags=1), "flags"),
        (lambda: Schedd(classad.ClassAd({"MyAddress": "<127.0.0.1:1>"})), "another pool"),
        (lambda: Collector("127.0.0.1:1"), "another pool"),
        (lambda: Collector().query(statistics="All"), "statistics"),
        (lambda: Collector().query(AdType.StartdPrivate), "AdType.StartdPrivate"),
        (lambda: Collector().locate(DaemonType.Master), "DaemonType.Master"),
        (lambda: Collector().advertise([], "MERGE_STARTD_AD"), "MERGE_STARTD_AD"),
        (lambda: Collector().advertise([], use_tcp=False), "use_tcp"),
    ],
)
def test_what_we_cannot_honour_is_refused_by_name(schedd, call, words):
    with pytest.raises(HTCondorException, match=f"{words}.* is not supported"):
        call()


def test_without_a_pool_the_error_says_how_to_start_one():
    with pytest.raises(HTCondorException, match="kuntur up"):
        Schedd()


def test_a_fork_is_refused_and_not_left_to_hang(schedd):
    script = """if True:
        import multiprocessing, kuntur
        schedd = kuntur.Schedd()
        with multiprocessing.get_context("fork").Pool(1) as workers:
            try:
                workers.apply(kuntur.Schedd)
            except kuntur.HTCondorException as error:
                print(error, schedd.query(False))
    """
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60)
    assert printed.endswith('get_context("spawn") []\n')


def test_what_snakemakes_plugin_does(schedd):
    keys = {"executable": "/bin/sh", "log": "all.log", "request_cpus": 1, "getenv": True}
    keys |= {"max_retries": 0, "batch_name": "rule", "preserve_relative_paths": True, "+Id": 1}
    done, killed, held, cancelled = clusters = [
        htcondor.Schedd().submit(htcondor.Submit(keys | more)).cluster()
        for more in (
            {"arguments": "\"-c 'exit 2'\""},
            {"arguments": "\"-c 'kill -9 $$'\""},
            {"arguments": "-c true", "transfer_output_files": "absent"},
            {"requirements": False},
        )
    ]
    htcondor.Schedd().act(htcondor.JobAction.Remove, [f"{cancelled}.0"])
    log, last = htcondor.JobEventLog("all.log"), {}
    final = (JobEventType.JOB_TERMINATED, JobEventType.JOB_HELD, JobEventType.JOB_ABORTED)

    def poll():
        last.update({each.cluster: each for each in log.events(stop_after=0) if each.type in final})
        return len(last) == 4

    wait_for(poll)
    log.close()
    assert (last[done].get("TerminatedNormally"), last[done].get("ReturnValue")) == (True, 2)
    assert (last[killed].get("TerminatedBySignal"), last[killed].get("ReturnValue")) == (9, None)
    assert last[held].get("HoldReason") and last[cancelled].type == JobEventType.JOB_ABORTED

    many = " || ".join(f"ClusterId == {each}" for each in [*clusters, *range(10_000, 12_000)])
    names = ["ClusterId", "JobStatus", "HoldReason", "ExitCode", "ExitBySignal", "ExitSignal"]
    [queued] = schedd.query(constraint=many, projection=names)
    assert queued.get("JobStatus") == 5 and queued.get("HoldReason")
    # It gives a time where an int means a cluster, so nothing stops the list.
    past = schedd.history(constraint=many, projection=names, since=int(time.time()), match=2004)
    assert {ad["ClusterId"]: (ad["JobStatus"], ad.get("ExitCode")) for ad in past} == {
        done: (4, 2),
        killed: (4, None),
        cancelled: (3, None),
    }


def test_threads_share_a_schedd_through_its_restart(new_pool, monkeypatch, tmp_path):
    pool = new_pool()
    monkeypatch.setenv("CONDOR_CONFIG", str(pool.directory.config_file))
    monkeypatch.chdir(tmp_path)
    schedd, description = Schedd(), Submit(TRUE)
    waiting = schedd.submit(Submit(TRUE, requirements="$(Process) == 0"), count=2)
    ending = waiting.as_completed(100)
    assert next(ending).proc == 0

    def work(number):
        if number == 5:
            os.kill(pool.pid("schedd"), signal.SIGKILL)
        return schedd.submit(description, count=2).wait(100)

    with ThreadPoolExecutor(4) as threads:
        ended = [job for jobs in threads.map(work, range(12)) for job in jobs]
    assert len({job.id for job in ended if job.succeeded}) == 24
    schedd.edit(waiting.cluster(), "Requirements", True)
    assert [job.proc for job in ending] == [1]
    assert len(schedd.history()) == 26
