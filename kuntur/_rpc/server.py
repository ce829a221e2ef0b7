"""A daemon's server: TLS, a token on every call, health checks and reflection."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import Any, Generic, TypeVar

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.text_format import MessageToString
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from kuntur._errors import KunturError
from kuntur._pool.certificates import load_pair, public_pem
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.keys import local_key, stored_trust, verifier_for
from kuntur._rpc.allowances import Allowances
from kuntur._rpc.audit import audit
from kuntur._rpc.channels import SERVER_OPTIONS
from kuntur._rpc.guard import Guard, token_in
from kuntur._rpc.identity import ACTIONS, Identity, Role, Service
from kuntur._rpc.problems import BadSignature, Denied, Unreachable, abort, status_for
from kuntur._rpc.streams import Conversation
from kuntur._rpc.tokens import Verifier
from kuntur.v1.common_pb2 import Trust

In = TypeVar("In")
Out = TypeVar("Out")
Handler = Callable[..., Awaitable[Any]]

# Long enough for a batch of files to cross a link of 10 KB/s.
STUCK_SECONDS = 240
_RECHECK_SECONDS = 60
_CERTIFICATE_CHECK_SECONDS = 0.1


class Call(Generic[In, Out]):
    """One call, as its handler sees it."""

    # What using a call may raise in another call's handler, once it has ended.
    ENDED = (asyncio.InvalidStateError, grpc.aio.BaseError)

    def __init__(
        self, context: grpc.aio.ServicerContext[Any, Out], caller: Identity, request_type: Any
    ) -> None:
        self.caller = caller
        self._context = context
        self._request_type = request_type

    @property
    def peer(self) -> str:
        return self._context.peer()

    async def read(self) -> In | None:
        return await _promptly(self.listen())

    async def write(self, message: Out) -> None:
        """A person may leave a listing in a pager. A startd that waits holds up others' files."""
        writing = self.tell(message)
        await (_promptly(writing) if Role.EXECUTE in self.caller.roles else writing)

    async def converse(self, conversation: Conversation[In, Out]) -> None:
        """It counts its own deadlines in beats, which is cheaper than a timer for each message."""
        await conversation.run(self.listen, self.tell)

    async def tell(self, message: Out) -> None:
        """Write, with no deadline."""
        await self._context.write(message)

    async def listen(self) -> In | None:
        """Read, with no deadline."""
        data: Any = await self._context.read()
        return None if data is grpc.aio.EOF else self.parse(data)

    def parse(self, data: bytes) -> In:
        try:
            message: In = self._request_type.FromString(data)
        except DecodeError:
            raise KunturError(f"the message is no {self._request_type.DESCRIPTOR.name}") from None
        return message


class Server:
    def __init__(self, service: Service, pool: PoolDirectory) -> None:
        self._local_key = public_pem(local_key(pool))
        self._guard = Guard(service, verifier_for(stored_trust(pool), self._local_key))
        self._server = grpc.aio.server(interceptors=[self._guard], options=SERVER_OPTIONS)
        self._tls = _renewable_tls(pool.keys, service)
        self._names: list[str] = []
        self._allowances = Allowances(service)
        # The open calls of those who have joined: the means to end each, its token, and its expiry.
        self._revocable: dict[asyncio.Timeout, tuple[str, float]] = {}
        self._turnstile = asyncio.Lock()

    @property
    def verifier(self) -> Verifier:
        return self._guard.verifier

    def trust(self, trust: Trust) -> None:
        self._guard.verifier = verifier_for(trust, self._local_key)
        self._cut_off_the_lapsed(expiring_by=inf)

    def add(self, service: ServiceDescriptor, handlers: Mapping[str, Handler]) -> None:
        """A handler takes the request, unless requests are streamed, and then the Call."""
        methods = {each.name: self._adapt(each, handlers[each.name]) for each in service.methods}
        generic = grpc.method_handlers_generic_handler(service.full_name, methods)
        self._server.add_generic_rpc_handlers([generic])
        self._names.append(service.full_name)

    def bind(self, host: str, port: int) -> int | None:
        """The port that was bound, or None if it is taken."""
        try:
            return self._server.add_secure_port(f"{host}:{port}", self._tls)
        except RuntimeError:
            return None

    async def start(self) -> None:
        checks: Any = health.aio.HealthServicer()
        for name in self._names:
            await checks.set(name, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(checks, self._server)
        names = [*self._names, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self._server)
        await self._server.start()
        self._recheck()

    async def stop(self) -> None:
        """Cut off every call."""
        await self._server.stop(grace=None)

    def _recheck(self) -> None:
        self._cut_off_the_lapsed(expiring_by=time.time())
        asyncio.get_running_loop().call_later(_RECHECK_SECONDS, self._recheck)

    def _cut_off_the_lapsed(self, expiring_by: float) -> None:
        for deadline, (token, expiry) in self._revocable.items():
            if expiry > expiring_by:
                continue
            try:
                self._guard.identify(token)
            except BadSignature:
                if not deadline.expired():
                    deadline.reschedule(0)

    def _adapt(self, method: MethodDescriptor, handler: Handler) -> Any:
        path = f"/{method.containing_service.full_name}/{method.name}"
        request_type = GetMessageClass(method.input_type)

        async def handle(data: Any, call: Call[Any, Any]) -> Any:
            requests = [] if method.client_streaming else [call.parse(data)]
            # A user's own jobs are their own business, but an admin may touch anyone's.
            if path in ACTIONS and (ACTIONS[path] or Role.ADMIN in call.caller.roles):
                asked = "".join(MessageToString(each, as_one_line=True) for each in requests)
                audit.action(method.name, call.caller.name, peer=call.peer, request=asked)
            return await handler(*requests, call)

        async def serve(data: Any, context: grpc.aio.ServicerContext[Any, Any]) -> Any:
            token, name = token_in(context.invocation_metadata()), "nobody known"
            if method.client_streaming and method.server_streaming:
                await self._wait_for_a_turn()
                # Left to the first write, which may be cancelled, gRPC would try to send it twice.
                await context.send_initial_metadata(())
            try:
                call = Call[Any, Any](context, self._guard.identify(token), request_type)
                name = call.caller.name
                with self._allowances.call_by(call.caller):
                    work = handle(data, call)
                    return await (self._while_valid(token, work) if call.caller.grant else work)
            except KunturError as error:
                if isinstance(error, Denied | BadSignature):
                    audit.refusal(method.name, name, error.cause, peer=context.peer())
                await abort(context, status_for(error), error)

        sides = (method.client_streaming, method.server_streaming)
        kind = "_".join("stream" if streaming else "unary" for streaming in sides)
        return getattr(grpc, f"{kind}_rpc_method_handler")(
            serve, response_serializer=GetMessageClass(method.output_type).SerializeToString
        )

    async def _wait_for_a_turn(self) -> None:
        """A pool's daemons may all dial at once. One gets in at each turn of the event loop."""
        await self._turnstile.acquire()
        asyncio.get_running_loop().call_soon(self._turnstile.release)

    async def _while_valid(self, token: str, work: Awaitable[Any]) -> Any:
        try:
            async with asyncio.timeout(None) as deadline:
                self._revocable[deadline] = token, self.verifier.expiry(token)
                try:
                    return await work
                finally:
                    del self._revocable[deadline]
        except TimeoutError:
            self._guard.identify(token)  # It raises the reason.
            raise


async def _promptly(step: Awaitable[Out]) -> Out:
    try:
        async with asyncio.timeout(STUCK_SECONDS):
            return await step
    except TimeoutError:
        raise Unreachable(f"the caller was stuck for {STUCK_SECONDS} s") from None


def _renewable_tls(keys: Path, service: Service) -> grpc.ServerCredentials:
    """gRPC asks at each handshake, on a thread of its own. Open connections are not disturbed."""
    pair, checked = load_pair(keys, service), -inf

    def renewed() -> Any:
        nonlocal pair, checked
        # Handshakes queue behind this, and each system call in it must win the GIL back.
        if time.monotonic() < checked + _CERTIFICATE_CHECK_SECONDS:
            return None
        checked = time.monotonic()
        with suppress(OSError, KunturError):
            if (keys / f"{service}.pem").read_bytes() != pair[1]:
                pair = load_pair(keys, service)
                return grpc.ssl_server_certificate_configuration([pair])
        return None

    first = grpc.ssl_server_certificate_configuration([pair])
    return grpc.dynamic_ssl_server_credentials(first, renewed)
