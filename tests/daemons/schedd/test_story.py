from kuntur.classad._ad import Ad
from kuntur.daemons.schedd.actions import Action, Verdict
from kuntur.daemons.schedd.story import Line, continued, lines_of
from kuntur.daemons.schedd.story_service import in_order, own_lines
from kuntur.v1.collector_pb2 import LogLine
from kuntur.v1.execution_pb2 import Ended, Usage
from tests.daemons.schedd.bench import Bench, Startd


def test_every_run_and_move_is_told():
    bench = Bench()
    (job, follower), startd = bench.submit({}, {}, OnExitRemove="ExitCode == 0"), Startd(bench)
    startd.evicted(startd.run(job, claim="first"))
    bench.time = 5
    attempt = startd.run(job, claim="second")
    startd = Startd(bench, [attempt])
    startd.report(ended=Ended(attempt=attempt, hold=Ended.Hold(code=12, reason="no\tout\nput")))
    bench.act(job, Action.RELEASE)
    startd.take()
    usage = Usage(wall_seconds=2, user_seconds=1.5, peak_memory_kb=3000)
    attempt = startd.run(job, claim="third")
    startd.report(ended=Ended(attempt=attempt, exit=Ended.Exit(), usage=usage, open_claim="third"))
    assert [tuple(filter(None, line[1:])) for line in lines_of(job.story)] == [
        ("run 1 sent to slot1@node", "node", "first"),
        ("started",),
        ("run 1 ended early",),
        ("requeued: it was stopped",),
        ("run 2 sent to slot1@node", "node", "second"),
        ("started",),
        ("its machine is in touch again",),
        ("run 2 ended early",),
        (r"held: no\tout\nput",),
        ("released: a reason",),
        ("run 3 sent to slot1@node", "node", "third"),
        ("started",),
        ("run 3 exited with code 0 after 2.0 s, using 1.5 s of CPU and 3 MB",),
    ]
    [line] = lines_of(follower.story)
    assert line == (5, "run 1 sent to slot1@node, on an earlier job's claim", "node", "")


def test_a_first_hold_is_still_told_after_edits_and_a_release():
    bench = Bench()
    edited, released = bench.submit({}, {}, JobStatus=5, HoldReason='"by wish"')
    for bench.time in (1, 2):
        bench.lifecycle.edit(edited, {"RequestMemory": "9", "Key": '"secret"'}, "bob", bench.time)
    bench.act(released, Action.RELEASE)
    assert edited.ad.integer("RequestMemory") == 9
    assert [[line[:2] for line in lines_of(job.story)] for job in (edited, released)] == [
        [(0, "held: by wish"), (1, "edited by bob: RequestMemory, Key")],
        [(0, "held: by wish"), (2, "released: a reason")],
    ]


def test_an_endless_story_keeps_its_beginning_and_its_latest():
    bench = Bench()
    [job] = bench.submit()
    for bench.time in range(1000):
        bench.lifecycle.act(job, Verdict(Action.HOLD, "x" * (bench.time * 37 % 1500)), bench.time)
        bench.act(job, Action.RELEASE)
        assert len(job.story) < 10_000
    lines = lines_of(job.story)
    assert (lines[0], lines[-1]) == ((0, "held: ", "", ""), (999, "released: a reason", "", ""))
    assert sum("no longer kept" in line.text for line in lines) == 1
    assert lines_of(continued("", 1.5, "a\u2028b")) == [(1.5, r"a\u2028b", "", "")]


def test_a_job_with_no_story_is_told_from_its_ad():
    job = Ad.of(Owner="ada", Cmd="/bin/x", QDate=1, EnteredCurrentStatus=9, HoldReason="by wish")
    submitted = 1, "submitted by ada: /bin/x"
    job.update(JobStatus=5)
    assert [line[:2] for line in own_lines(job, "")] == [submitted, (9, "held: by wish")]
    job.update(JobStatus=4, ExitCode=3, LastRemoteHost="s@n", NumShadowStarts=2)
    job.update(JobCurrentStartDate=5)
    assert [line[:2] for line in own_lines(job, "")] == [
        submitted,
        (5, "run 2 sent to s@n"),
        (9, "exited with code 3"),
        (9, "completed"),
    ]


def test_a_match_comes_before_its_run_whatever_the_clocks_say():
    own = [Line(10, "submitted"), Line(10.5, "sent", "node", "m"), Line(10.4, "started")]
    others = [
        LogLine(time=10.7, text="matched", match="m"),
        LogLine(time=9.9, text="claimed", match="m"),
        LogLine(time=float("nan"), text="nonsense"),
        LogLine(time=11, text="evicted"),
    ]
    told = [line.text for line in in_order(own, others)]
    assert told == ["submitted", "matched", "claimed", "sent", "started", "evicted"]
