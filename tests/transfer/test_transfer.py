import os

import pytest

from kuntur._errors import TransferError
from kuntur._transfer.files import UserFiles
from kuntur._transfer.packing import BATCH_BYTES, Packer
from kuntur._transfer.plan import STDOUT, Plan
from kuntur._transfer.unpacking import Destination, Unpacker
from kuntur._transfer.walking import Source
from kuntur.classad._ad import Ad
from kuntur.v1.execution_pb2 import FileBatch, FileHeader, FilePiece


def plan(iwd="/iwd", **attributes):
    return Plan(Ad.of(Iwd=str(iwd), Cmd="/bin/job", **attributes))


def tree(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def receive(job, *pieces, **options):
    unpacker = Unpacker(UserFiles(), job.place_output, draft=".draft", **options)
    try:
        unpacker.feed(FileBatch(pieces=pieces))
        unpacker.finish()
    finally:
        unpacker.close()


def piece(root=b"", path=b"", last=True, data=b"new", **header):
    return FilePiece(
        header=FileHeader(root=root, path=path, mode=0o644, **header), data=data, last=last
    )


def test_files_of_every_size_round_trip_in_bounded_batches(tmp_path):
    source, copy = tmp_path / "source", tmp_path / "copy"
    (source / "a/b").mkdir(parents=True)
    for size in (0, 1, BATCH_BYTES - 1, BATCH_BYTES, 3 * BATCH_BYTES + 1):
        (source / "a/b" / str(size)).write_bytes(os.urandom(size))
    os.mkfifo(source / "fifo")
    packer = Packer(UserFiles(), [Source(str(source))])
    unpacker = Unpacker(UserFiles(), lambda _root, below: Destination(str(copy), below))
    while batch := packer.next_batch():
        assert batch.ByteSize() <= 2 * BATCH_BYTES
        unpacker.feed(batch)
    unpacker.finish()
    assert (tree(copy), packer.problems) == (tree(source), [])
    assert packer.bytes == unpacker.bytes == 5 * BATCH_BYTES + 1


def test_what_cannot_be_sent_is_named_and_the_rest_still_goes(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/loop").symlink_to(".")
    (tmp_path / "folder/out").symlink_to("/etc")
    (tmp_path / "good").write_text("good")
    os.mkfifo(tmp_path / "fifo")
    sources = [Source(str(tmp_path / name)) for name in ("folder", "fifo", "absent", "good")]
    packer = Packer(UserFiles(), sources, within=str(tmp_path))
    assert packer.next_batch().pieces[-1].data == b"good"
    assert [problem.cause for problem in packer.problems] == [
        "the folder folder/loop leads back to itself, or is over 200 deep",
        "the link folder/out leads out of the job's sandbox",
        "cannot read fifo: it is neither a file nor a folder",
        "cannot read absent: No such file or directory",
    ]


@pytest.mark.parametrize(
    ("listed", "root", "path"),
    [
        (None, b"", b"../escaped"),
        (None, b"", b"/escaped"),
        (None, b"", b".."),
        (None, b"", b"a\0b"),
        (None, b"", b"link/escaped"),
        (None, b"../escaped", b""),
        (None, b"_condor_stderr", b""),
        (None, b"_condor_stdout", b"escaped"),
        ("out", b"", b"escaped"),
        ("out", b"out", b"../../escaped"),
        ("out", b"out", b"link/escaped"),
        ("out/", b"out/", b"link/deeper/escaped"),
    ],
)
def test_no_name_from_the_wire_reaches_outside(tmp_path, listed, root, path):
    iwd = tmp_path / "iwd"
    (iwd / "out").mkdir(parents=True)
    for link in (iwd / "link", iwd / "out/link"):
        link.symlink_to(tmp_path)
    job = plan(iwd, Out="stdout", **({"TransferOutput": listed} if listed else {}))
    with pytest.raises(TransferError):
        receive(job, piece(root, path))
    assert (os.listdir(tmp_path), sorted(os.listdir(iwd))) == (["iwd"], ["link", "out"])


def test_a_file_replaces_a_link_and_does_not_write_through_it(tmp_path):
    (tmp_path / "precious").write_text("precious")
    (tmp_path / "result").symlink_to("precious")
    receive(plan(tmp_path), piece(path=b"result"))
    assert tree(tmp_path) == {"precious": b"precious", "result": b"new"}


def test_an_output_appears_whole_or_not_at_all(tmp_path):
    (tmp_path / "result").write_text("old")
    with pytest.raises(TransferError, match="only part"):
        receive(plan(tmp_path), piece(path=b"result", last=False))
    verdicts = iter([None])
    with pytest.raises(StopIteration):
        receive(plan(tmp_path), piece(path=b"result"), check=lambda: next(verdicts))
    assert tree(tmp_path) == {"result": b"old"}


def test_a_stream_is_written_in_place_and_may_repeat(tmp_path):
    job = plan(tmp_path, Out="out")
    receive(job, piece(STDOUT.encode(), data=b"one ", offset=0))
    inode = (tmp_path / "out").stat().st_ino
    for _ in range(2):
        receive(job, piece(STDOUT.encode(), data=b"two", offset=4))
    assert (tree(tmp_path), (tmp_path / "out").stat().st_ino) == ({"out": b"one two"}, inode)


def test_the_null_device_takes_an_output_and_stays_a_device(tmp_path):
    (tmp_path / "null").symlink_to(os.devnull)
    receive(plan(tmp_path, TransferOutputRemaps="junk = null"), piece(path=b"junk"))
    assert (tmp_path / "null").is_symlink()


@pytest.mark.parametrize(
    ("attributes", "root", "below", "expected"),
    [
        ({}, "", ("a",), "/iwd/a"),
        ({"TransferOutputRemaps": "a = ../b"}, "", ("a",), "/b"),
        ({"TransferOutputRemaps": "a = keep/"}, "", ("a",), "/iwd/keep/a"),
        ({"TransferOutput": "d/a"}, "d/a", (), "/iwd/a"),
        ({"TransferOutput": "d/a", "PreserveRelativePaths": True}, "d/a", (), "/iwd/d/a"),
        ({"TransferOutput": "d/a", "TransferOutputRemaps": "d/a = b"}, "d/a", (), "/iwd/b"),
        ({"TransferOutput": "d/a", "TransferOutputRemaps": "a = b"}, "d/a", (), "/iwd/b"),
        ({"TransferOutput": "d"}, "d", ("e", "a"), "/iwd/d/e/a"),
        ({"TransferOutput": "d/"}, "d/", ("e", "a"), "/iwd/e/a"),
        ({"TransferOutput": "d", "TransferOutputRemaps": "d/e = /x"}, "d", ("e", "a"), "/x/a"),
    ],
)
def test_where_an_output_lands(attributes, root, below, expected):
    base, rest = plan(**attributes).place_output(root, below)
    assert os.path.join(base, *rest) == expected


@pytest.mark.parametrize(
    ("keeps_paths", "landings"),
    [(False, ["a", "d", "", "b", "c"]), (True, ["x/a", "x/d", "d", "b", "c"])],
)
def test_where_an_input_lands(keeps_paths, landings):
    job = plan(TransferInput="x/a, ./x/d, d/, /abs/b, ../c", PreserveRelativePaths=keeps_paths)
    assert [source.below for source in job.inputs()] == [*landings, "job"]
