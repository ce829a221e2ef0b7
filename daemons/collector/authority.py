"""The Membership RPCs, and the keys that they sign with."""

import asyncio
import datetime
import time
from collections.abc import Callable
from typing import Any

import structlog

from kuntur._config.knobs import CollectorSettings
from kuntur._daemon.life import Daemon
from kuntur._daemon.waiting import is_set_within, off_loop, to_the_end
from kuntur._errors import KunturError
from kuntur._files import replace_file
from kuntur._pool import certificates, keys
from kuntur._pool.papers import store_tokens
from kuntur._rpc.audit import audit
from kuntur._rpc.identity import Service
from kuntur._rpc.server import Call, Server
from kuntur._rpc.streams import check_greeting, greeting
from kuntur._rpc.tokens import Signer, Verifier
from kuntur._users import user_name
from kuntur.daemons.collector.grants import GrantStore
from kuntur.daemons.collector.roll import Roll, invitation_token, tokens_for
from kuntur.v1 import membership_pb2
from kuntur.v1.common_pb2 import Trust
from kuntur.v1.membership_pb2 import (
    Grant,
    Grants,
    Invitation,
    InviteRequest,
    JoinRequest,
    ListGrantsRequest,
    Papers,
    RenewKeysReply,
    RenewKeysRequest,
    RenewRequest,
    RevokeRequest,
)

log = structlog.get_logger()

# A joined schedd's. It is all that a revoked submit node keeps.
_CERTIFICATE_LIFETIME = datetime.timedelta(days=90)
_LONGEST_GRACE = 366 * 86400
_UPKEEP_SECONDS = 3600
_SERVICE = membership_pb2.DESCRIPTOR.services_by_name["Membership"]

AnyCall = Call[Any, Any]


def refuse_membership(server: Server) -> None:
    async def refuse(_request: object, _call: AnyCall) -> None:
        remedy = "stop it, and start it with `kuntur up --shared`"
        raise KunturError("this is a personal pool, which nobody can join", remedy=remedy)

    server.add(_SERVICE, {method.name: refuse for method in _SERVICE.methods})


class Authority:
    """Making one blocks."""

    def __init__(
        self,
        daemon: Daemon[CollectorSettings],
        server: Server,
        address: str,
        on_trust: Callable[[Trust], None],
    ) -> None:
        self._daemon = daemon
        self._keys = daemon.pool.keys
        self._address = address
        self._on_trust = on_trust
        self._store = GrantStore(self._keys / "grants.sqlite")
        grants, self._old_keys = self._store.load()
        self._roll = Roll(grants)
        self._trust = Trust()
        # Held from each decision until it is on disk.
        self._changing = asyncio.Lock()
        self._keys_renewed = asyncio.Event()
        self._take_up_key()
        self._announce(self._write_trust())
        server.add(
            _SERVICE,
            {
                "Invite": self._invite,
                "Join": self._join,
                "Renew": self._renew,
                "ListGrants": self._list_grants,
                "Revoke": self._revoke,
                "RenewKeys": self._renew_keys,
            },
        )

    def submit_nodes(self) -> list[str]:
        return self._roll.submit_nodes(time.time())

    async def keep_up(self) -> None:
        """Retire old keys, and renew the manager's own certificates."""
        while True:
            self._keys_renewed.clear()
            now = time.time()
            due = (retires - now for retires in self._old_keys.values() if retires > now)
            if await is_set_within(self._keys_renewed, min([_UPKEEP_SECONDS, *due])):
                continue
            try:
                async with self._changing:
                    await self._commit([])
                    await off_loop(self._take_up_key)
            except (OSError, KunturError) as error:
                log.error("the pool's keys could not be kept up", reason=str(error))

    async def _invite(self, request: InviteRequest, call: AnyCall) -> Invitation:
        async with self._changing:
            await self._commit([grant := self._roll.invite(call.caller, request, time.time())])
        token = invitation_token(grant, self._signer)
        return Invitation(grant=grant, token=token, address=self._address)

    async def _join(self, request: JoinRequest, call: AnyCall) -> Papers:
        check_greeting(request.greeting)
        config = self._daemon.config
        ours = {config.setting(knob).strip().lower() for knob in ("STARTD_NAME", "SCHEDD_NAME")}
        async with self._changing:
            grant = self._roll.join(call.caller, request, ours, time.time())
            papers = await off_loop(self._papers, grant, request.public_key)
            await self._commit([grant])
        kind = Grant.Kind.Name(grant.kind).lower()
        audit.action(
            "Join", call.caller.name, peer=call.peer, kind=kind, name=grant.name, id=grant.id
        )
        return papers

    async def _renew(self, request: RenewRequest, call: AnyCall) -> Papers:
        return await off_loop(self._papers, self._roll.of(call.caller), request.public_key)

    async def _list_grants(self, _request: ListGrantsRequest, call: AnyCall) -> Grants:
        return Grants(grants=self._roll.visible_to(call.caller, time.time()))

    async def _revoke(self, request: RevokeRequest, call: AnyCall) -> Grants:
        async with self._changing:
            await self._commit(grants := self._roll.revoke(call.caller, request.which, time.time()))
        return Grants(grants=grants)

    async def _renew_keys(self, request: RenewKeysRequest, _call: AnyCall) -> RenewKeysReply:
        if not 0 <= request.grace_seconds <= _LONGEST_GRACE:
            raise KunturError("the grace may be from 0 seconds to a year")
        await asyncio.shield(self._replace_keys(int(time.time()) + request.grace_seconds))
        return RenewKeysReply()

    async def _replace_keys(self, retires: int) -> None:
        async with self._changing:
            earlier = self._old_keys | {self._public_key: retires}
            self._old_keys = {key: min(retires, when) for key, when in earlier.items()}
            await self._commit([])
            await off_loop(keys.replace_signing_key, self._keys)
            await off_loop(self._take_up_key)
            self._announce(await off_loop(self._write_trust))
        self._keys_renewed.set()

    def _papers(self, grant: Grant, public_key: bytes) -> Papers:
        tokens = dict(tokens_for(grant, self._signer))
        papers = Papers(grant=grant, tokens=tokens, greeting=greeting())
        if grant.kind == Grant.SUBMIT:
            papers.trust.CopyFrom(self._trust)
            papers.certificate = certificates.certify(
                self._keys, Service.SCHEDD, public_key, _CERTIFICATE_LIFETIME
            )
        return papers

    async def _commit(self, grants: list[Grant]) -> None:
        """It is seen through, under the lock, even if its caller has gone."""

        async def commit() -> None:
            await off_loop(self._store.save, grants, self._old_keys, now := time.time())
            self._roll.record(grants, now)
            self._announce(await off_loop(self._write_trust))

        await to_the_end(commit())

    def _take_up_key(self) -> None:
        """Bring all else in line with signing.key, which finishes a renewal that was cut off."""
        pool, private = self._daemon.pool, (self._keys / "signing.key").read_bytes()
        self._signer, self._public_key = Signer(private), certificates.public_pem(private)
        is_new = (self._keys / "signing.pub").read_bytes() != self._public_key
        certificate = certificates.load_pair(self._keys, Service.COLLECTOR)[1]
        if is_new or certificates.is_half_spent(certificate, time.time()):
            keys.renew_certificates(self._keys)
            keys.sign_own_tokens(self._keys)
        # For commands here to reach other hosts' schedds.
        users = pool.token_file("user", Service.COLLECTOR)
        if not (users.exists() and Verifier(self._public_key).has_signed(users.read_text())):
            expires = int(time.time() + certificates.TEN_YEARS.total_seconds())
            host = Grant(kind=Grant.SUBMIT, name=self._daemon.name, expires=expires)
            admin = Grant(kind=Grant.ADMIN, name=user_name(), expires=expires)
            readers = {k: v for k, v in tokens_for(host, self._signer) if k.startswith("reader")}
            store_tokens(pool, readers)
            store_tokens(pool, dict(tokens_for(admin, self._signer)))

    def _write_trust(self) -> Trust:
        now, current = time.time(), self._public_key
        old = [key for key, retires in self._old_keys.items() if retires > now and key != current]
        trust = Trust(signing_keys=[current, *old], revoked=self._roll.revoked())
        if trust != self._trust:
            replace_file(self._daemon.pool.trust_file, trust.SerializeToString())
        return trust

    def _announce(self, trust: Trust) -> None:
        if trust != self._trust:
            self._trust = trust
            self._on_trust(trust)
