"""The runtimes that have worked on this machine, and which of them a job gets."""

import asyncio
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

import structlog

from kuntur._config.knobs import StartdSettings
from kuntur._daemon.life import Daemon
from kuntur._daemon.waiting import is_set_within, to_the_end
from kuntur._errors import KunturError
from kuntur._execute.containers import docker
from kuntur._execute.containers.apptainer import Apptainer
from kuntur._execute.containers.commands import run
from kuntur._execute.containers.order import MachinesFault, Mount, NotStarted, Order, gist
from kuntur._execute.containers.trial import FOLDERS, try_out
from kuntur._execute.enclosure import Enclosure
from kuntur._execute.site import Site
from kuntur._job.containers import APPTAINER, DOCKER, UNTRIED, Image, Kind, Runtime
from kuntur._text import excerpt, printable

log = structlog.get_logger()

# So that trials do not slow a pool's start, and one that runs a few short jobs makes none.
_FIRST_TRIAL_SECONDS = 2.0
_RETRIAL_SECONDS = 120.0
_TRIAL_SECONDS = 120.0
_EMPTY_IMAGE = "kuntur-trial:empty"
_EMPTY_TAR = bytes(1024)


class _Runtime(ABC):
    known_as: Runtime

    def __init__(self, site: Site, daemon: Daemon[StartdSettings]) -> None:
        self._site = site
        self._daemon = daemon
        self._trying = asyncio.Lock()
        self._trials = 0
        self.program, fault = self._find()
        # Unless it is absent, one of these is set.
        self.version, self.fault = "", UNTRIED if self.program else fault

    async def check(self, mounts: list[Mount]) -> None:
        """Those who ask while a trial is under way share the next one."""
        seen = self._trials
        async with self._trying:
            if self._trials > seen:
                return
            self._trials += 1
            before = self.version, self.fault
            self.program, fault = self._find()
            self.version, self.fault = await self._verdict(mounts) if self.program else ("", fault)
        if (self.version, self.fault) != before:
            tell = log.warning if self.fault else log.info
            name = self.known_as.name
            tell("tried containers", runtime=name, version=self.version, fault=self.fault)

    def _find(self) -> tuple[str, str]:
        """Its program, or else a fault if the admin named one."""
        knob = self.known_as.prefix.upper()
        if not (self._daemon.config.raw(knob) or "").strip():
            return "", ""
        wanted = getattr(self._daemon.settings, knob.lower())
        if (program := shutil.which(wanted)) or wanted == self.known_as.name.lower():
            return program or "", ""
        return "", f"{knob} is {excerpt(wanted)}, which is not the name or path of a program"

    async def _verdict(self, mounts: list[Mount]) -> tuple[str, str]:
        try:
            async with asyncio.timeout(_TRIAL_SECONDS), self._prepared() as (version, image):
                await try_out(self._site, image, mounts, self.enclose)
        except TimeoutError:
            return "", f"a trial took more than {_TRIAL_SECONDS:.0f} s"
        except (KunturError, OSError) as error:
            return "", printable(error.complaint if isinstance(error, NotStarted) else str(error))
        return version, ""

    async def _ask(self, *words: str, feed: bytes = b"") -> str:
        done = await run(self.program, *words, feed=feed)
        if not done.succeeded:
            raise KunturError(gist(done.errors))
        return done.output.decode(errors="replace").strip()

    @abstractmethod
    def _prepared(self) -> AbstractAsyncContextManager[tuple[str, Image]]:
        """Its version, and an empty image."""

    @abstractmethod
    def enclose(self, order: Order) -> Enclosure: ...


class _Docker(_Runtime):
    known_as = DOCKER

    def __init__(self, site: Site, daemon: Daemon[StartdSettings]) -> None:
        super().__init__(site, daemon)
        self._in_use: set[str] = set()

    def enclose(self, order: Order) -> Enclosure:
        return docker.Docker(self._site.launcher, self.program, order, self._in_use)

    @asynccontextmanager
    async def _prepared(self) -> AsyncIterator[tuple[str, Image]]:
        version = await self._ask("version", "--format={{.Server.Version}}")
        ours = f"--filter=label={docker.label(self._site.launcher.tag)}"
        names = (await self._ask("ps", "--all", ours, "--format={{.Names}}")).split()
        if left := set(names) - self._in_use:
            await run(self.program, "rm", "--force", "--volumes", *left)
        if not await self._ask("images", "--quiet", _EMPTY_IMAGE):
            await self._ask("import", "-", _EMPTY_IMAGE, feed=_EMPTY_TAR)
        yield f"Docker version {version}", Image(Kind.DOCKER_ONLY, f"docker://{_EMPTY_IMAGE}")


class _Apptainer(_Runtime):
    known_as = APPTAINER

    def enclose(self, order: Order) -> Enclosure:
        return Apptainer(self._site.launcher, self.program, order)

    @asynccontextmanager
    async def _prepared(self) -> AsyncIterator[tuple[str, Image]]:
        """A SIF file asks more of a machine than any other kind of image."""
        with tempfile.TemporaryDirectory(prefix="kuntur-trial-") as folder:
            root, image = f"{folder}/root", f"{folder}/empty.sif"
            for name in FOLDERS:
                os.makedirs(root + name)
            await self._ask("--silent", "build", "--disable-cache", image, root)
            for path in (image, folder):
                os.chmod(path, 0o755)
            yield await self._ask("--version"), Image(Kind.SIF, image)


class Runtimes:
    def __init__(self, site: Site, daemon: Daemon[StartdSettings]) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._daemon = daemon
        # Docker comes first, as it keeps what it pulls.
        self._all = _Docker(site, daemon), _Apptainer(site, daemon)
        self._due = asyncio.Event()
        daemon.on_reconfig.append(self._due.set)

    def attributes(self) -> dict[str, object]:
        found: dict[str, object] = {}
        for runtime in self._all:
            if runtime.version:
                found |= dict.fromkeys(("HasContainer", *runtime.known_as.kinds), True)
                found[runtime.known_as.version_attribute] = runtime.version
            elif runtime.fault:
                found[runtime.known_as.fault_attribute] = runtime.fault
        return found

    async def run(self) -> None:
        await is_set_within(self._due, _FIRST_TRIAL_SECONDS)
        is_fresh = True
        while True:
            self._due.clear()
            await asyncio.gather(
                *(self._check(each) for each in self._all if is_fresh or not each.version)
            )
            is_fresh = await is_set_within(self._due, _RETRIAL_SECONDS)

    @asynccontextmanager
    async def container(self, order: Order) -> AsyncIterator[Enclosure]:
        runtime = self._for(order.image)
        container = runtime.enclose(order._replace(mounts=self._mounts()))
        try:
            yield container
        except (NotStarted, MachinesFault):
            # If a trial fails too, it is the machine that is to blame and not the job.
            await self._check(runtime)
            if runtime.version:
                raise
            cause = f"its machine's containers have stopped working: {runtime.fault}"
            raise MachinesFault(cause) from None
        finally:
            await to_the_end(container.close())

    def _for(self, image: Image) -> _Runtime:
        for runtime in self._all:
            if runtime.version and image.kind in runtime.known_as.kinds:
                return runtime
        raise MachinesFault("its machine can no longer run its kind of container")

    async def _check(self, runtime: _Runtime) -> None:
        await runtime.check(self._mounts())
        self.on_change()

    def _mounts(self) -> list[Mount]:
        return [
            Mount(each.removesuffix(":rw"), is_writable=each.endswith(":rw"))
            for each in self._daemon.settings.container_mounts
        ]
