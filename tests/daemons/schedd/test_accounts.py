from kuntur._job.states import JobStatus
from kuntur.daemons.schedd.actions import Action
from tests.daemons.ads import slot_ad
from tests.daemons.schedd.bench import Bench, Startd


def test_usage_is_weight_times_seconds_and_nothing_is_left_over():
    bench = Bench(time=100)
    jobs = bench.submit({}, {}, {}, ConcurrencyLimits='"db:0.1"', JobLeaseDuration=100)
    startd = Startd(bench)
    attempts = [startd.run(job, weight=0.1 * (1 + job.id.proc)) for job in jobs]
    bench.time = 110
    held = bench.holdings()
    assert [round(each, 9) for each in (held.weight, held.usage, held.limits["db"])] == [
        0.6,
        6,
        0.3,
    ]
    assert held.lease == 104
    for attempt in attempts:
        startd.exit(attempt)
    bench.time = 1000
    assert bench.holdings() == held._replace(weight=0, limits={}, lease=0)


def test_a_removed_job_holds_until_it_is_dead_or_forced_out():
    bench = Bench()
    dying, forced = bench.submit({}, {}, ConcurrencyLimits='"db"')
    startd = Startd(bench)
    attempt, _ = startd.run(dying), startd.run(forced)
    for job in (dying, forced):
        bench.act(job, Action.REMOVE)
    assert bench.holdings()[:2] == (2, {"db": 2})
    bench.act(forced, Action.FORCE_REMOVE)
    assert bench.holdings()[:2] == (1, {"db": 1})
    startd.evicted(attempt)
    assert bench.holdings()[:2] == (0, {})


def test_a_restarted_schedd_finds_the_holdings_and_counts_usage_afresh():
    bench = Bench()
    [job] = bench.submit(ConcurrencyLimits='"db:2, gpu"', AccountingGroup='"physics.ada"')
    Startd(bench).run(job, weight=2.5)
    bench.queue.observers.clear()
    successor = Bench(bench.queue, time=500)
    successor.time += 2
    assert successor.holdings("physics.ada@here")[:3] == (2.5, {"db": 2, "gpu": 1}, 5)


def test_a_user_cannot_say_what_a_job_is_charged_or_why_it_waits():
    forged = {"MachineAttrSlotWeight0": 0, "JobCurrentConcurrencyLimits": 1, "IdleCause": 1}
    [job] = Bench().submit(**forged)
    assert not any(name in job.ad for name in forged)


def test_a_local_job_holds_nothing_and_is_under_no_cap():
    bench = Bench(MAX_JOBS_RUNNING="1")
    [job] = bench.submit(JobUniverse=12)
    bench.dispatcher.start(Startd(bench).host, job, slot_ad(), "", bench.now)
    assert (bench.holdings().weight, bench.holdings().allowed) == (0, 1)


def test_an_edited_job_moves_to_its_new_submitter():
    bench = Bench()
    [job] = bench.submit()
    bench.edit(job, AccountingGroup='"physics.ada"')
    accounts = bench.accounts.by_submitter.items()
    idle = {name: account.totals["ada"][JobStatus.IDLE] for name, account in accounts}
    assert idle == {"ada@here": 0, "physics.ada@here": 1}
    assert bench.shapes.of(job).submitter == "physics.ada@here"


def test_an_owners_cap_holds_across_their_submitters_and_spares_other_owners():
    bench = Bench(MAX_JOBS_RUNNING_PER_OWNER="2", MAX_JOBS_RUNNING="3")
    ada = bench.submit({}, {"AccountingGroup": '"lab"'}, {"AccountingGroup": '"lab"'})
    startd = Startd(bench)
    startd.run(ada[0])
    assert bench.holdings("lab@here").allowed == 1
    startd.run(ada[1])
    assert bench.holdings("lab@here").allowed == 0
    startd.offer(ada[2], claim="third")
    refusal = "ada is at this schedd's MAX_JOBS_RUNNING_PER_OWNER of 2"
    assert startd.take()["release"].release.reason == refusal
    assert bench.outcomes == [("claim", ""), ("claim", ""), ("third", refusal)]

    bob = bench.submit({}, {}, owner="bob", AccountingGroup='"lab"')
    assert bench.holdings("lab@here").allowed == 1
    startd.run(bob[0])
    startd.offer(bob[1])
    assert bench.outcomes[-1][1] == "this schedd is at its MAX_JOBS_RUNNING of 3"
