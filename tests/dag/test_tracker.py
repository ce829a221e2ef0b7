from kuntur._dag.tracker import Held, Tracker, Unwanted
from kuntur.classad._ad import Ad

IDLE, RUNNING, REMOVED, COMPLETED, HELD = range(1, 6)


def hear(tracker, proc, status, **more):
    return list(tracker.hear(Ad.of(ClusterId=7, ProcId=proc, JobStatus=status, **more)))


def tracking(size):
    (tracker := Tracker()).add("node", 7, size)
    return tracker


def test_a_node_ends_with_its_last_job_whatever_is_heard_twice_or_late():
    tracker = tracking(2)
    for status, idle in (RUNNING, 1), (IDLE, 2), (COMPLETED, 1), (RUNNING, 1), (COMPLETED, 1):
        assert (hear(tracker, 0, status), tracker.idle_jobs) == ([], idle)
    [ended] = hear(tracker, 1, COMPLETED)
    assert (ended.node, ended.code, tracker.idle_jobs, tracker.nodes) == ("node", 0, 0, {})
    assert hear(tracker, 1, COMPLETED) == []


def test_the_first_failure_counts_once_the_others_are_gone():
    tracker = tracking(2)
    [unwanted] = hear(tracker, 1, COMPLETED, ExitBySignal=True, ExitSignal=9)
    assert unwanted == Unwanted(7, "job 7.1 of its node has failed")
    assert hear(tracker, 0, REMOVED, RemoteHost="slot1") == []
    [ended] = hear(tracker, 0, REMOVED)
    assert (ended.code, ended.reason) == (-9, "job 7.1 was killed by signal 9 (SIGKILL)")


def test_each_hold_is_told_once():
    tracker = tracking(1)
    told = [hear(tracker, 0, HELD, NumHolds=count) for count in (1, 1, 2)]
    assert [[type(each) for each in news] for news in told] == [[Held], [], [Held]]


def test_a_job_that_no_node_has_is_unwanted():
    assert [each.cluster for each in hear(Tracker(), 0, IDLE)] == [7]


def test_a_job_that_completed_has_succeeded_even_if_it_was_then_removed():
    [ended] = hear(tracking(1), 0, REMOVED, CompletionDate=99, ExitCode=0)
    assert ended.code == 0


def test_a_job_that_is_lost_fails_its_node_unless_its_end_was_heard():
    tracker = tracking(3)
    hear(tracker, 0, COMPLETED), hear(tracker, 1, RUNNING)
    assert list(tracker.lose(7, 0)) == []
    assert list(tracker.lose(7, 1)) == [Unwanted(7, "job 7.1 of its node has failed")]
    [ended] = hear(tracker, 2, REMOVED)
    assert (ended.reason, tracker.idle_jobs) == ("the history no longer has job 7.1", 0)
