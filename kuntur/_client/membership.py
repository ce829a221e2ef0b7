"""Inviting and joining, and the line that carries an invitation from one to the other."""

import os
import re
import ssl
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import grpc

from kuntur._client.connection import PATIENCE_SECONDS, Connection, Metadata
from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory
from kuntur._rpc.channels import Credentials, blocking_channel
from kuntur._rpc.identity import Service
from kuntur._rpc.problems import Unreachable, Untrusted, from_status
from kuntur._text import excerpt
from kuntur.v1 import membership_pb2 as wire
from kuntur.v1.membership_pb2 import Grant
from kuntur.v1.membership_pb2_grpc import MembershipStub

Reply = TypeVar("Reply")

_USUAL_PORT = 9618
_ADDRESS = re.compile(
    r"([A-Za-z0-9_][\w.-]{0,252}|\[[0-9A-Fa-f:.]{2,45}\])(?::([0-9]{1,5}))?", re.A
)
_CODE = re.compile(r"([\w-]{100,4000})\.([\w-]+\.[\w-]+\.[\w-]{86})", re.ASCII)


class Invitation(NamedTuple):
    address: str
    ca: bytes
    token: str

    @property
    def words(self) -> list[str]:
        """What follows `kuntur join`."""
        ca = urlsafe_b64encode(ssl.PEM_cert_to_DER_cert(self.ca.decode())).decode().rstrip("=")
        return [self.address, f"{ca}.{self.token}"]

    @classmethod
    def parse(cls, text: str) -> "Invitation":
        """The words, or the whole line. A mail or a terminal may have broken or quoted it."""
        words = [bare for word in text.split() if (bare := word.strip("'\"\\`>"))]
        if "join" in words:
            del words[: words.index("join") + 1]
        if len(words) < 2:
            remedy = "run `kuntur invite` on the central manager, and paste the line that it prints"
            raise KunturError("an invitation has an address and then a code", remedy=remedy)
        address = checked_address(words[0])
        try:
            if not (code := _CODE.fullmatch("".join(words[1:]))):
                raise ValueError
            ca = urlsafe_b64decode(code[1] + "==")
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=ca)
        except (ValueError, ssl.SSLError):
            remedy = "copy the whole line that `kuntur invite` printed"
            raise KunturError(
                "the invitation's code is cut short or damaged", remedy=remedy
            ) from None
        return cls(address, ssl.DER_cert_to_PEM_cert(ca).encode(), code[2])


def checked_address(text: str, port: int = _USUAL_PORT) -> str:
    found = _ADDRESS.fullmatch(text.strip())
    if not found or not 0 < int(found[2] or port) < 65536:
        # What is too long may be the code, which is a secret.
        shown = excerpt(text) if len(text) < 80 else "the first word"
        raise KunturError(f"{shown} is not an address", remedy="write HOST or HOST:PORT")
    return f"{found[1]}:{found[2] or port}"


class MembershipClient:
    """proto/ describes each call."""

    def __init__(self, pool: PoolDirectory) -> None:
        self.connection = Connection(pool, Service.COLLECTOR, MembershipStub)

    def invite(
        self, kind: Grant.Kind.ValueType, seconds: int, user: str = ""
    ) -> tuple[Invitation, Grant]:
        request = wire.InviteRequest(kind=kind, user=user, seconds=seconds)
        reply = self.connection.call(lambda stub, auth: stub.Invite(request, metadata=auth))
        return Invitation(
            reply.address, self.connection.way.credentials.ca, reply.token
        ), reply.grant

    def grants(self) -> list[Grant]:
        request = wire.ListGrantsRequest()
        return [*self.connection.call(lambda s, auth: s.ListGrants(request, metadata=auth)).grants]

    def revoke(self, which: str) -> list[Grant]:
        request = wire.RevokeRequest(which=which)
        return [*self.connection.call(lambda s, auth: s.Revoke(request, metadata=auth)).grants]

    def renew_keys(self, grace_seconds: int) -> None:
        request = wire.RenewKeysRequest(grace_seconds=grace_seconds)
        self.connection.call(lambda stub, auth: stub.RenewKeys(request, metadata=auth))


def ask_to_join(invitation: Invitation, request: wire.JoinRequest) -> wire.Papers:
    request.nonce = os.urandom(16)

    def join(channel: grpc.Channel, auth: Metadata) -> wire.Papers:
        return MembershipStub(channel).Join(request, metadata=auth, timeout=PATIENCE_SECONDS)

    try:
        return call_once_reached(invitation, join)
    except KunturError as error:
        remedy = error.remedy or "check the address, that the pool is up, and any firewall"
        raise KunturError(
            f"cannot join {invitation.address}: {error.cause}", remedy=remedy
        ) from None


def call_once_reached(
    where: Invitation,
    invoke: Callable[[grpc.Channel, Metadata], Reply],
    patience: float = PATIENCE_SECONDS,
) -> Reply:
    """For a folder that is not yet a member's. The manager may be starting at the same time."""
    credentials = Credentials(Service.COLLECTOR, where.ca, where.token)
    deadline = time.monotonic() + patience
    while True:
        try:
            with blocking_channel(where.address, credentials) as channel:
                return invoke(channel, credentials.metadata)
        except grpc.RpcError as failure:
            error = from_status(failure, "collector")
        may_pass = isinstance(error, Unreachable) and not isinstance(error, Untrusted)
        if not may_pass or time.monotonic() > deadline:
            raise error
        time.sleep(0.25)
