"""What stands in for gRPC: calls as pairs of ordered pipes, which can stall and break."""

from collections import deque
from functools import partial
from types import SimpleNamespace

import grpc
from grpc.aio import EOF

from tests.simulation.loop import current_process

# As kuntur/_rpc/channels.py has it, gRPC gives up on a peer that is silent for so long.
KEEPALIVE_SECONDS = 12.0
_CANCEL = object()


def _status(code, details, trailers=()):
    return grpc.aio.AioRpcError(code, grpc.aio.Metadata(), grpc.aio.Metadata(*trailers), details)


def _unavailable(details):
    return _status(grpc.StatusCode.UNAVAILABLE, details)


class Network:
    def __init__(self, world):
        self.world = world
        self.servers = {}
        self.connections = {}
        # By daemon: until when nothing reaches it or leaves it.
        self.cut_until = {}
        self._ports = iter(range(10_000, 20_000))

    def new_port(self):
        return next(self._ports)

    def of(self, process):
        return [each for each in self.connections if process in (each.client, each.server)]

    def lose(self, process, *, silently):
        """A process that dies has its sockets closed, unless its machine died too."""
        for address in [key for key, server in self.servers.items() if server.process is process]:
            del self.servers[address]
        for connection in self.of(process):
            if silently:
                connection.sever(KEEPALIVE_SECONDS, KEEPALIVE_SECONDS)
            elif connection.client is process:
                connection.up.send(_CANCEL)
            else:
                connection.down.send(_unavailable("socket closed"))


class _Pipe:
    """One direction of a connection."""

    def __init__(self, connection, take):
        self.stalled_until = 0.0
        self.in_flight = deque()
        self._connection, self._take = connection, take
        self._world = connection.world

    def send(self, item):
        if not self._connection.is_severed:
            self.in_flight.append(item)
            if len(self.in_flight) == 1:
                self._world.loop.outside(self._world.latency(), self._arrive)

    def _arrive(self):
        loop, connection = self._world.loop, self._connection
        if not self.in_flight:
            return
        wait = max(self.stalled_until, connection.cut_until) - loop.now
        if wait > KEEPALIVE_SECONDS:
            connection.sever(KEEPALIVE_SECONDS, KEEPALIVE_SECONDS)
        elif wait > 0:
            loop.outside(wait + self._world.latency(), self._arrive)
        else:
            self._take(self.in_flight.popleft())
            if self.in_flight:
                loop.outside(self._world.latency(), self._arrive)


class _Inbox:
    def __init__(self, loop):
        self._loop, self._items, self._waiter = loop, deque(), None

    def put(self, item):
        self._items.append(item)
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    async def get(self):
        """An end, good or bad, is given again and again."""
        while not self._items:
            self._waiter = self._loop.create_future()
            await self._waiter
        if isinstance(item := self._items[0], Exception):
            raise item
        return item if item is EOF else self._items.popleft()


class Connection:
    """One call. It is also the object that its client holds."""

    def __init__(self, network, address, method, encode, decode, metadata):
        self.world = world = network.world
        self.method, self.metadata = method, metadata
        self.is_control = method.endswith("/Control")
        self.client = current_process()
        self.is_severed = False
        self.up, self.down = _Pipe(self, self._reach_server), _Pipe(self, self._reach_client)
        self.requests, self._replies = _Inbox(world.loop), _Inbox(world.loop)
        self._network, self._encode, self._decode = network, encode, decode
        # The requests that the server has yet to read, as they were before they were encoded.
        self.unread = deque()
        self._handling = None
        self._is_cancelled = False
        self._listener = network.servers.get(address)
        self.server = self._listener and self._listener.process
        if (wait := self.cut_until - world.loop.now) > 0 or not self.server:
            self.is_severed = True
            delay = min(max(wait, world.latency()), KEEPALIVE_SECONDS)
            world.loop.outside(delay, self._replies.put, _unavailable("cannot connect"))
        else:
            network.connections[self] = None

    def __str__(self):
        return f"{self.client.name}'s {self.method.rpartition('/')[2]} to {self.server.name}"

    @property
    def cut_until(self):
        cuts = self._network.cut_until
        return max(cuts.get(self.client.name, 0), cuts.get(self.server and self.server.name, 0))

    def sever(self, client_learns_in, server_learns_in):
        """What is in flight is lost."""
        self.is_severed = True
        self.up.in_flight.clear()
        self.down.in_flight.clear()
        self.world.loop.outside(client_learns_in, self.reset_client)
        self.world.loop.outside(server_learns_in, self._reach_server, _CANCEL)

    def reset_client(self):
        self._reach_client(_unavailable("connection reset"))

    def send(self, request):
        if not self.is_severed:
            self.world.overhear(self, self.client, self.server, request)
            self.unread.append(request)
            self.up.send(self._encode(request))

    async def write(self, request):
        self.send(request)

    async def done_writing(self):
        self.up.send(EOF)

    async def read(self):
        if (reply := await self._replies.get()) is EOF:
            return EOF
        self.world.note_arrival(self, reply := self._decode(reply))
        return reply

    def cancel(self):
        self.up.send(_CANCEL)

    def __await__(self):
        return self.read().__await__()

    def __aiter__(self):
        return self

    async def __anext__(self):
        if (reply := await self.read()) is EOF:
            raise StopAsyncIteration
        return reply

    def _reach_client(self, item):
        self._replies.put(item)
        if item is EOF:
            self._network.connections.pop(self, None)

    def _reach_server(self, item):
        loop = self.world.loop
        if item is _CANCEL:
            self._is_cancelled = True
            self._network.connections.pop(self, None)
            if self._handling:
                self._handling.cancel()
        elif not self._is_cancelled:
            self.requests.put(item)
            if not self._handling:
                self._handling = loop.create_task(self._serve(), context=self.server.context())

    async def _serve(self):
        try:
            await self._listener.serve(self)
            self.down.send(EOF)
        except grpc.aio.AioRpcError as refusal:
            self.down.send(refusal)
        except Exception as error:
            self.world.loop.fail(f"{self} failed: {error!r}", error)


class Channel:
    def __init__(self, network, address):
        self._network, self._address = network, address

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        pass

    async def close(self):
        pass

    def _method(self, method, request_serializer, response_deserializer, **_):
        return partial(self._call, method, request_serializer, response_deserializer)

    unary_unary = unary_stream = stream_unary = stream_stream = _method

    def _call(self, method, encode, decode, request=None, *, metadata=(), timeout=None):
        call = Connection(self._network, self._address, method, encode, decode, metadata)
        if request is not None:
            call.send(request)
        if timeout:
            self._network.world.loop.outside(timeout, call.reset_client)
        return call


class Server:
    def __init__(self, network, interceptors):
        self.process = current_process()
        self._network, self._interceptors = network, interceptors
        self._handlers, self._address = [], ""

    def add_generic_rpc_handlers(self, handlers):
        self._handlers += handlers

    def add_registered_method_handlers(self, *_):
        pass

    def add_secure_port(self, address, _credentials):
        host, _, port = address.rpartition(":")
        port = int(port) or self._network.new_port()
        self._address = f"{host}:{port}"
        return port

    async def start(self):
        self._network.servers[self._address] = self

    async def serve(self, connection):
        async def find(details):
            return next(filter(None, (each.service(details) for each in self._handlers)), None)

        for interceptor in reversed(self._interceptors):
            find = partial(interceptor.intercept_service, find)
        handler = await find(
            SimpleNamespace(method=connection.method, invocation_metadata=connection.metadata)
        )
        context = _Context(connection, handler)
        work = handler.unary_unary or handler.unary_stream
        work = work or handler.stream_unary or handler.stream_stream
        reply = await work(None if handler.request_streaming else await context.read(), context)
        if not handler.response_streaming:
            await context.write(reply)


class _Context:
    """A call, as its server sees it."""

    def __init__(self, connection, handler):
        self._connection, self._handler = connection, handler

    def invocation_metadata(self):
        return self._connection.metadata

    async def send_initial_metadata(self, _metadata):
        pass

    def peer(self):
        return "ipv4:127.0.0.1:1"

    async def read(self):
        connection = self._connection
        if (data := await connection.requests.get()) is EOF:
            return EOF
        connection.world.note_arrival(connection, connection.unread.popleft())
        return data

    async def write(self, reply):
        connection = self._connection
        connection.world.overhear(connection, connection.server, connection.client, reply)
        connection.down.send(self._handler.response_serializer(reply))

    async def abort(self, code, details, trailers=()):
        raise _status(code, details, trailers)
