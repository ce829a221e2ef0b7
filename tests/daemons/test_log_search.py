import asyncio
import json
import time
from types import SimpleNamespace

import pytest
from structlog.testing import capture_logs

from kuntur._daemon import log_search
from kuntur._daemon.log_errands import CAPABILITY, LogErrands
from kuntur._daemon.log_search import MOST_LINES, search_log
from kuntur._daemon.logs import _as_text
from kuntur._errors import KunturError
from kuntur._rpc.identity import Identity, Role
from kuntur._rpc.problems import Denied
from kuntur.classad._ad import Ad
from kuntur.daemons.collector import searches
from kuntur.daemons.negotiator import negotiator
from kuntur.daemons.negotiator.proposals import Proposal
from kuntur.v1.collector_pb2 import Answer, Findings, Instruction, LogLine, LogSearch, Mail
from tests.daemons.collector.test_collector import Board, Peer

JOB = "east#1.1#5"
SEARCH = LogSearch(job=JOB, matches=["n#1"], startds=["node"], since=100)


def entry(when, event, form="text", **fields):
    stamp = time.strftime("%Y-%m-%dT%H:%M:%S.000000Z", time.gmtime(when))
    whole = {**fields, "event": event, "level": "info", "timestamp": stamp}
    return (json.dumps(whole) if form == "json" else _as_text(None, "info", whole)) + "\n"


def told(path):
    found = search_log(path, SEARCH)
    return [(line.time, line.text, line.match) for line in found.lines], found.gaps[:]


@pytest.mark.parametrize("form", ["text", "json"])
def test_only_the_jobs_entries_are_found_in_order_across_rotations(tmp_path, monkeypatch, form):
    monkeypatch.setattr(log_search, "_CHUNK_BYTES", 300)
    others = [
        entry(99, "matched", form, match="n#10", slot="slot2@node", submitter="bob"),
        entry(99, "trouble", form, job=f"north{JOB}"),
        entry(99, "trouble", form, reason=f"a' job={JOB} match=n#1", job="east#2.0#5"),
        f'    a traceback with job={JOB}\n{{"job": "{JOB}\n{"x" * 1000} job={JOB}\n',
    ]
    ours = {
        "Log.2": entry(101, "matched", form, match="n#1", slot="slot1@node", submitter="ada"),
        "Log.1": entry(102, "outputs wait", form, job=JOB, reason='it\'s "gone"\n\x1b'),
        "Log": entry(103, "done", form, job=JOB),
    }
    for name, line in ours.items():
        (tmp_path / name).write_text("".join([*others, line, *others]))
    assert told(tmp_path / "Log") == (
        [
            (101, "matched with slot1@node, for ada", "n#1"),
            (102, r"""outputs wait (reason: it's "gone"\n\x1b)""", ""),
            (103, "done", ""),
        ],
        [],
    )


def test_what_is_read_and_sent_is_bounded_and_the_rest_is_owned_up_to(tmp_path, monkeypatch):
    path = tmp_path / "Log"
    path.write_text("".join(entry(200 + n, "x" * 2000, job=JOB) for n in range(MOST_LINES + 5)))
    lines, [gap] = told(path)
    assert (len(lines), lines[0][0], len(lines[0][1])) == (MOST_LINES, 205, 1000)
    assert "only its latest 200" in gap

    path.write_text(entry(300, "late", job=JOB))
    assert told(path) == ([(300, "late", "")], [])
    (tmp_path / "Log.1").write_text(entry(200, "early", job=JOB))
    assert told(path)[1] == ["the job first ran before its oldest log"]
    monkeypatch.setattr(log_search, "MOST_BYTES", 10)
    lines, [gap] = told(path)
    assert (lines, "that are searched" in gap) == ([(300, "late", "")], True)
    assert told(tmp_path) == ([], ["its log cannot be read: Is a directory"])


async def test_times_are_moved_between_clocks_that_differ(tmp_path):
    (path := tmp_path / "Log").write_text(entry(5000, "done", job=JOB))
    daemon, answers = SimpleNamespace(log_path=path), asyncio.Queue()
    startd = LogErrands(daemon, None, lambda: -4000)

    async def collector(search):
        startd.answer(Mail(instruction=Instruction(search_log=search)), answers.put_nowait)
        return (await answers.get()).answer.findings

    [line] = (await LogErrands(daemon, collector, lambda: 900).search_others(SEARCH)).lines
    assert line.time == 100


async def test_a_crowd_of_searches_is_turned_away(tmp_path):
    errands = LogErrands(SimpleNamespace(log_path=tmp_path / "Log"), None, float)
    found = await asyncio.gather(*(errands.search_own(SEARCH) for _ in range(10)))
    assert [len(each.gaps) for each in found] == [0] * 8 + [1] * 2


async def test_the_collector_names_each_daemon_and_any_that_it_cannot_ask(monkeypatch):
    monkeypatch.setattr(searches, "_ANSWER_SECONDS", 0.01)

    async def talks(_instruction, _seconds):
        return Answer(findings=Findings(lines=[LogLine(daemon="schedd", text="x" * 5000)] * 999))

    board, east = Board(), Identity("east", {Role.DAEMON}, "grant")
    talker, _, frozen = (Peer(board, f"startd/{n}").stream for n in ("talker", "old", "frozen"))
    talker.ask, talker.capabilities, frozen.capabilities = talks, {CAPABILITY}, {CAPABILITY}
    search = LogSearch(job=JOB, startds=["talker", "old", "frozen", "gone", "talker"])
    found = await searches.search_logs(board, search, east)
    assert [(line.daemon, len(line.text)) for line in found.lines] == [
        ("startd talker", 1000)
    ] * 200
    assert found.gaps == [
        "negotiator: it is not in the pool now",
        "startd old: it is too old to search its log",
        "startd frozen: it did not answer",
        "startd gone: it is not in the pool now",
    ]
    with pytest.raises(Denied, match="west cannot speak for 'east'"):
        await searches.search_logs(board, search, east._replace(name="west"))
    with pytest.raises(KunturError, match="64 kB at most"):
        await searches.search_logs(board, LogSearch(job=JOB + "x" * 70_000), east)


def test_the_negotiator_logs_an_eviction_for_each_of_its_victims(tmp_path):
    jobs = {"slot1_1@node": JOB, "slot1_2@node": "east#2.0#5"}
    victims = {slot: SimpleNamespace(ad=Ad.of(GlobalJobId=job)) for slot, job in jobs.items()}
    placement = SimpleNamespace(submitter="bob"), "slot1@node"
    with capture_logs() as logged:
        negotiator._log([Proposal("n#7", placement, 0, victims, "bob is under their share")])
    (tmp_path / "Log").write_text("".join(entry(101, **each) for each in logged))
    [(_, text, _)], _ = told(tmp_path / "Log")
    assert text == "asked slot1_1@node to evict it, for bob: bob is under their share"
