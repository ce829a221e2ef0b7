from math import inf
from types import SimpleNamespace

import pytest

from kuntur._errors import KunturError
from kuntur._job.usage import FIGURES
from kuntur.daemons.schedd.metering import HOUR
from kuntur.daemons.schedd.store import Store
from kuntur.daemons.schedd.usage_service import UsageService, add_up, live_runs
from kuntur.v1.records_pb2 import UsageQuery
from tests.daemons.schedd.bench import Startd
from tests.daemons.schedd.test_metering import (  # noqa: F401
    Metered,
    end,
    hours_of_utc,
    progress,
    stored,
)
from tests.daemons.schedd.test_store import commit

HELD, USED = FIGURES.index("cpus_held"), FIGURES.index("cpus_used")


def totals(bench, live, since=0, until=inf, by=("user",)):
    commit(bench.store, bench)
    found = add_up(bench.store, live, by, since, until)
    return {" ".join(names): (each[HELD], each[USED]) for names, each in found.items()}


async def test_runs_that_have_ended_or_go_on_count_for_their_part_of_a_period(tmp_path):
    bench = Metered(tmp_path, HOUR - 100)
    startd = Startd(bench)
    ended = startd.run(*bench.submit(AccountingGroup='"physics.ada"'))
    going = startd.run(*bench.submit(owner="bob"), claim="other")
    bench.time = HOUR + 300
    end(startd, ended, 400, 200)
    progress(startd, going, 400, 400)
    live = await live_runs(bench.dispatcher, bench.now)
    assert totals(bench, live) == {"ada": (400, 200), "bob": (400, 400)}
    assert totals(bench, live, until=HOUR) == {"ada": (100, 50), "bob": (100, 100)}
    assert totals(bench, live, since=HOUR) == {"ada": (300, 150), "bob": (300, 300)}
    assert totals(bench, live, since=2 * HOUR) == {}
    by_two = totals(bench, live, by=("machine", "group"))
    assert by_two == {"node physics": (400, 200), "node ": (400, 400)}

    bench.time += 50
    assert totals(bench, await live_runs(bench.dispatcher, bench.now))["bob"] == (450, 400)
    startd.drop()
    assert totals(bench, await live_runs(bench.dispatcher, bench.now))["bob"] == (400, 400)


@pytest.mark.parametrize("report", [progress, end])
async def test_a_run_that_is_booked_during_a_query_counts_once(tmp_path, report):
    bench = Metered(tmp_path)
    attempt = (startd := Startd(bench)).run(*bench.submit())
    bench.time = 590
    progress(startd, attempt, 590, 100)
    live = await live_runs(bench.dispatcher, bench.now)
    bench.time = 610
    report(startd, attempt, 610, 110)
    assert totals(bench, live) == {"ada": (610, 110)}


@pytest.mark.parametrize(
    ("by", "refusal"),
    [
        ([], "each named once"),
        (["user", "user"], "each named once"),
        (['user" FROM jobs --'], "each named once"),
        (["user"], "yet to add up 2 jobs from before its upgrade"),
    ],
)
async def test_no_answer_is_given_that_would_be_wrong(tmp_path, by, refusal):
    with stored(tmp_path, 3):
        service = UsageService(None, Store(tmp_path / "queue"), None)
    with pytest.raises(KunturError, match=refusal):
        await service.add_up(UsageQuery(by=by), SimpleNamespace())
