import asyncio
import os
import sys
from types import SimpleNamespace

import pytest

from kuntur.daemons.master.child import Child
from tests.mw.volunteers.served import until

SETTINGS = SimpleNamespace(
    master_recover_factor=300, master_backoff_ceiling=0.01, not_responding_timeout=3600
)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Have a shell script stand for Python, and so for the daemon."""
    program = tmp_path / "python"
    monkeypatch.setattr(sys, "executable", str(program))

    def write(script):
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)

    return write


async def last_exit(child):
    await until(lambda: child.process)
    _, status = await asyncio.to_thread(os.waitpid, child.process.pid, 0)
    child.reaped(status)
    return child.state()["last_exit"]


def play(scene):
    async def run():
        child = Child("schedd", SimpleNamespace(settings=SETTINGS), lambda _: None, off=False)
        running = asyncio.create_task(child.keep_running())
        await scene(child)
        running.cancel()

    asyncio.run(run())


def test_each_exit_is_told_by_the_last_words_of_that_process_alone(install):
    async def scene(child):
        for script, told in [
            ("printf 'first\\ncut sh' >&2; exit 1", "cut sh"),
            ("echo no disk >&2; exit 1", "no disk"),
            ("exit 3", "it exited with code 3"),
            ("echo a warning >&2; kill -9 $$", "it was killed by signal 9 (SIGKILL)"),
        ]:
            install(script)
            assert await last_exit(child) == told

    play(scene)


def test_a_daemon_whose_process_cannot_be_made_is_tried_again(install):
    async def scene(child):
        await until(lambda: child.state()["restarts"])
        assert "could not be made: [Errno 2]" in child.state()["last_exit"]
        assert child.start_time == 0
        install("exit 3")
        assert await last_exit(child) == "it exited with code 3"

    play(scene)
