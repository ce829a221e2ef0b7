"""Errors across the wire: a KunturError raised in a server is raised again in its client."""

import re
import time
from typing import Any

import grpc

from kuntur._errors import KunturError, TransferError
from kuntur._text import printable
from kuntur.v1.common_pb2 import Problem

_KEY = "kuntur-problem-bin"
# gRPC drops a call whose metadata is much over 8 kB, and the text is sent twice.
_MAX_BYTES = 1000


class Denied(KunturError):
    """The caller is known, but may not do this."""


class BadSignature(KunturError):
    """A token or ticket is forged, expired, revoked, or meant for someone else."""


class Unreachable(KunturError):
    """The call was cut off, and may or may not have had its effect."""


class Busy(Unreachable):
    """The call was not begun, and may be tried again."""


class Untrusted(Unreachable):
    """Whoever answered could not show that it is this pool's. Nothing was sent to it."""


_KINDS = {
    grpc.StatusCode.PERMISSION_DENIED: Denied,
    grpc.StatusCode.UNAUTHENTICATED: Denied,
    grpc.StatusCode.RESOURCE_EXHAUSTED: Busy,
}


async def abort(
    context: grpc.aio.ServicerContext[Any, Any], code: grpc.StatusCode, error: KunturError
) -> None:
    problem = Problem(cause=_shorten(error.cause), remedy=_shorten(error.remedy))
    if isinstance(error, TransferError):
        problem.errno = error.number
    await context.abort(code, _shorten(str(error)), ((_KEY, problem.SerializeToString()),))


def status_for(error: KunturError) -> grpc.StatusCode:
    if isinstance(error, BadSignature):
        return grpc.StatusCode.UNAUTHENTICATED
    if isinstance(error, Denied):
        return grpc.StatusCode.PERMISSION_DENIED
    if isinstance(error, Busy):
        return grpc.StatusCode.RESOURCE_EXHAUSTED
    if isinstance(error, Unreachable):
        return grpc.StatusCode.UNAVAILABLE
    return grpc.StatusCode.INVALID_ARGUMENT


def from_status(failure: Any, peer: str) -> KunturError:
    """Translate a grpc.RpcError, blocking or not."""
    code, details = failure.code(), failure.details()
    for key, value in failure.trailing_metadata() or ():
        if key == _KEY and code != grpc.StatusCode.UNAVAILABLE:
            problem = Problem.FromString(value)
            if problem.HasField("errno"):
                return TransferError(problem.cause, problem.errno, remedy=problem.remedy)
            return _KINDS.get(code, KunturError)(problem.cause, remedy=problem.remedy)
    if code == grpc.StatusCode.UNIMPLEMENTED:
        return KunturError(
            f"the {peer} is too old for this request", remedy="upgrade and restart it"
        )
    if code in (grpc.StatusCode.UNKNOWN, grpc.StatusCode.RESOURCE_EXHAUSTED):
        return KunturError(f"the {peer} failed: {details}", remedy=f"see the {peer}'s log")
    if "CERTIFICATE_VERIFY_FAILED" in (details or ""):
        return _untrusted(details, peer)
    return Unreachable(f"lost contact with the {peer}: {details}")


def _untrusted(details: str, peer: str) -> Untrusted:
    if dated := re.search("is not yet valid|has expired", details):
        now = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime())
        cause = f"the {peer}'s certificate {dated[0]}, by this machine's clock, which says {now}"
        return Untrusted(
            cause, remedy="set the clock, or if it is right, run `kuntur doctor` there"
        )
    return Untrusted(
        f"the {peer}'s certificate is not from the CA that we hold, so it is another pool's",
        remedy="check the address; if the pool was made anew, join it again with a new invitation",
    )


def _shorten(text: str) -> str:
    encoded = printable(text).encode()
    if len(encoded) <= _MAX_BYTES:
        return encoded.decode()
    half = _MAX_BYTES // 2
    return f"{encoded[:half].decode(errors='ignore')} ... {encoded[-half:].decode(errors='ignore')}"
