"""What a client does with what a schedd sends back from its spool."""

from kuntur._client.retrieval import Receiver
from kuntur._rpc.ads import to_wire
from kuntur.classad._ad import Ad
from kuntur.v1.execution_pb2 import FileBatch, FileHeader, FilePiece
from kuntur.v1.schedd_pb2 import RetrievePage


def job(folder, proc=0, **more):
    given = {"ClusterId": 7, "ProcId": proc, "Owner": "ada", "JobStatus": 4, "Iwd": str(folder)}
    return RetrievePage(job=to_wire(Ad.of(**given | more).texts()))


def file(root, data, log_of=0):
    piece = FilePiece(header=FileHeader(root=root.encode(), mode=0o644), data=data, last=True)
    return RetrievePage(files=FileBatch(pieces=[piece]), log_of=log_of)


def test_a_name_that_was_not_asked_for_fails_only_its_job(tmp_path):
    pages = [job(tmp_path, TransferOutput="a"), file("b", b"x")]
    pages += [job(tmp_path, 1, TransferOutput="a"), file("a", b"y"), job(tmp_path, 2, JobStatus=5)]
    retrieved = Receiver("ada").receive(pages)
    assert "did not ask for" in retrieved.failed[7, 0].cause
    assert (retrieved.completed, retrieved.unfinished) == ([(7, 1)], [(7, 2)])
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"a": "y"}


def test_each_event_reaches_the_log_once(tmp_path):
    log, held, ended = tmp_path / "log", b"012 held\n...\n", b"005 ended\n...\n"
    log.write_bytes(earlier := b"000 of another submit\n...\n")
    for events in (held + b"012 he", held + held + ended, held + held + ended):
        Receiver("ada").receive([job(tmp_path, UserLog=str(log)), file(str(log), events, 7)])
    assert log.read_bytes() == earlier + held + held + ended


def test_a_log_that_no_job_names_is_not_written(tmp_path):
    Receiver("ada").receive([job(tmp_path), file(str(tmp_path / "log"), b"005 ended\n...\n", 7)])
    assert not list(tmp_path.iterdir())


def test_another_users_job_cannot_choose_where_its_files_go(tmp_path, monkeypatch):
    (desk := tmp_path / "desk").mkdir()
    monkeypatch.chdir(desk)
    theirs = job(tmp_path / "home", TransferOutput="a", TransferOutputRemaps="a = ../taken")
    Receiver("root").receive([theirs, file("a", b"x")])
    assert [each for each in tmp_path.rglob("*") if each.is_file()] == [desk / "7.0/taken"]
