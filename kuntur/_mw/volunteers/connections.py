"""An HTTP server that no one caller can tie up, by being slow or by being many."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

from kuntur._boinc.markup import Malformed
from kuntur._errors import KunturError
from kuntur._mw.volunteers.settings import Settings

MOST_CONNECTIONS = 256
# A request outlasts its caller while it waits its turn, as for a disk that is full.
MOST_REQUESTS = 2 * MOST_CONNECTIONS
# While half of the connections are in use, one party gets no more than this.
FAIR_CONNECTIONS = MOST_CONNECTIONS // 8
# To show a key or a seal. A caller who has then earns more time by moving bytes.
STRANGER_SECONDS = 10.0
IDLE_SECONDS, LEAST_BYTES_PER_SECOND = 60.0, 1024

# aiohttp would log a traceback for each bad request.
_UNHEARD = logging.Logger("unheard", logging.CRITICAL)


class _Crowded(Exception):
    """The caller's party has its share of the connections."""


@dataclass(eq=False)
class _Allowance:
    transport: asyncio.Transport
    timer: asyncio.TimerHandle
    # Whose it is, once it has shown a key or a seal.
    party: Hashable = None

    def end_at(self, when: float) -> None:
        self.timer.cancel()
        self.timer = asyncio.get_running_loop().call_at(when, self.transport.abort)


class Call:
    """A connection's one request. Its methods raise ConnectionError once the caller has gone."""

    def __init__(
        self, request: web.BaseRequest, allowance: _Allowance, has_room: Callable[[Hashable], bool]
    ) -> None:
        self.request, self._allowance, self._has_room = request, allowance, has_room
        self._waits_to_send = request.headers.get("Expect", "").lower() == "100-continue"
        self._unread = b""

    def admit(self, account: str | None) -> None:
        """With no account, its party is all who call from its address. It may be turned away."""
        party = ("address", self.request.remote) if account is None else ("account", account)
        if not self._has_room(party):
            raise _Crowded
        self._allowance.party = party
        self._allowance.end_at(asyncio.get_running_loop().time() + IDLE_SECONDS)

    async def read(self, size: int) -> bytes:
        """Fewer bytes only at the body's end."""
        if self._waits_to_send:
            self._waits_to_send = False
            self._allowance.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        data, self._unread = bytearray(self._unread[:size]), self._unread[size:]
        try:
            while len(data) < size and (chunk := await self.request.content.read(size - len(data))):
                data += chunk
                self._moved(len(chunk))
        except web.RequestPayloadError:
            raise Malformed("is not HTTP") from None
        return bytes(data)

    def put_back(self, data: bytes) -> None:
        self._unread = data + self._unread

    async def stream(self, size: int, chunks: AsyncIterator[bytes]) -> web.StreamResponse:
        """If the chunks stop short, the caller sees a broken transfer."""
        response = web.StreamResponse(headers={"Content-Length": str(size)})
        response.force_close()
        await response.prepare(self.request)
        async for chunk in chunks:
            await response.write(chunk)
            self._moved(len(chunk))
        return response

    def _moved(self, size: int) -> None:
        if self._allowance.party:
            earned = self._allowance.timer.when() + size / LEAST_BYTES_PER_SECOND
            self._allowance.end_at(min(earned, asyncio.get_running_loop().time() + IDLE_SECONDS))


Handler = Callable[[Call], Awaitable[web.StreamResponse]]


class _Server(web.Server):
    def __init__(self, handler: Handler, warn: Callable[[str], None]) -> None:
        super().__init__(self._handle, access_log=None, logger=_UNHEARD, auto_decompress=False)
        self._handler, self._warn = handler, warn
        self._allowances: dict[web.RequestHandler, _Allowance] = {}
        self._handling: dict[asyncio.Task[web.StreamResponse], _Allowance] = {}

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        timer = asyncio.get_running_loop().call_later(STRANGER_SECONDS, transport.abort)
        self._allowances[handler] = _Allowance(transport, timer)
        if len(self._allowances) > MOST_CONNECTIONS:
            # The oldest stranger makes way, which may be this one.
            self._drop(next(each for each, its in self._allowances.items() if not its.party))

    def connection_lost(
        self, handler: web.RequestHandler, exc: BaseException | None = None
    ) -> None:
        super().connection_lost(handler, exc)
        self._drop(handler)

    def _drop(self, handler: web.RequestHandler) -> None:
        if allowance := self._allowances.pop(handler, None):
            allowance.timer.cancel()
            allowance.transport.abort()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        allowance = self._allowances.get(request.protocol)
        if not allowance or len(self._handling) >= MOST_REQUESTS:
            return web.Response(status=503)
        task = asyncio.create_task(self._answer(Call(request, allowance, self._has_room)))
        self._handling[task] = allowance
        task.add_done_callback(self._handling.pop)
        return await task

    def _has_room(self, party: Hashable) -> bool:
        """A request that has outlasted its connection still counts."""
        allowances = {*self._allowances.values(), *self._handling.values()}
        parties = [each.party for each in allowances if each.party]
        return 2 * len(parties) < MOST_CONNECTIONS or parties.count(party) < FAIR_CONNECTIONS

    async def _answer(self, call: Call) -> web.StreamResponse:
        try:
            response = await self._handler(call)
        except Malformed as error:
            response = web.Response(status=400, text=f"The request {error}\n")
        except _Crowded:
            response = web.Response(status=503)
        except ConnectionError:
            raise
        except Exception as error:
            self._warn(f"The project could not answer a host: {error!r}")
            raise
        response.force_close()
        return response

    async def hang_up(self) -> None:
        for handler in list(self._allowances):
            self._drop(handler)
        for task in self._handling:
            task.cancel()
        await asyncio.gather(*self._handling, return_exceptions=True)


@asynccontextmanager
async def listening(
    settings: Settings, handler: Handler, warn: Callable[[str], None]
) -> AsyncIterator[None]:
    """Once it is left, no handler is running."""
    server = _Server(handler, warn)
    try:
        door = await asyncio.get_running_loop().create_server(server, settings.host, settings.port)
    except OSError as error:
        raise KunturError(
            f"the project cannot listen on {settings.address} ({error.strerror or error})",
            remedy="free that port, or choose another with `kuntur project set FOLDER --listen`",
        ) from None
    try:
        yield
    finally:
        door.close()
        await server.hang_up()
