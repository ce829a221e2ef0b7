"""What `submit` does without a pool."""

import os
from pathlib import Path

import pytest

from tests.cli.running import kuntur

JOB = "executable = /bin/true\narguments = $(size:1)\n"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.sub").write_text(f"{JOB}queue\n")


def test_a_dry_run_shows_the_first_job_and_how_the_others_differ():
    status, out, err = kuntur("submit -dry-run -", f"{JOB}queue size in 5, 6".encode())
    assert (status, err) == (0, "")
    assert out.startswith("Dry-Run job(s)\nClusterId=1\n")
    assert '\nCmd="/bin/true"\n' in out
    assert out.endswith(
        'Args="5"\nProcId=0\n.\nProcId=1\nArgs="6"\n.\n2 job(s) dry-run to cluster 1.\n'
    )


def test_a_dry_run_to_a_file():
    assert (
        kuntur("submit a.sub -dry ads").out == "Dry-Run job(s).\n1 job(s) dry-run to cluster 1.\n"
    )
    assert 'Cmd="/bin/true"\n' in Path("ads").read_text()
    assert kuntur("submit a.sub -dry no/ads").err.endswith("no/ads: No such file or directory\n")


@pytest.mark.parametrize(
    ("words", "line"),
    [
        ("size=7 a.sub", 'Args="7"'),
        ("a.sub arguments=lost", 'Args="1"'),
        ("a.sub -a arguments=wins", 'Args="wins"'),
        ("a.sub -batch-name 'my runs'", 'JobBatchName="my runs"'),
        ("-f a.sub +A=1", "A=1"),
        ("executable=/bin/true -queue 3", "3 job(s) dry-run to cluster 1."),
        ("a.sub -terse", "1.0 - 1.0"),
    ],
)
def test_the_command_line_changes_the_file(words, line):
    assert line in kuntur(f"submit -dry-run - {words}").out.splitlines()


@pytest.mark.parametrize("name", ["rate=0.1.sub", os.fsdecode(b"caf\xe9.sub")])
def test_odd_file_names(name):
    os.rename("a.sub", name)
    assert kuntur(f"submit -dry-run - {name}").status == 0


def test_standard_input_may_be_utf16_with_crlf():
    text = f"{JOB}queue\n".replace("\n", "\r\n").encode("utf-16")
    assert kuntur("submit -dry-run -", text) == kuntur("submit -dry-run - a.sub")


@pytest.mark.parametrize(
    ("words", "text", "message"),
    [
        ("b.sub", "", "b.sub: the submit file does not exist"),
        ("a.sub b.sub", "", "both 'a.sub' and 'b.sub' are given"),
        ("", f"{JOB}request_memory = 2 lots\nqueue", "standard input:3: request_memory"),
        ("-maxjobs 2", f"{JOB}queue 3", "this makes 3 jobs, and -maxjobs allows 2"),
        ("-single-cluster", f"{JOB}queue\nexecutable = /bin/sh\nqueue", "this makes 2 clusters"),
        ("-unused a.sub", "", "HTCondor's option -unused is not supported"),
    ],
)
def test_refusals(words, text, message):
    status, out, err = kuntur(f"condor_submit -dry-run - {words}", text.encode())
    assert (status, out) == (1, "")
    assert err.startswith(f"condor_submit: {message}")


def test_run_checks_the_file_before_it_starts_a_pool():
    Path("a.sub").write_text(JOB)
    status, _, err = kuntur("run a.sub")
    assert status == 1
    assert err.startswith("kuntur run: a.sub:2: there is no queue statement")


def test_items_from_standard_input():
    line = "submit -dry-run - executable=/bin/echo arguments=$(x) -queue 'x from -'"
    status, out, _ = kuntur(line, "one\r\ntwo".encode("utf-16"))
    assert status == 0
    assert [line for line in out.split() if "Args=" in line] == ['Args="one"', 'Args="two"']
