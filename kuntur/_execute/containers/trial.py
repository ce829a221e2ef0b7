"""Finding out whether a runtime works here, by running a job in it. Nothing is pulled.

The image has only empty folders, and the machine's own programs are mounted in it.
"""

import asyncio
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack

from kuntur._cgroups.limits import Limits
from kuntur._daemon.waiting import to_the_end
from kuntur._errors import KunturError
from kuntur._execute.containers.order import Mount, Order
from kuntur._execute.enclosure import Enclosure
from kuntur._execute.site import Site, remove_sandbox
from kuntur._job.containers import Image
from kuntur._launcher.messages import Exited, Start
from kuntur._transfer.others import files_as
from kuntur._transfer.threads import on_files, on_own_thread
from kuntur.classad._ad import Ad

_SYSTEM = [Mount(each) for each in ("/bin", "/lib", "/lib64", "/usr") if os.path.isdir(each)]
FOLDERS = ("/dev", "/etc", "/proc", "/sys", "/tmp", "/var/tmp", *(each.path for each in _SYSTEM))
_LIMITS = Limits(hard_memory=256 << 20, cores=1, processes=256)
_STATUS = 37


async def try_out(
    site: Site, image: Image, mounts: list[Mount], enclose: Callable[[Order], Enclosure]
) -> None:
    """Raise KunturError or OSError, unless a job's user can run a program and leave a file."""
    serial = site.launcher.new_serial()
    path = f"{site.scratch_prefix}{serial}"
    async with AsyncExitStack() as leaving:
        user = None
        if site.users:
            user = await on_own_thread(site.users.take, Ad(), path)
            leaving.push_async_callback(on_own_thread, site.users.give_back, user)
        ids = user.ids if user else ()
        files = files_as(ids)
        leaving.push_async_callback(remove_sandbox, files, path)
        await on_files(files, files.grant_folder, path)
        job = Ad.of(DockerNetworkType="none")
        mounts = list({each.path: each for each in (*mounts, *_SYSTEM)}.values())
        enclosure = enclose(Order(image, job, path, files, bool(user), mounts))
        leaving.push_async_callback(lambda: to_the_end(enclosure.close()))
        start = _start(serial, path, ids)
        await enclosure.open(start)
        process = enclosure.launch(start, lambda: None, lambda _use: None)
        leaving.callback(process.signal, signal.SIGKILL)
        end = await enclosure.outcome(await asyncio.shield(process.end))
        has_proof = await on_files(files, files.can, f"{path}/proof", os.F_OK)
    if not (isinstance(end, Exited) and end.status == _STATUS and has_proof):
        raise KunturError("a job in a container could not run, or not write in its sandbox")


def _start(serial: int, sandbox: str, ids: Sequence[int]) -> Start:
    return Start(
        serial,
        "/bin/sh",
        ["-c", f": >proof && exit {_STATUS}"],
        environment={},
        folder=sandbox,
        stdin=os.devnull,
        stdout=os.devnull,
        stderr=os.devnull,
        lessor="",
        lease=0,
        appends=True,
        ids=list(ids),
        name="trial",
        limits=_LIMITS,
    )
