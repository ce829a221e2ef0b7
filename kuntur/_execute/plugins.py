"""One call of a transfer plugin, in version 2 of HTCondor's protocol, which version 4 includes."""

import asyncio
import errno
import os
from collections.abc import Sequence
from contextlib import suppress

from kuntur._errors import TransferError
from kuntur._execute.errands import Errands
from kuntur._execute.sandbox import Sandbox
from kuntur._job.urls import public, without_secrets
from kuntur._processes import ending
from kuntur._transfer.files import failure, write_all
from kuntur._transfer.threads import on_files
from kuntur._urls.messages import Move
from kuntur.classad._ad import Ad
from kuntur.classad._errors import ClassAdException
from kuntur.classad._formats import find_ads, write_new

_MOST_READ_BYTES = 8 << 20
# The protocol promises room for the results, even if the transfer fills the disk.
_RESERVED_BYTES = 16 << 10
_LONGEST_COMPLAINT = 500


class MoveFailed(TransferError):
    """One that says which file it was."""

    def __init__(self, move: Move, cause: str, number: int) -> None:
        super().__init__(cause, number)
        self.move = move


class PluginCall:
    """All of its `moves` go the same way. Its own files are gone before any output is chosen."""

    def __init__(self, plugin: str, moves: list[Move], sandbox: Sandbox) -> None:
        self._plugin = plugin
        self._who = f"the plugin {os.path.basename(plugin)}"
        self._moves = moves
        # It can read them all, in the job's ad.
        self._urls = sandbox.plan.urls
        self._folder = sandbox.path
        self._files = sandbox.files
        stem = f"{sandbox.path}/.plugin-{os.urandom(4).hex()}"
        self._infile, self._outfile, self._said = f"{stem}.in", f"{stem}.out", f"{stem}.log"

    async def run(self, errands: Errands, environment: dict[str, str], ids: Sequence[int]) -> int:
        """Return how many bytes it moved."""
        command = [self._plugin, "-infile", self._infile, "-outfile", self._outfile]
        command += ["-upload"] * self._moves[0].is_upload
        streams = os.devnull, self._said, self._said
        try:
            await on_files(self._files, self._prepare)
            async with errands.run(command, environment, streams, self._folder, ids) as process:
                await asyncio.wait([process.end])
            return await on_files(self._files, self._judge, errands.status(process, self._who))
        finally:
            await on_files(self._files, self._clear)

    def _prepare(self) -> None:
        ads = (Ad.of(Url=move.url, LocalFileName=move.path) for move in self._moves)
        orders = os.fsencode("".join(f"{write_new(ad)}\n" for ad in ads))
        try:
            for path, data in ((self._infile, orders), (self._outfile, b" " * _RESERVED_BYTES)):
                descriptor = self._files.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
                with open(descriptor, "wb"):
                    write_all(descriptor, data)
        except OSError as error:
            raise failure("write", f"the orders for {self._who}", error) from None

    def _judge(self, status: int) -> int:
        results = self._results()
        # As HTCondor gives it: a wait status.
        number = status << 8 if status >= 0 else -status
        for result in results:
            if not result.boolean("TransferSuccess"):
                url = public(result.string("TransferUrl"))
                move = next((m for m in self._moves if public(m.url) == url), self._moves[0])
                said = self._safe(result.string("TransferError")) or "it gave no reason"
                raise MoveFailed(move, f"{self._who} failed: {said}", number)
        if status:
            lines = self._read(self._said).strip().splitlines()
            said = f": {self._safe(lines[-1])}" if lines else ""
            raise TransferError(f"{self._who} {ending(status)}{said}", number)
        if len(results) < len(self._moves):
            cause = f"{self._who} reported on {len(results)} of its {len(self._moves)} transfers"
            raise TransferError(cause, errno.EPROTO)
        for move in self._moves:
            if not move.is_upload and not self._files.can(move.path, os.F_OK):
                raise MoveFailed(move, f"{self._who} made no file", errno.ENOENT)
        return sum(min(max(0, each.integer("TransferTotalBytes")), 1 << 48) for each in results)

    def _results(self) -> list[Ad]:
        results: list[Ad] = []
        with suppress(ClassAdException):
            for found in find_ads(self._read(self._outfile).strip("\0 \n")):
                results.append(found.ad)
        return results

    def _read(self, path: str) -> str:
        """Nothing of a file that is too long, as a cut could leave half of a secret unknown."""
        with suppress(OSError), open(self._files.open(path, os.O_RDONLY), "rb", 0) as file:
            data = os.pread(file.fileno(), _MOST_READ_BYTES + 1, 0)
            return os.fsdecode(data) if len(data) <= _MOST_READ_BYTES else ""
        return ""

    def _safe(self, complaint: str) -> str:
        return without_secrets(complaint, self._urls).strip()[:_LONGEST_COMPLAINT]

    def _clear(self) -> None:
        for path in (self._infile, self._outfile, self._said):
            with suppress(OSError, TransferError):
                self._files.unlink(path)
