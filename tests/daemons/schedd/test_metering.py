import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from kuntur._job.usage import FIGURES
from kuntur.classad._ad import Ad
from kuntur.daemons.schedd import metering
from kuntur.daemons.schedd.actions import Action
from kuntur.daemons.schedd.history import keep_trimming
from kuntur.daemons.schedd.metering import HOUR, Run
from kuntur.daemons.schedd.store import Store
from kuntur.v1.execution_pb2 import Ended, Progress, Usage
from tests.daemons.ads import slot_ad
from tests.daemons.schedd.bench import Bench, Startd
from tests.daemons.schedd.test_store import commit

RELEASED = Path(__file__).parents[2] / "data/stored"


@pytest.fixture(autouse=True)
def hours_of_utc(monkeypatch):
    monkeypatch.setattr(metering, "_HOURS_BEGIN", 0)


class Metered(Bench):
    def __init__(self, path, time=0):
        self.store = Store(path / "queue")
        super().__init__(self.store.load()[0], time)

    def sums(self, figure="cpus_held", by="machine"):
        commit(self.store, self)
        return dict(self.store.read(f'SELECT "{by}", sum({figure}) FROM usage GROUP BY 1', []))


@pytest.fixture
def bench(tmp_path):
    return Metered(tmp_path)


def used(wall, cpu=0, mb=0):
    return Usage(
        wall_seconds=wall, user_seconds=cpu / 2, system_seconds=cpu / 2, peak_memory_kb=mb << 10
    )


def progress(startd, attempt, *usage):
    startd.report(progress=Progress(attempt=attempt, usage=used(*usage)))


def end(startd, attempt, *usage, **how):
    how = how or {"exit": Ended.Exit(code=0)}
    startd.report(ended=Ended(attempt=attempt, usage=used(*usage), **how))


def test_a_run_counts_what_it_requested_held_and_used(bench):
    [job], startd = bench.submit(RequestCpus=2, RequestMemory=100), Startd(bench)
    attempt = startd.run(job)
    bench.edit(job, RequestGPUs="9", CpusProvisioned="0", MemoryProvisioned="0")
    bench.time = 10
    end(startd, attempt, 9, 15, 40)
    figures = [bench.sums(name, "user")["ada"] for name in FIGURES]
    assert figures == [20, 0, 1000, 20, 0, 1280, 15, 400, 0, 0]


@pytest.mark.parametrize(("busy", "figures"), [(None, [0, 0]), (0, [0, 20]), (8, [4, 20])])
def test_an_idle_gpu_is_told_from_one_that_was_not_measured(busy, figures):
    run = Run.begin(Ad(), slot_ad(Gpus=2), "", 0).seen(20, Usage(gpu_seconds=busy))
    assert run.unbooked(0, 10)[-2:] == figures


def test_a_request_is_read_beside_its_slot_and_is_never_more_than_that_has():
    job = Ad(
        {"RequestCpus": "TARGET.Cpus / 2", "RequestGPUs": "1", "RequestMemory": "1e300 * 1e300"}
    )
    assert Run.begin(job, slot_ad(Cpus=8, Gpus=2, Memory=64), "", 0).size == (4, 1, 0, 8, 2, 64)
    assert Run.begin(job, Ad(), "", 0).size == (0,) * 6


@pytest.mark.parametrize(
    ("account", "user", "group"),
    [
        ("", "", ""),
        ("a.lovelace", "a.lovelace", ""),
        ("physics.hep.a.lovelace", "a.lovelace", "physics.hep"),
        ("physics.ada", "", "physics"),
        ("physics.bob@there.org", "", "physics"),
    ],
)
def test_the_group_is_the_one_that_is_charged(account, user, group):
    job = Ad.of(Owner="ada", AccountingGroup=account, AcctGroupUser=user)
    assert Run.begin(job, Ad(), "", 0).payer.group == group


def test_evicted_held_and_retried_runs_each_count_where_they_ran(bench):
    [job] = bench.submit(OnExitRemove="ExitCode == 0")
    endings = {
        "evicts": {"interruption": "its owner is back"},
        "holds": {"hold": Ended.Hold(code=12, reason="no output")},
        "fails": {"exit": Ended.Exit(code=1)},
        "works": {},
    }
    for seconds, (name, how) in enumerate(endings.items(), 1):
        attempt = (startd := Startd(bench, name=name)).run(job)
        bench.time += seconds
        end(startd, attempt, seconds, seconds / 2, **how)
        bench.act(job, Action.RELEASE)
    assert job.gone
    assert bench.sums() == {"evicts": 1, "holds": 2, "fails": 3, "works": 4}
    bench.store.trim_history(0)
    assert bench.sums("cpus_used") == {"evicts": 0.5, "holds": 1, "fails": 1.5, "works": 2}


def test_a_removed_job_counts_until_it_lets_go_or_is_given_up(bench):
    (slow, stuck), startd = bench.submit({}, {}), Startd(bench)
    attempts = [startd.run(slow), startd.run(stuck, claim="other")]
    bench.time = 10
    for job in (slow, stuck):
        bench.act(job, Action.REMOVE)
    bench.time = 30
    progress(startd, attempts[1], 30, 7)
    end(startd, attempts[0], 30, interruption="it was stopped")
    bench.time = 1000
    bench.act(stuck, Action.FORCE_REMOVE)
    end(startd, attempts[1], 1000, 900)
    assert (bench.sums(), bench.sums("cpus_used")) == ({"node": 60}, {"node": 7})


def test_time_goes_to_the_hour_in_which_it_was_spent(bench):
    bench.time = HOUR - 100
    [job], startd = bench.submit(), Startd(bench)
    attempt = startd.run(job)
    bench.time = HOUR + 900
    progress(startd, attempt, 1000, 500)
    bench.time = 2 * HOUR + 50
    end(startd, attempt, 3750, 500)
    assert bench.sums(by="hour") == {0: 100, HOUR: HOUR, 2 * HOUR: 50}
    assert bench.sums("cpus_used", "hour") == {0: 50, HOUR: 450, 2 * HOUR: 0}


def test_hours_begin_with_the_hosts_own(bench, monkeypatch):
    monkeypatch.setattr(metering, "_HOURS_BEGIN", 1800)
    bench.time = HOUR
    attempt = (startd := Startd(bench)).run(*bench.submit())
    bench.time = 2 * HOUR
    end(startd, attempt, HOUR)
    assert bench.sums(by="hour") == {1800: 1800, 5400: 1800}


@pytest.mark.parametrize("was_committed", [False, True])
def test_a_crash_counts_nothing_twice(bench, tmp_path, was_committed):
    attempt = (startd := Startd(bench)).run(*bench.submit())
    bench.time = 700
    progress(startd, attempt, 700, 600)
    assert bench.sums() == {"node": 700}
    bench.time = 800
    end(startd, attempt, 800, 650)
    if was_committed:
        commit(bench.store, bench)
    # The result was never acknowledged, and comes again after a long outage.
    successor = Metered(tmp_path, 9000)
    progress(startd := Startd(successor, [attempt]), attempt, 790, 640)
    end(startd, attempt, 800, 650)
    assert (successor.sums(), successor.sums("cpus_used")) == ({"node": 800}, {"node": 650})


@pytest.mark.parametrize(("heartbeats", "charged"), [(range(3, 900, 3), 900), ([], 10)])
def test_slow_outputs_are_charged_and_a_frozen_schedd_is_not(bench, heartbeats, charged):
    attempt = (startd := Startd(bench)).run(*bench.submit())
    for bench.time in [*heartbeats, 900]:
        startd.host.note_message(bench.time, bench.now)
    end(startd, attempt, 10)
    assert bench.sums() == {"node": charged}


def test_a_lost_run_counts_until_it_was_last_seen(bench, tmp_path):
    (first, second), one, two = (
        bench.submit({}, {}),
        Startd(bench, name="1"),
        Startd(bench, name="2"),
    )
    attempts = one.run(first), two.run(second)
    bench.time = 650
    progress(one, attempts[0], 650, 5)
    progress(two, attempts[1], 650, 5)
    bench.time = 660
    progress(one, attempts[0], 660, 6)
    one.drop()
    bench.pass_time(400)
    assert bench.sums() == {"1": 660, "2": 650}
    after_a_power_cut = Metered(tmp_path, 90_000)
    Startd(after_a_power_cut, name="2")
    assert not any(job.host for job in after_a_power_cut.queue)
    assert after_a_power_cut.sums() == {"1": 660, "2": 650}
    assert after_a_power_cut.sums("cpus_used") == {"1": 6, "2": 5}


@pytest.mark.parametrize("figure", [float("nan"), float("inf"), -5])
def test_a_senseless_report_spoils_no_sum(bench, figure):
    attempt = (startd := Startd(bench)).run(*bench.submit())
    bench.time = 10
    end(startd, attempt, figure, figure, -1)
    assert [bench.sums(name)["node"] for name in FIGURES[3:]] == [10, 0, 1280, 0, 0, 0, 0]


def test_a_leap_of_the_clock_is_not_charged_in_full(bench):
    attempt = (startd := Startd(bench)).run(*bench.submit())
    bench.time = 10**9
    end(startd, attempt, 10)
    assert bench.sums() == {"node": 24 * HOUR + 10}


def stored(tmp_path, version):
    db = sqlite3.connect(tmp_path / "queue")
    db.executescript((RELEASED / f"queue-format-{version}.sql").read_text())
    return closing(db)


@pytest.mark.parametrize(("version", "gpu"), [(4, None), (5, 2.5)])
def test_stored_sums_meters_and_stories_open_whole(tmp_path, version, gpu):
    with stored(tmp_path, version):
        bench = Metered(tmp_path, 100)
    assert (bench.store.metered_since, bench.sums()) == (0, {"node": 10})
    [(job, run)] = bench.dispatcher.runs(bench.now)
    assert run == (("ada", "", "node"), (1, 0, 100, 1, 0, 128), *[(10, 0, 0, gpu)] * 2)
    assert bench.sums("gpus_used") == {"node": gpu or 0}
    assert "run 1 sent to" in job.story


async def test_an_earlier_format_is_added_up_once_and_before_it_is_trimmed(tmp_path, monkeypatch):
    monkeypatch.setattr("kuntur.daemons.schedd.store._METERED_AT_ONCE", 2)
    twice = Ad.of(
        NumShadowStarts=2,
        JobStartDate=100,
        JobCurrentStartDate=HOUR - 10,
        RemoteWallClockTime=100,
        LastRemoteWallClockTime=30,
        CpusProvisioned=2,
        CumulativeRemoteUserCpu=50,
        RemoteUserCpu=20,
        LastRemoteHost="slot1_1@old",
    )
    running = Ad(twice.texts())
    running.update(RemoteHost="slot1@node", JobStatus=2, JobCurrentStartExecutingDate=HOUR - 10)
    forged = Ad(twice.texts() | {"RemoteWallClockTime": "-1e300", "CumulativeRemoteUserCpu": "0"})
    with stored(tmp_path, 3) as db, db:
        for proc, ad in enumerate([twice] * 4 + [forged], 10):
            row = proc, json.dumps(ad.texts())
            db.execute(
                "INSERT INTO history (cluster, proc, owner, ad) VALUES (1, ?, 'ada', ?)", row
            )
        db.execute("UPDATE jobs SET ad = ? WHERE proc = 2", [json.dumps(twice.texts())])
        db.execute("UPDATE jobs SET attempt = 2 WHERE proc = 2")
        db.execute("UPDATE jobs SET ad = ? WHERE host = 'node'", [json.dumps(running.texts())])
    bench = Metered(tmp_path, HOUR)
    [(job, _)] = bench.dispatcher.runs(bench.now)
    assert job.story == "3590.000\trun 2 sent to slot1@node\n"
    attempt = bench.dispatcher._attempt_of(job)
    progress(startd := Startd(bench, [attempt]), attempt, 10, 3)
    end(startd, attempt, 10, 3)
    commit(bench.store, bench)
    for _ in range(2):
        bench.store.meter_old_jobs()

    bench, bounds = Metered(tmp_path), [1]
    assert bench.store.unmetered == 4
    monkeypatch.setattr("kuntur.daemons.schedd.history._TRIM_SECONDS", 0)
    with pytest.raises(IndexError):
        await keep_trimming(bench.store, bounds.pop)
    assert (bench.store.history_length, Metered(tmp_path).store.unmetered) == (1, 0)
    assert bench.sums() == {"old": 5 * 60, "": 5 * 140 + 200, "node": 20}
    assert bench.sums("cpus_used") == pytest.approx({"old": 100, "": 5 * 30 + 50, "node": 3})
    assert bench.sums(by="hour")[HOUR] == 5 * 40


def test_damage_in_an_earlier_history_costs_only_its_own_usage(tmp_path, monkeypatch):
    monkeypatch.setattr("kuntur.daemons.schedd.store._METERED_AT_ONCE", 1)
    seconds = {"RemoteWallClockTime": 30, "LastRemoteWallClockTime": 30}
    sound = Ad.of(JobCurrentStartDate=100, CpusProvisioned=1, LastRemoteHost="s@old", **seconds)
    with stored(tmp_path, 3) as db, db:
        for row in enumerate([json.dumps(sound.texts()), "{torn"], 10):
            db.execute(
                "INSERT INTO history (cluster, proc, owner, ad) VALUES (1, ?, 'ada', ?)", row
            )
    bench = Metered(tmp_path)
    while bench.store.unmetered:
        bench.store.meter_old_jobs()
    assert bench.sums()["old"] == 30
