"""A real launcher and a job that it adopts. The test stands in for Docker, as their parent."""

import asyncio
import os
import signal
import subprocess
from contextlib import ExitStack, suppress

import psutil
import pytest

from kuntur._cgroups.limits import Limits
from kuntur._execute.launcher import Launcher
from kuntur._execute.process import Process
from kuntur._launcher.adopted import GUEST_VARIABLE
from kuntur._launcher.messages import Adopt, Start
from kuntur._processes import give_mark, is_alive, make_mark, tag_for
from tests.integration.pools import wait_for


class Job:
    def __init__(self, launcher, leaving):
        self._launcher, self._leaving = launcher, leaving

    async def begin(self):
        self.client = await self.launch()
        self.first = self.contain("exec sleep 1000")

    async def launch(self, **options):
        process = await self._run(**options)
        # The launcher is our child too, and bears the mark of the last job that it started.
        await self._run()
        return process

    async def _run(self, **options):
        command = self._launcher.new_serial(), "/bin/sleep", ["1000"], {}, "/", *[os.devnull] * 3
        start, running = Start(*command, "", 0, True, [], "job", Limits()), asyncio.Event()
        process = Process(self._launcher, start, running.set, **options)
        await running.wait()
        return process

    def adopt(self):
        self._launcher.adopt(Adopt(self.client.serial, self.first.pid, Limits()))

    def contain(self, script, guest=0, *, is_marked=True):
        process = subprocess.Popen(
            ["bash", "-c", script],
            env=os.environ | {GUEST_VARIABLE: str(guest)},
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._leaving.enter_context(process)
        self._leaving.callback(process.kill)
        if is_marked:
            give_mark(make_mark(self._launcher.tag, self.client.serial), process.pid)
        return process


@pytest.fixture
async def job(tmp_path):
    launcher = Launcher(tag_for(tmp_path, "startd"))
    running = asyncio.create_task(launcher.run())
    with ExitStack() as leaving:
        await (job := Job(launcher, leaving)).begin()
        yield job
    running.cancel()
    with suppress(asyncio.CancelledError):
        await running


def is_stopped(process):
    return psutil.Process(process.pid).status() == psutil.STATUS_STOPPED


async def test_a_soft_signal_goes_to_the_container_and_not_to_its_client(job):
    job.adopt()
    job.client.signal(signal.SIGTERM)
    assert job.first.wait(60) == -signal.SIGTERM
    job.client.signal(signal.SIGKILL)
    assert (await job.client.end).status == -signal.SIGKILL


async def test_its_shells_are_suspended_and_killed_with_it_and_no_neighbour_is(job):
    shell, neighbour = (job.contain("exec sleep 1000", is_marked=mark) for mark in (True, False))
    job.client.signal(signal.SIGSTOP)
    job.adopt()
    job.client.signal(signal.SIGSTOP)
    wait_for(lambda: all(map(is_stopped, (job.client, job.first, shell))))
    job.client.signal(signal.SIGCONT)
    wait_for(lambda: not any(map(is_stopped, (job.client, job.first, shell))))
    job.client.signal(signal.SIGKILL)
    assert [each.wait(60) for each in (job.first, shell)] == [-signal.SIGKILL] * 2
    await job.client.end
    assert neighbour.poll() is None


async def test_a_hangup_reaches_every_group_of_one_shell(job):
    job.adopt()
    guest = await job.launch(guest_of=job.client.serial)
    other = job.contain("exec sleep 1000", guest.serial + 1)
    shell = job.contain("set -m; sleep 1000 & echo $!; wait", guest.serial)
    apart = int(shell.stdout.readline())
    guest.signal(signal.SIGHUP)
    assert (await guest.end).status == shell.wait(60) == -signal.SIGHUP
    wait_for(lambda: not is_alive(apart))
    assert (other.poll(), job.first.poll()) == (None, None)
