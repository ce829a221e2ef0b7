"""A run's URLs: its inputs before the job starts, and its outputs after it exits."""

import asyncio
import errno
import os
import stat
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import structlog

from kuntur._config.allowance import Allowance
from kuntur._errors import TransferError
from kuntur._execute.cache import Key, Target
from kuntur._execute.environment import account_of, environment_for
from kuntur._execute.errands import Errands, Interrupted, Terms
from kuntur._execute.mover import Mover, mover_for
from kuntur._execute.plugins import MoveFailed, PluginCall
from kuntur._execute.sandbox import Sandbox
from kuntur._execute.site import Site
from kuntur._job.urls import BUILT_IN, parts_of, public, without_secrets
from kuntur._job.words import job_environment
from kuntur._transfer.files import failure
from kuntur._transfer.threads import on_files, on_own_thread
from kuntur._transfer.walking import Source, Walker
from kuntur._urls.messages import Move, Moved, Setup
from kuntur._users import UnixUser
from kuntur.classad._ad import Ad
from kuntur.v1.execution_pb2 import Ended

log = structlog.get_logger()

_NETWORK_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR")
# Stands for the mover among the plugins.
_OURS = ""
# A job that is being stopped must not wait long for a server.
_LAST_WORDS_SECONDS = 20


def network_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Each in the spelling that counts most, so that a job's HTTP_PROXY beats our http_proxy."""
    spellings = ((name, each) for name in _NETWORK_VARIABLES for each in (name.upper(), name))
    return {name: environment[each] for name, each in spellings if each in environment}


class UrlTransfers:
    def __init__(
        self,
        site: Site,
        sandbox: Sandbox,
        slot: Ad,
        user: UnixUser | None,
        ended: Ended,
        lessor: str,
        lease: float,
        allowance: Allowance,
    ) -> None:
        """This raises if a scheme is not served, so that no job runs only to lose its output."""
        assert site.schemes and site.cache
        self._cache, self._settings = site.cache, site.schemes.settings()
        self._sandbox, self._plan, self._slot, self._user = sandbox, sandbox.plan, slot, user
        self._usage, self._lessor = ended.usage, lessor
        self._job = self._plan.job.string("GlobalJobId")
        self._most_bytes = None if allowance.disk_kb is None else allowance.disk_kb << 10
        name = f"job_{ended.attempt.cluster}.{ended.attempt.proc}"
        self._draft = f".kuntur-{ended.attempt.queue}-{name}"
        self._errands = Errands(site.launcher, Terms(lessor, lease, name, allowance.limits))
        self._servers: dict[str, str] = {}
        if site.schemes.are_enabled:
            own = {s: self._inside(os.path.basename(p)) for s, p in self._plan.plugins.items()}
            self._servers = dict.fromkeys(BUILT_IN, _OURS) | site.schemes.plugins | own
        for url in self._plan.urls:
            if (scheme := parts_of(url).scheme) not in self._servers:
                raise TransferError(
                    f"{slot.string('Name')} has no plugin for the {scheme} of {public(url)}",
                    errno.EPROTONOSUPPORT,
                    remedy=f"it serves {', '.join(site.schemes.served) or 'no URLs'}",
                )

    def stop(self, reason: str) -> None:
        self._errands.stop(reason)

    async def fetch(self) -> None:
        """What an earlier run left under an input's name takes that input's place."""
        inputs = self._plan.url_inputs()
        names = [name for name in inputs if name not in self._sandbox.kept]
        if problems := await self._move([Move(inputs[n], self._inside(n)) for n in names]):
            raise problems[0]
        if self._plan.executable_name in names:
            await on_files(self._sandbox.files, self._make_executable)

    async def store(self, sources: list[Source]) -> list[TransferError]:
        """Upload those files that go to URLs. One's failure does not keep back another server's."""
        return await self._move(await on_files(self._sandbox.files, self._uploads, sources))

    async def store_last_words(self, streams: list[Source]) -> None:
        """Of a job that did not exit by itself. Only a further `stop` prevents this."""
        self._errands.go_on()
        try:
            async with asyncio.timeout(_LAST_WORDS_SECONDS):
                problems = list(map(str, await self.store(streams)))
        except TimeoutError:
            problems = [f"it took over {_LAST_WORDS_SECONDS} s"]
        except Interrupted as error:
            problems = [str(error)]
        if problems:
            log.warning("a stopped job's stream was lost", job=self._job, reason=problems[0])

    def _uploads(self, sources: list[Source]) -> list[Move]:
        """What cannot be listed is reported by the packer for the schedd, which meets it too."""
        return [
            Move(url, source.path, is_upload=True)
            for source, status in Walker(self._sandbox.files, self._sandbox.path).entries(sources)
            if stat.S_ISREG(status.st_mode) and (url := self._plan.url_for(source))
        ]

    async def _move(self, moves: list[Move]) -> list[TransferError]:
        groups: defaultdict[tuple[str, str], list[Move]] = defaultdict(list)
        for move in moves:
            parts = parts_of(move.url)
            server = self._servers[parts.scheme]
            groups[server, parts.host if move.is_upload and server == _OURS else ""].append(move)
        problems = []
        for (server, _), group in groups.items():
            try:
                await (self._by_mover(group) if server == _OURS else self._by_plugin(server, group))
            except TransferError as error:
                problems.append(error)
                if not group[0].is_upload:
                    break
        return problems

    async def _by_mover(self, moves: list[Move]) -> None:
        setup = Setup(
            list(self._user.ids) if self._user else [],
            network_variables(os.environ) | network_variables(job_environment(self._plan.job)),
            self._settings.url_transfer_tries,
            self._settings.url_stall_timeout,
            self._most_bytes,
            self._draft,
        )
        sent = 0
        async with mover_for(self._errands, setup) as mover:
            for move in moves:
                async with self._answering_for(move):
                    if move.is_upload:
                        sent += (await self._have_moved(mover, move)).bytes
                    else:
                        await self._download(mover, move)
        if moves[0].is_upload:
            self._note("uploaded", moves, sent)

    async def _have_moved(self, mover: Mover, move: Move) -> Moved:
        moved = await mover.move(move)
        if moved.setbacks:
            about = {"url": public(move.url), "failures": moved.setbacks, "last": moved.setback}
            log.info("a URL was tried again", job=self._job, **about)
        self._count(move, moved.bytes)
        return moved

    async def _download(self, mover: Mover, move: Move) -> None:
        async def download(known: str) -> str | None:
            moved = await self._have_moved(mover, move._replace(known=known))
            if moved.is_unchanged:
                return None
            self._note("downloaded", [move], moved.bytes)
            return moved.version

        # Nobody should wait for another job's download if it cannot be shared.
        if parts_of(move.url).scheme == "file" or not self._cache.most_bytes():
            await download("")
            return
        key = Key(self._lessor, self._plan.job.string("User"), move.url)
        target = Target(self._sandbox.files, move.path, 0o644, self._job)
        await self._cache.obtain(key, target, download)

    async def _by_plugin(self, plugin: str, moves: list[Move]) -> None:
        user, sandbox = self._user, self._sandbox
        account = await on_own_thread(account_of, user, sandbox.files) if user else None
        variables = environment_for(self._plan.job, self._slot, sandbox.path, sandbox.path, account)
        async with self._answering_for(moves[0]):
            call = PluginCall(plugin, moves, sandbox)
            moved = await call.run(self._errands, variables, user.ids if user else ())
        self._count(moves[0], moved)
        self._note("uploaded" if moves[0].is_upload else "downloaded", moves, moved)

    def _count(self, move: Move, size: int) -> None:
        if move.is_upload:
            self._usage.bytes_out += size
        else:
            self._usage.bytes_in += size

    def _note(self, event: str, moves: list[Move], size: int) -> None:
        """One entry for them all, as a job may have thousands of outputs."""
        more = f" and {len(moves) - 1} more" if len(moves) > 1 else ""
        log.info(event, job=self._job, url=public(moves[0].url) + more, bytes=size)

    @asynccontextmanager
    async def _answering_for(self, move: Move) -> AsyncIterator[None]:
        seconds = self._settings.max_file_transfer_plugin_lifetime
        try:
            async with asyncio.timeout(seconds or None):
                yield
        except TimeoutError:
            cause = f"it took over {seconds:g} s (MAX_FILE_TRANSFER_PLUGIN_LIFETIME)"
            raise self._failure(move, cause, errno.ETIME) from None
        except TransferError as error:
            move = error.move if isinstance(error, MoveFailed) else move
            raise self._failure(move, str(error), error.number) from None

    def _failure(self, move: Move, cause: str, number: int) -> TransferError:
        name = move.path.removeprefix(f"{self._sandbox.path}/")
        what = f"upload {name} to" if move.is_upload else "download"
        where = f"{public(move.url)} on {self._slot.string('Name')}"
        return TransferError(f"cannot {what} {where}: {without_secrets(cause)}", number)

    def _make_executable(self) -> None:
        files, path = self._sandbox.files, self._sandbox.executable
        try:
            with open(files.open(path, os.O_RDONLY), "rb") as program:
                files.set_mode(0o755, program.fileno())
        except OSError as error:
            raise failure("set the execute bit of", os.path.basename(path), error) from None

    def _inside(self, name: str) -> str:
        return os.path.join(self._sandbox.path, name)
