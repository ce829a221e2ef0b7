"""Refusing a call, before any of it is read, unless RULES admits its token."""

import time
from typing import Any

import grpc

from kuntur._errors import KunturError
from kuntur._rpc.audit import audit
from kuntur._rpc.identity import RULES, Identity, Role, Service
from kuntur._rpc.problems import BadSignature, Denied, abort, status_for
from kuntur._rpc.tokens import Verifier

_HOW_TO_GET = {
    Role.ADMIN: "run it as root on the central manager, or join by `kuntur invite --admin NAME`",
    Role.SUBMIT: "use a submit node's own schedd, or join by `kuntur invite --user NAME`",
}


def token_in(metadata: Any) -> str:
    scheme, _, token = dict(metadata or ()).get("authorization", "").partition(" ")
    return str(token) if scheme.lower() == "bearer" else ""


class Guard(grpc.aio.ServerInterceptor):
    def __init__(self, service: Service, verifier: Verifier) -> None:
        self.verifier = verifier
        self._service = service

    def identify(self, token: str) -> Identity:
        if not token:
            raise BadSignature(
                "the call carries no token", remedy="send one as `authorization: Bearer TOKEN`"
            )
        return self.verifier.identity(token, self._service, time.time())

    async def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        method = handler_call_details.method
        try:
            caller = self.identify(token_in(handler_call_details.invocation_metadata))
        except BadSignature as error:
            return _refusal(method, "nobody known", error)
        handler = await continuation(handler_call_details)
        needed = RULES.get(method, set())
        if handler is None or caller.roles & needed:
            return handler
        denial = Denied(
            f"{caller.name} lacks the role {' or '.join(sorted(needed))}, "
            f"and has {', '.join(sorted(caller.roles)) or 'none'}",
            remedy=next(
                (_HOW_TO_GET[role] for role in Role if role in needed & {*_HOW_TO_GET}), ""
            ),
        )
        return _refusal(method, caller.name, denial)


def _refusal(method: str, name: str, error: KunturError) -> Any:
    async def refuse(_requests: Any, context: grpc.aio.ServicerContext[Any, Any]) -> None:
        audit.refusal(method.rpartition("/")[2], name, error.cause, peer=context.peer())
        await abort(context, status_for(error), error)

    return grpc.stream_stream_rpc_method_handler(refuse)
