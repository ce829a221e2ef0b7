"""Rows made again from their jobs' ads alone."""

import shutil
from dataclasses import replace

import pytest

from kuntur._cli.sweep.preview import preview
from kuntur._config.reader import read_config
from kuntur._errors import KunturError
from kuntur._job import sweeps
from kuntur._job.words import job_environment
from kuntur._submit.jobs import Cluster, build
from kuntur._sweep import sources
from kuntur._sweep.outputs import check_outputs
from kuntur._sweep.remaking import Override, remake
from kuntur._sweep.rows import Sweep
from kuntur.classad._ad import Ad
from kuntur.classad._expr import expression
from tests.submit.conftest import Folder

ECHO = "executable = /bin/echo\n"
TABLE = f"{ECHO}arguments = $(name) $(size)\noutput = $(name).out\nqueue from table t.csv"


class Bench(Folder):
    """A sweep in cluster 7, with no pool."""

    def submit(self, text, **options):
        description = replace(self.describe(text, **options), keeps_rows=True)
        [cluster] = build(description, lambda: 7).clusters
        self.sweep, self.latest = Sweep(7, "ada"), 6
        return self._queue(cluster)

    def rerun(self, procs, *words, file=None):
        rows = [self.sweep.rows[proc] for proc in procs]
        if file:
            before, append = sources.command_line_of(self.sweep)
            description = self.describe(file, before=before, append=append)
            batches = sources.from_file(description, self.sweep, rows)
        else:
            batches = sources.as_submitted(rows)
        overrides = [Override.parse(word) for word in words]
        submission = remake(batches, overrides, self.environ, read_config(None, self.environ))
        self.warnings = submission.warnings
        check_outputs(self.sweep, submission.clusters[0])
        return self._queue(submission.clusters[0])

    def _queue(self, cluster):
        self.latest += 1
        common = Ad.of(ClusterId=self.latest, TotalSubmitProcs=len(cluster.procs))
        common.update_texts(cluster.common)
        jobs = [Ad(own | {"ProcId": str(proc)}, common) for proc, own in enumerate(cluster.procs)]
        for job in jobs:
            self.sweep.add(job, is_queued=False)
        return jobs


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path / "work")
    bench.write({"t.csv": "name,size\na,1\nb,2\nc,3\n"})
    return bench


def substance(job):
    ids = ("ClusterId", "ProcId", "TotalSubmitProcs", sweeps.RERUN_OF, sweeps.RERUN_PROC)
    return {name: text for name, text in job.texts().items() if name not in ids}


def test_variables_are_read_by_name_and_clobber_nothing(bench):
    names = "Owner, Cmd2, Requirements2, QueueValues, parent, my, a.b"
    [job] = bench.submit(f'{ECHO}queue {names} from (\nu v w x y z é "\\\udc80\n)')
    assert "Owner" not in job
    assert expression("QueueVars.owner").evaluate(job) == "u"
    assert expression("QueueVars.QueueValues").evaluate(job) == "x"
    assert expression('QueueVars["a.b"]').evaluate(job) == 'é "\\\udc80'
    assert list(sweeps.variables_of(job).values()) == [*"uvwxyz", 'é "\\\udc80']


def test_a_plain_queue_adds_nothing_to_each_job(bench):
    jobs = bench.submit(f"{ECHO}queue 3")
    assert [job.own_texts() for job in jobs] == [{"ProcId": proc} for proc in "012"]


@pytest.mark.parametrize("name", ["QueueVars", "submitrecipe", "RerunOf", "RerunProcs"])
def test_our_attributes_cannot_be_set(bench, name):
    assert name not in bench.ad(f"+{name} = 1")
    assert "kept for the rows" in bench.warnings[0]


@pytest.mark.parametrize(
    "queues",
    [
        "queue 6",
        "queue 2 from table t.csv",
        "queue 2 name in [5:0:-2] (a b c d e f)",
        "queue 3 step, row from (\nx y\nz w\n)",
        "queue 2\nrequest_memory = 1GB\nqueue 2 name in (p, $(Step)q)",
    ],
)
def test_a_row_is_made_again_exactly(bench, queues):
    counters = "$(Cluster).$(ClusterId).$(Process).$(ProcId).$(JobId).$(Row).$(ItemIndex).$(Step)"
    lines = f"output = $(name){counters}\narguments = $(SUBMIT_FILE) $(SUBMIT_TIME) $(DOLLAR)(x)"
    first = bench.submit(f"{ECHO}{lines}\n{queues}")
    for procs in ([1, 2, 5], [2, 3]):
        again = bench.rerun(procs)
        assert sorted(job.integer(sweeps.RERUN_PROC) for job in again) == procs
        for job in again:
            assert substance(job) == substance(first[job.integer(sweeps.RERUN_PROC)])


def test_no_file_is_read_and_no_command_is_run_again(bench):
    bench.write({"more.sub": "arguments = $(name) $ENV(HERE) $ENV(ABSENT:no)"})
    bench.environ |= {"HERE": "then", "COPIED": "then"}
    table = "sh -c 'echo ran >> ran; cat t.csv' |"
    bench.submit(f"{ECHO}getenv = COP*\ninclude : more.sub\nqueue from table {table}")
    for name in ("more.sub", "t.csv"):
        (bench.path / name).unlink()
    bench.environ |= {"HERE": "now", "ABSENT": "now", "COPIED": "now"}
    [job] = bench.rerun([1])
    assert (job.string("Args"), job_environment(job)) == ("b then no", {"COPIED": "then"})
    assert (bench.path / "ran").read_text() == "ran\n"
    assert job_environment(*bench.rerun([1], "getenv=COPIED")) == {"COPIED": "now"}


def test_a_variable_may_build_on_its_old_value(bench):
    bench.submit(TABLE)
    jobs = bench.rerun([0, 1], "size=$(SIZE)0", "size=$(name)$(size)")
    assert [job.string("Args") for job in jobs] == ["a a10", "b b20"]


def test_what_an_override_read_of_the_environment_lasts(bench):
    bench.environ |= {"COPIED": "1", "MODE": "then"}
    bench.submit(f"getenv = COPIED\n{TABLE}")
    assert bench.rerun([0], "arguments=$ENV(MODE)")[0].string("Args") == "then"
    bench.environ |= {"MODE": "now"}
    assert bench.rerun([0])[0].string("Args") == "then"


def test_a_files_clusters_of_one_size_are_told_apart_by_their_executables(bench):
    bench.submit(TABLE)
    [job] = bench.rerun([1], file=f"executable = /bin/true\nqueue 3\n{TABLE}")
    assert (job.string("Cmd"), job.string("Args")) == ("/bin/echo", "b 2")


def test_overrides_add_up(bench):
    bench.submit(f"request_memory = 1GB\nrequest_cpus = 2\n{TABLE}")
    bench.rerun([1], "RequestMemory=2GB", "SIZE = 9", "+Try=2")
    kept, mended = bench.rerun([0, 1], "arguments=$(arguments) -v", "request_cpus=")
    assert (kept.string("Args"), kept.integer("RequestMemory")) == ("a 1 -v", 1024)
    assert (mended.string("Args"), mended.integer("RequestMemory")) == ("b 9 -v", 2048)
    assert (mended.integer("Try"), mended.integer("RequestCpus")) == (2, 1)
    assert sweeps.variables_of(mended) == {"name": "b", "size": "9"}
    assert bench.warnings == []


@pytest.mark.parametrize(
    ("word", "said"),
    [
        ("reqest_memory=2GB", "did you mean request_memory?"),
        ("sise=2", "did you mean size?"),
        ("request_memory=lots of it", "command line: request_memory: "),
        ("Process=3", "a row keeps its numbers"),
        ("=3", "sets no key"),
        ("name=c", "c.out, as row 7.2 does"),
        ("output=same", "same, as row 7.0 does"),
        ("input=absent", "absent"),
    ],
)
def test_a_bad_override_is_refused(bench, word, said):
    bench.submit(TABLE)
    with pytest.raises(KunturError) as caught:
        bench.rerun([0, 1], word)
    assert said in str(caught.value)


def test_another_rows_url_is_refused_without_its_secret(bench):
    bench.submit(f"output_destination = https://u:hunter2@localhost/$(size)\n{TABLE}")
    with pytest.raises(KunturError, match=r"the same URL, as row 7\.2 does"):
        bench.rerun([0], "size=3", "name=c")


def test_rows_that_shared_a_file_may_go_on(bench):
    bench.submit(f"{ECHO}error = all.err\nqueue 3")
    assert len(bench.rerun([0, 1])) == 2


def test_a_file_may_mend_a_row_and_keeps_the_command_line(bench):
    text = TABLE.replace("$(size)", "$(size) $(mode) $(Process)")
    bench.submit(text, before=["mode=fast"], append=["priority = 4"])
    bench.write({"t.csv": "name,size\na,1\nb,20\nc,3\n"})
    [batch] = sources.as_submitted([bench.sweep.rows[1]])
    assert batch.recipe.changed_files() == ["t.csv"]
    [job] = bench.rerun([1], file=text)
    assert (job.string("Args"), job.integer("JobPrio")) == ("b 20 fast 1", 4)
    assert bench.rerun([1])[0].string("Args") == "b 20 fast 1"


def test_a_file_starts_afresh_from_the_first_command_line(bench):
    text = TABLE.replace("$(size)", "$(mode)")
    bench.submit(text, before=["mode=fast"])
    bench.rerun([0], "mode=slow", "request_cpus=4")
    for job in bench.rerun([0, 1], file=text):
        assert (job.string("Args")[2:], job.integer("RequestCpus")) == ("fast", 1)


def test_a_throttled_rerun_says_which_row_each_job_is(bench):
    bench.submit(f"{ECHO}queue 9")
    assert sweeps.RERUN_PROCS not in bench.rerun([2], "priority=1")[0]
    jobs = bench.rerun([0, 1, 2, 4, 5, 6, 8], "max_idle=1")
    text = jobs[0].string(sweeps.RERUN_PROCS)
    assert text == "0-1,4-6,8,2"
    assert list(sweeps.procs_in(text)) == [job.integer(sweeps.RERUN_PROC) for job in jobs]
    assert sweeps.procs_text(range(0, 30_000, 2)) == "undefined"


def test_a_dry_run_shows_the_command_as_it_would_be_typed(bench):
    bench.submit("shell = echo $(Process) && true\ndescription = mine\nqueue 2")
    [job] = bench.rerun([1])
    said = "".join(preview(bench.sweep, Cluster(0, {}, [job.texts()])))
    assert "  sh -c 'echo 1 && true'\n" in said


@pytest.mark.parametrize(
    ("rows", "said"),
    [("c,3\nb,2\na,1", "the rows have moved"), ("a,1\nb,2", "makes 2 jobs, and cluster 7 had 3")],
)
def test_a_file_whose_rows_have_moved_is_refused(bench, rows, said):
    bench.submit(TABLE)
    bench.write({"t.csv": f"name,size\n{rows}"})
    with pytest.raises(KunturError, match=said):
        bench.rerun([0], file=TABLE)


@pytest.mark.parametrize("recipe", [None, "", "[2]", "[" * 9999, '[1,"/",["f"],[[1]],{},{}]'])
def test_a_job_with_no_recipe_needs_its_file(bench, recipe):
    for job in bench.submit(TABLE):
        job.set(sweeps.RECIPE, recipe)
    with pytest.raises(KunturError, match="--file"):
        bench.rerun([1])
    assert bench.rerun([1], file=TABLE)[0].string("Args") == "b 2"


def test_a_row_too_large_to_keep_is_queued_but_not_rerun_without_its_values(bench):
    bench.write({"t.csv": f"name,size,unused\na,1,{'x' * 70_000}\nb,2,y\n"})
    bench.submit(TABLE)
    with pytest.raises(KunturError, match="--file"):
        bench.rerun([0, 1])
    assert bench.rerun([1])[0].string("Args") == "b 2"


def test_a_folder_that_has_gone_is_named(bench):
    bench.submit(TABLE)
    shutil.rmtree(bench.path)
    with pytest.raises(KunturError, match="work, which is not a folder here"):
        bench.rerun([1])
