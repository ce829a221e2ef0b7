"""Every server is built here: TLS, a token on every call, health checks and reflection."""

import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

import grpc
import structlog
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from kuntur._errors import KunturError
from kuntur._rpc.channels import SHARED_OPTIONS, Options
from kuntur._rpc.identity import RULES, Identity, Service
from kuntur._rpc.problems import Denied, abort, status_for
from kuntur._rpc.tokens import BadSignature, Verifier

In = TypeVar("In")
Out = TypeVar("Out")
Handler = Callable[..., Awaitable[Any]]

log = structlog.get_logger()

_OPTIONS: Options = [
    *SHARED_OPTIONS,
    # Otherwise two servers silently share a port.
    ("grpc.so_reuseport", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 2000),
    # Otherwise a burst of calls is shed as CANCELLED.
    ("grpc.server.max_pending_requests", 20000),
    ("grpc.server.max_pending_requests_hard_limit", 20000),
]


class Call(Generic[In, Out]):
    """One call, as its handler sees it."""

    def __init__(self, context: grpc.aio.ServicerContext[In, Out], caller: Identity) -> None:
        self.caller = caller
        self.write = context.write
        self._context = context

    async def read(self) -> In | None:
        message: Any = await self._context.read()
        return None if message is grpc.aio.EOF else message


class Server:
    def __init__(self, service: Service, keys: Path) -> None:
        self.verifier = Verifier((keys / "signing.pub").read_bytes())
        self._guard = _Guard(service, self.verifier)
        self._server = grpc.aio.server(interceptors=[self._guard], options=_OPTIONS)
        self._tls = grpc.ssl_server_credentials(
            [((keys / f"{service}.key").read_bytes(), (keys / f"{service}.pem").read_bytes())]
        )
        self._names: list[str] = []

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

    async def stop(self) -> None:
        """Cut off every call."""
        await self._server.stop(grace=None)

    def _adapt(self, method: MethodDescriptor, handler: Handler) -> Any:
        async def serve(request: Any, context: grpc.aio.ServicerContext[Any, Any]) -> Any:
            try:
                call = Call(context, self._guard.identify(context.invocation_metadata()))
                return await (handler(call) if method.client_streaming else handler(request, call))
            except KunturError as error:
                await abort(context, status_for(error), error)

        sides = (method.client_streaming, method.server_streaming)
        kind = "_".join("stream" if streaming else "unary" for streaming in sides)
        return getattr(grpc, f"{kind}_rpc_method_handler")(
            serve,
            request_deserializer=GetMessageClass(method.input_type).FromString,
            response_serializer=GetMessageClass(method.output_type).SerializeToString,
        )


class _Guard(grpc.aio.ServerInterceptor):
    """Refuses a call, before any of it is read, unless RULES admits its token."""

    def __init__(self, service: Service, verifier: Verifier) -> None:
        self._service = service
        self._verifier = verifier

    def identify(self, metadata: Any) -> Identity:
        scheme, _, token = dict(metadata or ()).get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise BadSignature(
                "the call carries no token", remedy="send one as `authorization: Bearer TOKEN`"
            )
        return self._verifier.identity(token, self._service, time.time())

    async def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        method = handler_call_details.method
        try:
            caller = self.identify(handler_call_details.invocation_metadata)
        except BadSignature as error:
            return _refusal(method, grpc.StatusCode.UNAUTHENTICATED, error)
        handler = await continuation(handler_call_details)
        needed = RULES.get(method, set())
        if handler is None or caller.roles & needed:
            return handler
        denial = Denied(f"{caller.name} lacks the role {' or '.join(sorted(needed))}")
        return _refusal(method, grpc.StatusCode.PERMISSION_DENIED, denial)


def _refusal(method: str, code: grpc.StatusCode, error: KunturError) -> Any:
    async def refuse(_requests: Any, context: grpc.aio.ServicerContext[Any, Any]) -> None:
        log.warning("call refused", method=method[:100], peer=context.peer(), reason=error.cause)
        await abort(context, code, error)

    return grpc.stream_stream_rpc_method_handler(refuse)
