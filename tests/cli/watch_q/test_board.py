import tracemalloc

import pytest

from kuntur._cli.watch_q import board as boards
from kuntur._cli.watch_q.board import Board
from kuntur._cli.watch_q.exits import Exit
from kuntur._cli.watch_q.following import Wanted
from kuntur._cli.watch_q.frame import frame
from kuntur._cli.watch_q.lines import Lines, standing
from kuntur._client.roll_call import Roll
from kuntur.classad._ad import Ad
from tests.cli.running import kuntur

IDLE, RUNNING, REMOVED, COMPLETED, HELD = range(1, 6)
ADA = Wanted(users=frozenset({"ada"}))
NASTY = "[red]\x1b[2J\n:smile:"
AS_TEXT = r"[red]\x1b[2J\n:smile:"


def job(cluster, proc, status, size=1, **more):
    own = {"ClusterId": cluster, "ProcId": proc, "JobStatus": status, "TotalSubmitProcs": size}
    return Ad.of(**{"Owner": "ada"} | own | more)


def node(cluster, status, manager=1, proc=0, **more):
    return job(cluster, proc, status, DAGManTopJobId=1, DAGManJobId=manager, **more)


def board_of(*jobs, wanted=ADA, grouping="batch"):
    board = Board(wanted.includes, grouping)
    board.hear(jobs)
    board.is_whole = True
    return board


def rows(board):
    board.settle(0)
    return {row.name: standing(row) for row in (*board.unfinished, *board.finished)}


def picture(board, width=80, height=24):
    board.settle(0)
    return [line.plain for line in frame(board, "BATCH", 0, width, height)]


def test_each_job_counts_once_and_an_end_is_final():
    board = board_of(job(1, 0, RUNNING, 5), job(1, 1, IDLE, 5), job(2, 0, IDLE, Owner="bob"))
    assert rows(board) == {"ID: 1": "0 of 5 done, 1 running, 4 idle"}
    board.hear([job(1, 0, COMPLETED), job(1, 1, COMPLETED, ExitCode=3), job(1, 2, REMOVED)])
    board.hear([job(1, 0, RUNNING), job(1, 1, REMOVED)])
    assert rows(board) == {"ID: 1": "1 of 5 done, 1 failed, 1 removed, 2 idle"}
    assert board.incomplete_clusters() == [1]
    board.presume_gone(Roll(1, [], entered=4))
    assert rows(board) == {"ID: 1": "2 of 5 done, 1 failed, 1 removed, 1 idle"}


@pytest.mark.parametrize(
    ("grouping", "names"),
    [("batch", ["a", "ID: 3"]), ("cluster", ["ID: 1", "ID: 2", "ID: 3"]), ("log", ["ID: 1", "/l"])],
)
def test_groupings(grouping, names):
    jobs = job(1, 0, IDLE, JobBatchName="a"), job(2, 0, IDLE, JobBatchName="a", UserLog="/l")
    assert list(rows(board_of(*jobs, job(3, 0, IDLE, UserLog="/l"), grouping=grouping))) == names


def test_a_dag_is_one_row_of_nodes():
    def manager(status, **figures):
        return job(1, 0, status, JobBatchName="d", DAG_NodesTotal=6, DAG_NodesDone=1, **figures)

    board = board_of(
        manager(RUNNING),
        node(2, COMPLETED),
        *(node(3, RUNNING, proc=proc, size=3) for proc in range(3)),
        node(4, RUNNING, DAG_NodesTotal=50),
        node(5, RUNNING, manager=4),
        node(6, HELD, manager=4),
        node(7, HELD, Owner="bob"),
        wanted=Wanted(clusters=frozenset({1})),
    )
    assert rows(board) == {"d": "1 of 6 done, 1 running, 3 idle, 1 held"}
    board.hear([manager(COMPLETED, DAG_NodesFailed=2)])
    assert rows(board) == {"d": "1 of 6 done, 2 failed, 3 removed"} == {"d": standing(board.total)}


def test_an_inner_dag_can_be_watched_alone():
    inner = node(4, RUNNING, JobBatchName="d", DAG_NodesTotal=3)
    jobs = inner, node(5, RUNNING, manager=4), node(6, HELD, manager=4), node(7, RUNNING)
    board = board_of(*jobs, wanted=Wanted(clusters=frozenset({4})))
    assert rows(board) == {"d": "0 of 3 done, 1 running, 1 idle, 1 held"}


def test_a_removed_dag_takes_its_last_figures_and_no_earlier_ones():
    def manager(status, done):
        return job(1, 0, status, DAG_NodesTotal=5, DAG_NodesDone=done)

    board = board_of(manager(REMOVED, 1))
    assert rows(board) == {"ID: 1": "1 of 5 done, 4 removed"}
    board.hear([manager(REMOVED, 3), manager(RUNNING, 0)])
    assert rows(board) == {"ID: 1": "3 of 5 done, 2 removed"}


def test_a_cluster_of_any_size_is_presumed_gone_at_once_and_a_job_may_turn_up():
    board = board_of(job(1, 0, HELD, 10**12))
    board.presume_gone(Roll(1, [job(1, 0, HELD)], entered=None))
    board.hear([job(1, 7, RUNNING)])
    assert rows(board) == {"ID: 1": "999,999,999,998 of 1,000,000,000,000 done, 1 running, 1 held"}
    assert board.incomplete_clusters() == []


def test_little_is_kept_of_what_has_ended(monkeypatch):
    monkeypatch.setattr(boards, "_FINISHED_ROWS_KEPT", 2)
    board, lines = board_of(), Lines()
    jobs = [job(n, proc, COMPLETED, 10) for n in range(1, 301) for proc in range(10)]
    board_of(*jobs)  # An ad keeps what it works out.
    tracemalloc.start()
    try:
        for _ in range(2):
            board.hear(jobs)
            lines.show(board.settle(0), 0)
        kept = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/watch_q/*")])
    finally:
        tracemalloc.stop()
    assert sum(trace.size for trace in kept.traces) < 300 * 300
    assert picture(board)[3] == "and 298 more rows"
    assert standing(board.total) == "3,000 of 3,000 done"


@pytest.mark.parametrize(
    ("condition", "is_met"),
    [
        ("all,done", False),
        (" ANY, Done ,3", True),
        ("any,failed", True),
        ("none,active", False),
        ("none,idle", True),
        ("any,held", True),
    ],
)
def test_exit_conditions(condition, is_met):
    board = board_of(job(1, 0, COMPLETED, ExitBySignal=True), job(2, 0, HELD))
    assert Exit.parse(condition).is_met(board.jobs) is is_met


def test_a_frame():
    jobs = [job(1, proc, status, 8, JobBatchName="fit") for proc, status in enumerate([4, 4, 2, 2])]
    assert picture(board_of(*jobs, job(2, 0, HELD, 2, HoldReason="no input")), width=62) == [
        "BATCH  DONE  RUN  IDLE  HOLD  TOTAL    LEFT",
        "fit       2    2     4     _      8       _  [###====--------]",
        "ID: 2     _    _     1     1      2       _  [-------!!!!!!!!]",
        "",
        "2.0 is held: no input",
        f"[{'#' * 12}{'=' * 12}{'-' * 30}{'!' * 6}]",
        "2 of 10 done, 2 running, 5 idle, 1 held",
    ]


def test_what_ended_before_the_watch_began_sets_no_pace():
    board = Board(ADA.includes, "batch")
    board.hear([job(1, 0, RUNNING, 100)])
    assert picture(board)[-1] == "Still counting..."
    board.hear(job(1, proc, COMPLETED) for proc in range(1, 50))
    board.is_whole = True
    [row] = board.settle(10)
    assert row.seconds_left(10) is None
    board.hear(job(1, proc, COMPLETED) for proc in range(50, 60))
    board.settle(20)
    assert row.seconds_left(20) == board.total.seconds_left(20) == 41


def test_a_frame_fits_any_terminal_and_finished_rows_go_first():
    jobs = [job(n, 0, COMPLETED if n < 28 else HELD, JobBatchName="界" * n) for n in range(1, 31)]
    board = board_of(*jobs)
    board.settle(0)
    for width, height in ((1, 1), (10, 3), (40, 8), (79, 23), (300, 100)):
        lines = frame(board, "BATCH", 0, width, height)
        assert 0 < len(lines) <= height and max(line.cell_len for line in lines) <= width
    lines = picture(board, 200, 12)
    assert [line.count("界") for line in lines[1:5]] == [27, 28, 29, 30]
    assert lines[5] == "and 26 more rows"


def test_names_and_reasons_are_text(capsys):
    board = board_of(job(1, 0, HELD, JobBatchName=NASTY, HoldReason=NASTY))
    lines = Lines()
    lines.show(changed := board.settle(0), 0)
    lines.show(changed, 1)
    assert (
        capsys.readouterr().out[9:] == f"{AS_TEXT}: 0 of 1 done, 1 held; 1.0 is held: {AS_TEXT}\n"
    )
    assert sum(AS_TEXT in line for line in picture(board)) == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-exit all", "'all' is not a condition"),
        ("-exit any,held,256", "from 0 to 255"),
        ("-groupby owner", "choose one of batch, cluster, log"),
        ("-interval nan", "must be from 0.1"),
        ("-clusters 1.2", "must be a whole number"),
        ("-users ''", "is empty"),
        ("-files a.log", "-files is not supported"),
        ("-no-table", "-no-table is not supported"),
        ("-exit-on-key-press", "-exit-on-key-press is not supported"),
        ("-clusters 1", "no pool is running"),
    ],
)
def test_bad_options_are_named(options, cause, tmp_path):
    status, out, err = kuntur(f"condor_watch_q -dir {tmp_path} {options}")
    assert (status, out) == (1, "") and cause in err
