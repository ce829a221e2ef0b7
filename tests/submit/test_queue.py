import pytest

from kuntur._errors import KunturError

HEAD = "executable = /bin/echo\n"


def arguments(folder, text, **options):
    return [ad.string("Args") for ad in folder.ads(HEAD + text, **options)]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("queue x in [1::2] (p q r s)", ["q 1", "s 3"]),
        ("queue x in [-1:] p, q, r", ["r 2"]),
        ("queue 1+1 x in(p)", ["p 0", "p 0"]),
        ("queue x from [:1] (\n p q\n r\n)", ["p q 0"]),
        ("queue x from seq 7 8 |", ["7 0", "8 1"]),
        ("queue x from (\n run$(Process)\n run$(Process)\n)", ["run0 0", "run1 1"]),
        ("queue x matching *", ["a.dat 0", "b.dat 1", "d/ 2"]),
        ("queue x matching files [1:] *", ["b.dat 1"]),
        ("queue x matching dirs *", ["d/ 0"]),
        ("queue x matching Dir *", ["d/ 0"]),
        ("queue x matching file *", ["a.dat 0", "b.dat 1"]),
        ("queue x matching [b]*, *.dat", ["b.dat 0", "a.dat 1"]),
        ("queue x in (p)\nx = q\nqueue", ["p 0", "q 0"]),
        ("queue 0\nqueue x in (p)", ["p 0"]),
    ],
)
def test_forms(folder, statement, expected):
    folder.write({"a.dat": "", "b.dat": "", ".hidden": "", "d/inside": ""})
    assert arguments(folder, f"arguments = $(x) $(ItemIndex)\n{statement}") == expected


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("", "job.sub:1: there is no queue statement"),
        ("queue -1", "job.sub:2: '-1' is not a number of jobs"),
        ("queue 1.5", "is not a number of jobs"),
        ("queue x form list", "is not a number of jobs"),
        ("queue = 3", "there is no queue statement"),
        ("queu 3", "did you mean queue?"),
        ("request_memory 2GB\nqueue", "write request_memory = 2GB"),
        ("queue x in", "nothing follows"),
        ("queue x in (\n a", "job.sub:2: this list is never closed"),
        ("queue x in [::0] (a)", "not a slice"),
        ("queue x in [1] (a b)", "not a slice"),
        ("queue x, X from (a b)", "named twice"),
        ("queue x from gone.txt", "gone.txt: the list of items does not exist"),
        ("queue x from false |", "job.sub:2: the command 'false' failed"),
        ("# \0\nqueue", "job.sub:2: there is a NUL"),
        ("queue 999999\nqueue 999999999999", "job.sub:3: one submit may queue 1,000,000 jobs"),
    ],
)
def test_refusals(folder, statement, message):
    assert message in folder.refusal(HEAD + statement)


def test_the_limit_on_jobs_is_a_knob(folder):
    folder.environ["_CONDOR_MAX_JOBS_PER_SUBMISSION"] = "2"
    assert len(folder.ads(HEAD + "queue 2")) == 2
    assert "may queue 2" in folder.refusal(HEAD + "queue 3")
    assert "more items than that" in folder.refusal(HEAD + "queue from seq 200 |")
    assert len(folder.ads(HEAD + "queue from [:2] seq 200 |")) == 2


def test_no_jobs_take_no_cluster(folder):
    assert folder.build(HEAD + "queue matching *.dat").clusters == []
    assert folder.warnings == [
        "job.sub:2: nothing matches '*.dat'",
        "job.sub:2: this makes no jobs",
    ]


def test_the_command_line(folder):
    options = {"before": ["a=1", "b=1"], "append": ["b = $(b)x"]}
    text = "b = 2\narguments = $(a) $(b) $(Item)\n"
    assert arguments(folder, text + "queue\nqueue", **options) == ["1 2x", "1 2x"]
    assert arguments(folder, text, queue="in p q", **options) == ["1 2x p", "1 2x q"]
    assert arguments(folder, "", append=["queue 2", "arguments = a"]) == ["a", "a"]
    assert "-queue gives another" in folder.refusal(HEAD + "queue", queue="2")
    assert folder.refusal(HEAD + "queue", append=["hold = 'x"]).startswith("-append:1: hold")


def test_an_included_file_is_blamed_for_its_own_lines(folder):
    folder.write({"common.sub": "\ninput = gone\n"})
    assert "common.sub:2: input" in folder.refusal(HEAD + "include : common.sub\nqueue")


def test_syntax_errors_need_no_cluster(folder):
    with pytest.raises(KunturError, match=r"job\.sub:3: rank"):
        folder.describe(HEAD + "queue\nrank = (1\nqueue")


def test_what_is_common_is_stored_once(folder):
    (cluster,) = folder.build(HEAD + "output = $(Cluster).$(Process)\n+A = 1\nqueue 2").clusters
    assert cluster.procs == [{"Out": '"1.0"'}, {"Out": '"1.1"'}]
    assert cluster.common["A"] == "1"
    assert "Out" not in cluster.common


def test_a_job_inherits_nothing_that_it_should_lack(folder):
    text = 'hold = $(h)\narguments = "a"\nqueue h in (true false)\nhold =\narguments = b\nqueue'
    ads = folder.ads(HEAD + text)
    assert ["HoldReason" in ad for ad in ads] == [True, False, False]
    assert ["Arguments" in ad for ad in ads] == [True, True, False]


def test_a_random_value_is_drawn_once_for_each_job(folder):
    ads = folder.ads(HEAD + "request_cpus = $RANDOM_CHOICE(1, 2)\nqueue 60")
    found = {(ad.integer("RequestCpus"), "TARGET.Cpus" in ad.text("Requirements")) for ad in ads}
    assert found == {(1, False), (2, True)}
