import asyncio
import errno
import os
import shutil
from itertools import count

import pytest
from structlog.testing import capture_logs

from kuntur import _machine
from kuntur._errors import TransferError
from kuntur._execute import cache
from kuntur._execute.cache import InputCache, Key, Target
from kuntur._transfer.files import UserFiles

MB = 1 << 20


class Machine:
    """Each source is a megabyte of its name and version."""

    def __init__(self, folder):
        self.folder = folder
        self.most_bytes = 2 * MB
        self.cache = InputCache(str(folder / "cache"), lambda: self.most_bytes)
        self.downloads = []
        self.network = asyncio.Event()
        self.network.set()
        self._numbers = count()

    async def get(self, source, version="1", user="ada", schedd="one", **options):
        path, data = self.folder / str(next(self._numbers)), f"{source}{version}".encode().ljust(MB)

        async def download(known):
            if known and known == version:
                return None
            self.downloads.append(source)
            await self.network.wait()
            if source == "broken":
                raise TransferError("it broke", errno.EIO)
            path.write_bytes(data)
            return version

        target = Target(UserFiles(), str(path), 0o444, f"job{path.name}")
        await self.cache.obtain(Key(schedd, user, source), target, download, **options)
        assert path.read_bytes() == data
        return path

    def kept(self):
        sizes = [each.stat().st_size for each in self.folder.glob("cache/*")]
        assert sum(sizes) == self.cache.bytes
        return len(sizes)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


async def test_jobs_wait_for_one_download_and_each_gets_a_copy(machine):
    paths = await asyncio.gather(*(machine.get("a") for _ in range(5)))
    assert machine.downloads == ["a"]
    assert len({path.stat().st_ino for path in paths}) == 5
    assert paths[-1].stat().st_mode & 0o777 == 0o444
    await asyncio.gather(*(machine.get("a", "2") for _ in range(5)))
    assert (machine.downloads, machine.kept()) == (["a", "a"], 1)


async def test_nothing_is_shared_between_users_or_schedds(machine):
    machine.most_bytes = 9 * MB
    for whose in ({}, {"user": "eve"}, {"schedd": "two"}):
        await machine.get("a", **whose)
    assert len(machine.downloads) == 3
    assert (machine.folder / "cache").stat().st_mode & 0o077 == 0


async def test_a_folder_that_someone_else_put_in_its_place_gets_nothing(machine, monkeypatch):
    (elsewhere := machine.folder / "elsewhere").mkdir()
    (machine.folder / "cache").symlink_to(elsewhere)
    await machine.get("a")
    assert machine.kept() == 0
    (machine.folder / "cache").unlink()
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    await machine.get("a")
    assert machine.kept() == 0


async def test_the_log_tells_each_job_what_the_cache_did_for_it(machine):
    with capture_logs() as entries:
        for version in ("1", "1", ""):
            await machine.get("a", version)
        machine.most_bytes = MB - 1
        await machine.get("a")
    assert [(each["job"], each["event"]) for each in entries] == [
        ("job1", "an input came from the cache"),
        ("job2", "an input was not cached"),
        ("job3", "an input was not cached"),
    ]
    assert "no ETag" in entries[1]["reason"] and "INPUT_CACHE_SIZE" in entries[2]["reason"]


async def test_what_was_used_longest_ago_goes_first(machine):
    for source in "abacab":
        await machine.get(source)
    assert ("".join(machine.downloads), machine.kept()) == ("abcb", 2)
    machine.most_bytes = 0
    await machine.cache.trim()
    await machine.get("a")
    assert machine.kept() == 0


async def test_it_gives_way_as_the_disk_fills(machine, monkeypatch):
    await machine.get("a")
    await machine.get("b")
    monkeypatch.setattr(_machine, "free_disk_kb", lambda _path: 2048)
    await machine.cache.trim()
    assert machine.kept() == 2
    await machine.cache.make_room(MB)
    assert machine.kept() == 1


async def test_no_job_fails_for_the_caches_sake(machine, monkeypatch):
    def fill(_source, target):
        os.write(target, b"part")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(cache, "copy_contents", fill)
        await machine.get("a")
    assert machine.kept() == 0
    await machine.get("a")
    os.truncate(next(machine.folder.glob("cache/*")), 10)
    await machine.get("a")
    shutil.rmtree(machine.folder / "cache")
    await machine.get("a")
    assert (len(machine.downloads), machine.kept()) == (4, 1)


async def test_another_job_takes_over_from_one_that_is_removed(machine):
    machine.network.clear()
    first, *others = (asyncio.create_task(machine.get("a")) for _ in range(3))
    await asyncio.sleep(0)
    first.cancel()
    machine.network.set()
    await asyncio.gather(*others)
    assert machine.downloads == ["a", "a"]


async def test_nobody_waits_again_for_what_left_nothing_to_share(machine):
    await machine.get("a", "")
    machine.network.clear()
    jobs = asyncio.gather(*(machine.get("a", "") for _ in range(3)))
    await asyncio.sleep(0)
    assert len(machine.downloads) == 4
    machine.network.set()
    await jobs


async def test_those_who_waited_for_a_failure_then_try_side_by_side(machine):
    machine.network.clear()
    first, *others = (asyncio.create_task(machine.get("broken")) for _ in range(3))
    await asyncio.sleep(0)
    machine.network.set()
    machine.network.clear()
    await asyncio.wait([first])
    assert len(machine.downloads) == 3
    machine.network.set()
    await asyncio.gather(first, *others, return_exceptions=True)


async def test_a_lone_jobs_file_is_kept_only_once_it_is_wanted_again(machine):
    await machine.get("a", is_lone=True)
    assert machine.kept() == 0
    await asyncio.gather(*(machine.get("a", is_lone=True) for _ in range(3)))
    assert (len(machine.downloads), machine.kept()) == (2, 1)
