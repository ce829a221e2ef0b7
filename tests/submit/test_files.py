import os

import pytest

SCRIPT = "#!/bin/sh\necho\n"


@pytest.fixture(autouse=True)
def _files(folder):
    folder.write(
        {
            "run.sh": SCRIPT,
            "crlf.sh": SCRIPT.replace("\n", "\r\n"),
            "bom.sh": SCRIPT.encode("utf-8-sig"),
            "wide.sh": SCRIPT.encode("utf-16"),
            "data": "x" * 2000,
            "a/data": "1",
            "a/deep/one": "1",
            "b/data": "2",
            "c/deep/two": "2",
            "e/deep/one": "3",
            "my notes.txt": "",
        }
    )


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("executable = gone.sh", "gone.sh does not exist"),
        ("executable = sh", "PATH is not searched, so write executable = /"),
        ("executable = run.sh -v", "put the rest in arguments"),
        ("executable = one\ninitialdir = a/deep", "not in initialdir"),
        ("executable = a", "is a folder"),
        ("executable = \u201crun.sh\u201d", "typographic quote"),
        ("executable = crlf.sh", "CRLF"),
        ("executable = bom.sh", "byte order mark"),
        ("executable = wide.sh", "byte order mark"),
        ("executable = run.sh\nshould_transfer_files = NO", "chmod +x"),
        ("executable = run.sh\nuniverse = local", "chmod +x"),
        ("executable = gone\ntransfer_executable = no\nshould_transfer_files = NO", "not exist"),
        ("initialdir = gone", "gone does not exist"),
        ("initialdir = data", "is not a folder"),
        ("input = gone", "gone does not exist"),
        ("input = a", "is a folder"),
        ("transfer_input_files = data, gone", "gone does not exist"),
        ("transfer_input_files = data/", "is not a folder"),
        ("transfer_input_files = data run.sh", "with commas"),
        ("transfer_input_files = *.txt", "wildcards"),
        ("transfer_input_files = ~/data", "$ENV(HOME)"),
        ("transfer_input_files = /dev/zero", "neither a file nor a folder"),
        ("transfer_input_files = a/data, b/data", "would both land on data"),
        ("transfer_input_files = a/, data", "would both land on data"),
        ("transfer_input_files = a/deep, e/", "would both land on deep/one"),
        ("transfer_input_files = b/data\ninput = data", "would both land on data"),
        ("transfer_input_files = b/data\nexecutable = a/data", "would both land on data"),
        ("transfer_input_files = a/../data\npreserve_relative_paths = true", "outside the sandbox"),
        ("transfer_input_files = data\nshould_transfer_files = NO", "nothing is transferred"),
        ("transfer_output_files = x\nshould_transfer_files = NO", "nothing is transferred"),
        ("transfer_output_files = /tmp/x", "not inside the job's sandbox"),
        ("transfer_output_files = x/../../y", "not inside the job's sandbox"),
        ('transfer_output_remaps = "x = data/x"', "data is not a folder"),
        ('transfer_output_remaps = "x"', "each side"),
        ("output = a", "is a folder"),
        ("output = new/", "is a folder"),
        ("output = x\nlog = ./x", "also the event log"),
        ("error = data/new/err", "data is not a folder"),
        ("error = " + "x" * 256, "at most 255 bytes"),
        ("error = \ud800", "cannot be a file name"),
        ("input = \ud800", "cannot be a file name"),
        ("log = /proc/new/log", "may not create files in /proc"),
        ("log = /proc/version", "read-only"),
    ],
)
def test_refusals_name_the_line(folder, lines, message):
    found = folder.refusal(f"executable = /bin/echo\n{lines}\nqueue")
    assert found.startswith(f"job.sub:2: {lines.split()[0]}: ")
    assert message in found


@pytest.mark.parametrize(
    "lines",
    [
        "executable = run.sh",
        "executable = gone\ntransfer_executable = false",
        "executable = ./run.sh\ntransfer_input_files = run.sh, a/../run.sh",
        "transfer_input_files = a/, c/",
        "transfer_input_files = a/data, b/data\npreserve_relative_paths = true",
        "output = both\nerror = both",
        "output = /dev/null\nlog = /dev/null",
    ],
)
def test_what_is_fine(folder, lines):
    assert folder.ad(lines).integer("JobStatus") == 1
    assert folder.warnings == []


def test_an_unreadable_input(folder, monkeypatch):
    access = os.access
    monkeypatch.setattr(os, "access", lambda path, mode: access(path, mode) and "two" not in path)
    assert "may not read" in folder.refusal("shell = true\ntransfer_input_files = c\nqueue")


def test_nothing_on_disk_changes(folder):
    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in folder.path.rglob("*")}

    before = snapshot()
    folder.ad('output = data\nerror = x/y/err\nlog = z/log\ntransfer_output_remaps = "o = p/q"')
    assert snapshot() == before


def test_paths_are_relative_to_initialdir_but_for_the_executable(folder):
    ad = folder.ad('executable = ./run.sh\ninitialdir = a/\ninput = deep/one\nlog = "my log"')
    assert ad.string("Cmd") == f"{folder.path}/run.sh"
    assert ad.string("Iwd") == f"{folder.path}/a"
    assert ad.string("In") == "deep/one"
    assert ad.string("UserLog") == f"{folder.path}/a/my log"


def test_inputs_are_listed_and_measured(folder):
    ad = folder.ad("executable = run.sh\ninput = data\ntransfer_input_files = my notes.txt , a,a")
    assert ad.string("TransferInput") == "my notes.txt,a"
    sizes = ("ExecutableSize", "ImageSize", "DiskUsage", "TransferInputSizeMB")
    assert [ad.integer(name) for name in sizes] == [1, 1, 5, 1]


def test_a_name_that_is_not_utf8(folder):
    name = os.fsdecode(b"caf\xe9.dat")
    folder.write({name: ""})
    (ad,) = folder.ads("shell = true\nqueue transfer_input_files matching caf*")
    assert ad.string("TransferInput") == name


def test_an_empty_output_list_differs_from_none(folder):
    assert folder.ad('transfer_output_files = ""').text("TransferOutput") == '""'
    assert "TransferOutput" not in folder.ad("transfer_output_files =")


@pytest.mark.parametrize(
    ("lines", "shared"),
    [
        ("output = out", "jobs 1.0 and 1.1 would both write"),
        ("error = e.$(Step)", "jobs 1.0 and 1.2 would both write"),
        ("transfer_output_files = deep/r.txt", "/r.txt"),
        ('transfer_output_files = r.txt\ntransfer_output_remaps = "r.txt = r$(Process).txt"', None),
        ("log = log\noutput = out.$(Process)\ntransfer_output_files = results", None),
    ],
)
def test_jobs_that_write_the_same_file(folder, lines, shared):
    folder.build(f"shell = true\n{lines}\nqueue 2 in p q")
    assert [shared in warning for warning in folder.warnings] == ([True] if shared else [])


def test_each_input_is_looked_at_once(folder, monkeypatch):
    looked_at, stat = [], os.stat
    monkeypatch.setattr(
        os, "stat", lambda path, **more: looked_at.append(path) or stat(path, **more)
    )
    folder.build("shell = true\ntransfer_input_files = data, $(Item)\nqueue 50 in a b")
    assert looked_at.count(f"{folder.path}/data") == 1


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a/deep", "is a folder"), ("a/..", "is a folder"), ("a/" + "x" * 256, "255")],
)
def test_a_late_output_of_a_large_sweep_is_checked_like_the_first(folder, name, cause):
    names = "\n".join([*(f"a/{number}" for number in range(250)), name])
    assert cause in folder.refusal(
        f"executable = run.sh\noutput = $(item)\nqueue from (\n{names}\n)"
    )
