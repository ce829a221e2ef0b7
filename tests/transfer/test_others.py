import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from kuntur._errors import TransferError
from kuntur._transfer.others import HelperFailed, OthersFiles
from kuntur._transfer.unpacking import Destination, Unpacker
from kuntur.v1.execution_pb2 import FileBatch, FileHeader, FilePiece
from tests.integration.pools import wait_for
from tests.integration.two_users import open_folder

pytestmark = pytest.mark.real

UID = 1_950_000_000


def helpers():
    return [child for child in psutil.Process().children() if child.uids().real == UID]


@pytest.fixture
def files():
    yield OthersFiles((UID, UID))
    for helper in helpers():
        helper.kill()
        wait_for(lambda gone=helper: not gone.is_running())


@pytest.fixture
def folder():
    with open_folder() as folder:
        yield folder


def test_each_of_many_threads_gets_its_own_answer(files, folder):
    files.grant_folder(own := f"{folder}/own")

    def size_after_writing(number):
        path = f"{own}/caf\udce9{number}"
        with open(files.open(path, os.O_WRONLY | os.O_CREAT), "wb") as file:
            file.write(b"x" * number)
        return files.stat(path).st_size, files.stat(path).st_uid

    with ThreadPoolExecutor(8) as threads:
        assert [*threads.map(size_after_writing, range(100))] == [(n, UID) for n in range(100)]
    assert (files.names_in(own), len(helpers())) == (sorted(os.listdir(own)), 1)
    files.remove_granted(own)
    assert not os.listdir(folder)


def test_a_helper_that_was_killed_or_stopped_is_replaced(files):
    assert files.can("/", os.R_OK)
    [first] = helpers()
    first.kill()
    wait_for(lambda: not first.is_running())
    assert files.can("/", os.R_OK)
    [helper] = helpers()
    helper.send_signal(signal.SIGSTOP)
    wait_for(lambda: helper.status() == psutil.STATUS_STOPPED)
    patience, files._patience = files._patience, 0.05
    with pytest.raises(HelperFailed, match="did not answer"):
        files.can("/", os.R_OK)
    files._patience = patience
    assert not files.can("/", os.W_OK)
    wait_for(lambda: not helper.is_running())


@pytest.mark.parametrize(
    "path", ["/proc/self/stat", "/sys/kernel", "nul\0", "x" * 100_000], ids=len
)
def test_the_kernels_files_and_impossible_paths_are_refused(files, path):
    with pytest.raises(OSError, match=r"not permitted|Invalid|too long"):
        files.open(path, os.O_RDONLY)


def stream_into(files, path):
    unpacker = Unpacker(files, lambda _root, below: Destination(str(path), below))
    piece = FilePiece(header=FileHeader(mode=0o777, offset=0), data=b"new", last=True)
    try:
        unpacker.feed(FileBatch(pieces=[piece]))
    finally:
        unpacker.close()


def test_a_file_that_the_user_may_only_write_keeps_its_mode(files, folder):
    (theirs := folder / "theirs").touch()
    theirs.chmod(0o622)
    stream_into(files, theirs)
    assert (theirs.read_text(), theirs.stat().st_mode & 0o777) == ("new", 0o622)
    theirs.chmod(0o644)
    with pytest.raises(TransferError, match="Permission denied"):
        stream_into(files, theirs)
