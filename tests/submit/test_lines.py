"""What a job remembers of its submit file, and the lines that an analysis cites from it."""

from kuntur._analysis.sources import Sources
from kuntur.classad._expr import expression


def sources(job):
    """Of each clause, by its first words."""
    clauses = expression(job.text("Requirements")).conjuncts()
    return {each.text.split()[0]: str(Sources(job).of_clause(each)) for each in clauses}


def test_each_clause_has_its_line_or_the_key_that_changes_it(folder):
    job = folder.ad(
        "requirements = Fast && (Big || Near)\n"
        "RequestMemory = 2GB\n"
        "request_Tokens = 1\n"
        "+RequestSeats = 2\n"
        "should_transfer_files = YES\n"
        "cuda_version = 12.1"
    )
    assert sources(job) == {
        "Fast": "job.sub:2 (requirements)",
        "Big": "job.sub:2 (requirements)",
        "TARGET.Arch": "added by submit (requirements)",
        "TARGET.OpSys": "added by submit (requirements)",
        "TARGET.Disk": "added by submit (request_disk)",
        "TARGET.Memory": "job.sub:3 (request_memory)",
        "TARGET.Tokens": "job.sub:4 (request_Tokens)",
        "TARGET.Seats": "job.sub:5 (+RequestSeats)",
        "TARGET.HasFileTransfer": "job.sub:6 (should_transfer_files)",
        "CUDAVersion": "job.sub:7 (cuda_version)",
    }


def test_requirements_written_as_an_attribute_are_all_the_users(folder):
    assert set(sources(folder.ad("+Requirements = A && B")).values()) == {
        "job.sub:2 (+Requirements)"
    }


def test_an_edited_attribute_no_longer_cites_its_line(folder):
    job = folder.ad("requirements = Fast\nrequest_memory = 1 + 2\nrequest_cpus = 2")
    job.set("RequestMemory", 100)
    found = sources(job)
    assert found["TARGET.Memory"] == "edited (request_memory)"
    assert found["TARGET.Cpus"] == "job.sub:4 (request_cpus)"
    job.set_text("Requirements", "Fast && Cheap")
    assert set(sources(job).values()) == {"edited (requirements)"}


def test_a_cluster_stores_its_lines_once(folder):
    text = "executable = /bin/echo\narguments = $(Process)\nrequest_cpus = 2\nqueue 3"
    [cluster] = folder.build(text).clusters
    assert "SubmitLines" in cluster.common
    assert not any("SubmitLines" in proc for proc in cluster.procs)


def test_each_queue_statement_has_its_own_lines(folder):
    text = "executable = /bin/echo\nrequest_cpus = 2\nqueue\nrequest_cpus = $(n)\nqueue n in 3, 4"
    cited = [sources(job)["TARGET.Cpus"].split()[0] for job in folder.ads(text)]
    assert cited == ["job.sub:2", "job.sub:4", "job.sub:4"]
