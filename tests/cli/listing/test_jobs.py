import pytest

from kuntur._cli.listing.jobs import HISTORY_COLUMNS
from kuntur._cli.listing.report import Report
from kuntur._cli.listing.table import attributes_read, table
from kuntur._rpc.ads import project
from kuntur.classad._ad import Ad
from tests.cli.listing.ads import NOW, job, sample

RUNNING = {"JobCurrentStartDate": NOW - 67, "RemoteHost": "slot1_3@node1"}
HELD = {"HoldReason": "no such file", "HoldReasonCode": 13, "EnteredCurrentStatus": NOW}
QUEUE = [
    job(2, 0, 2, TotalSubmitProcs=4, ImageSize=2048, **RUNNING),
    job(2, 3, 1, TotalSubmitProcs=4, JobUniverse=5, RequestCpus=2, RequestMemory=128),
    job(3, 0, 5, JobBatchName="nightly", HoldReasonSubCode=2, **HELD),
    job(4, 0, 4, JobBatchName="nightly", RemoteWallClockTime=90061.0, MemoryUsage=12),
    job(5, 0, 3, Owner="bob"),
]


def report(layout, jobs, others=(), screen=None, user=""):
    made = Report(layout, NOW, screen)
    fetched = [Ad(project(ad, made.attributes())) for ad in jobs]
    return "".join(made.write("node1 : <127.0.0.1:9618>", fetched, others, user))


def rows(layout, jobs, **more):
    return report(layout, jobs, **more).split("\n\n")[1].splitlines()[1:]


def test_the_batch_view():
    assert report("batch", QUEUE[:4], QUEUE[4:], user="alice") == (
        """

-- Schedd: node1 : <127.0.0.1:9618> @ 12/25/26 06:11:40
OWNER BATCH_NAME    SUBMITTED   DONE    RUN   IDLE   HOLD  TOTAL JOB_IDS
alice ID: 2       12/25 06:10      2      1      1      _      4 2.0-3
alice nightly     12/25 06:10      1      _      _      1      2 3.0 ... 4.0

Total for query: 4 jobs; 1 completed, 0 removed, 1 idle, 1 running, 1 held, 0 suspended
Total for alice: 4 jobs; 1 completed, 0 removed, 1 idle, 1 running, 1 held, 0 suspended
Total for all users: 5 jobs; 1 completed, 1 removed, 1 idle, 1 running, 1 held, 0 suspended

"""
    )


def test_a_job_that_the_query_left_out_is_not_done():
    assert rows("batch", QUEUE[:1], others=QUEUE) == [
        "OWNER BATCH_NAME    SUBMITTED   DONE    RUN   IDLE  TOTAL JOB_IDS",
        "alice ID: 2       12/25 06:10      2      1      _      4 2.0",
    ]


def test_jobs_that_have_yet_to_enter_the_queue_are_not_done():
    jobs = [job(1, proc, TotalSubmitProcs=1000, JobMaterializeNextProcId=7) for proc in (5, 6)]
    assert rows("batch", jobs)[1].split()[-5:] == ["5", "_", "2", "1000", "1.5-6"]


def test_two_users_batches_of_one_name_stay_apart():
    jobs = [job(1, JobBatchName="x", Owner="bob"), job(2, JobBatchName="x")]
    assert [row.split()[0] for row in rows("batch", jobs)] == ["OWNER", "alice", "bob"]


def test_a_row_for_each_job():
    assert rows("nobatch", QUEUE) == [
        " ID      OWNER            SUBMITTED     RUN_TIME ST PRI SIZE CMD",
        "   2.0   alice          12/25 06:10   0+00:01:07 R  0    2.0 sleep 300",
        "   2.3   alice          12/25 06:10   0+00:00:00 I  0    0.0 sleep 300",
        "   3.0   alice          12/25 06:10   0+00:00:00 H  0    0.0 sleep 300",
        "   4.0   alice          12/25 06:10   1+01:01:01 C  0   12.0 sleep 300",
        "   5.0   bob            12/25 06:10   0+00:00:00 X  0    0.0 sleep 300",
    ]


def test_held_running_and_idle_jobs():
    assert rows("hold", QUEUE[2:3]) == [
        " ID      OWNER          HELD_SINCE  CODE/SUB HOLD_REASON",
        "   3.0   alice          12/25 06:11   13/2   no such file",
    ]
    assert rows("run", QUEUE[:1]) == [
        " ID      OWNER            SUBMITTED     RUN_TIME HOST(S)",
        "   2.0   alice          12/25 06:10   0+00:01:07 slot1_3@node1",
    ]
    assert rows("idle", QUEUE[1:2]) == [
        " ID      OWNER          UNIVERSE  CPUS MEMORY STARTS LAST_HOST",
        "   2.3   alice          Vanilla      2    128      0 -",
    ]


def test_totals_alone():
    assert rows("totals", QUEUE[:1], others=QUEUE) == [
        "Total for query: 1 jobs; 0 completed, 0 removed, 0 idle, 1 running, 0 held, 0 suspended",
        "Total for all users: 5 jobs; 1 completed, 1 removed, 1 idle, 1 running, 1 held, "
        "0 suspended",
    ]


def as_nextflow_reads(text):
    lines = text.split("\n")
    start = next(place for place, line in enumerate(lines) if line.startswith(" ID "))
    return {row.split()[0]: row.split()[5] for row in lines[start + 1 : lines.index("", start)]}


@pytest.mark.parametrize("screen", [None, 40])
def test_nextflow_reads_each_state(screen):
    odd = [
        job(123456789, 12345, QDate=1767225600, Owner="someone-with-a-very-long-name"),
        job(7, QDate=None, Arguments="a\n\n8.0 b c d e C"),
        job(8, QDate=2**62, Owner=""),
    ]
    assert as_nextflow_reads(report("nobatch", QUEUE + odd, screen=screen)) == {
        "2.0": "R",
        "2.3": "I",
        "3.0": "H",
        "4.0": "C",
        "5.0": "X",
        "123456789.12345": "I",
        "7.0": "I",
        "8.0": "I",
    }
    assert as_nextflow_reads(report("nobatch", [])) == {}


@pytest.mark.parametrize("layout", ["batch", "nobatch", "hold", "run", "idle"])
def test_no_table_carries_escape_codes(layout):
    names = ("Owner", "JobBatchName", "Arguments", "HoldReason", "RemoteHost", "LastRemoteHost")
    [_, row] = rows(layout, [job(1, **dict.fromkeys(names, "\x1b[2J\x9b\r\n\udcff"))])
    assert row.isprintable()
    assert "\\x1b[2J" in row


def test_only_free_text_is_cut_to_fit():
    long = job(1, Arguments="x" * 200, JobBatchName="y" * 200)
    assert rows("nobatch", [long])[1].endswith("x" * 200)
    row = rows("nobatch", [long], screen=80)[1]
    assert (len(row), row[-5:]) == (80, "xx...")
    row = rows("batch", [long], screen=80)[1]
    assert len(row) <= 80
    assert row.split()[-3:] == ["1", "1", "1.0"]


def test_the_history_table():
    jobs = [job(6, 0, 3, CompletionDate=0, EnteredCurrentStatus=NOW), sample("completed-job")]
    fetched = [Ad(project(ad, attributes_read(HISTORY_COLUMNS))) for ad in jobs]
    assert list(table(HISTORY_COLUMNS, fetched)) == [
        " ID          OWNER            SUBMITTED     RUN_TIME ST   COMPLETED CMD\n",
        "6.0          alice          12/25 06:10   0+00:00:00 X  12/25 06:11 sleep 300\n",
        "1.0          alice          12/25 06:10   0+00:00:22 C  12/25 06:10 job.sh 12\n",
    ]
