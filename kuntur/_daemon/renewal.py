"""A joined node's part in renewal: it follows the pool's signing key, and its certificate's age."""

import asyncio
import time

import grpc
import structlog

from kuntur._daemon.waiting import is_set_within, off_loop
from kuntur._errors import KunturError
from kuntur._files import replace_file
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.papers import store_papers
from kuntur._rpc.channels import Credentials, async_channel
from kuntur._rpc.identity import Service
from kuntur.v1.common_pb2 import Trust
from kuntur.v1.membership_pb2 import RenewRequest
from kuntur.v1.membership_pb2_grpc import MembershipStub

log = structlog.get_logger()

_CHECK_SECONDS, _RETRY_SECONDS, _CALL_SECONDS = 3600, 10, 60


class Renewal:
    def __init__(self, pool: PoolDirectory, credentials: Credentials, *, listens: bool) -> None:
        self._pool = pool
        self._credentials = credentials
        self._listens = listens
        self._trust: Trust | None = None
        self._stored: Trust | None = None
        self._due = asyncio.Event()

    def hear(self, trust: Trust) -> None:
        self._trust = trust
        self._due.set()

    async def run(self, collector: str) -> None:
        await self._due.wait()
        while True:
            self._due.clear()
            try:
                await self._catch_up(collector)
                wait = _CHECK_SECONDS
            except (OSError, KunturError, grpc.aio.AioRpcError) as error:
                reason = error.details() if isinstance(error, grpc.aio.AioRpcError) else error
                log.warning("this node's tokens could not be renewed", reason=str(reason))
                wait = _RETRY_SECONDS
            await is_set_within(self._due, wait)

    async def _catch_up(self, collector: str) -> None:
        # Not at the top, since a personal pool's startd has no other use for cryptography.
        from kuntur._pool import certificates

        pool, trust = self._pool, self._trust
        assert trust
        # So that a revocation outlasts a restart while the collector is away.
        if self._listens and trust != self._stored:
            await off_loop(replace_file, pool.trust_file, trust.SerializeToString())
            self._stored = trust
        if not await off_loop(self._is_due, trust):
            return
        key = certificates.private_pem(certificates.new_tls_key()) if self._listens else b""
        request = RenewRequest(public_key=key and certificates.public_pem(key))
        async with async_channel(collector, self._credentials) as channel:
            papers = await MembershipStub(channel).Renew(
                request, metadata=self._credentials.metadata, timeout=_CALL_SECONDS
            )
        await off_loop(store_papers, pool, papers, key)
        log.info("this node's tokens have been renewed")

    def _is_due(self, trust: Trust) -> bool:
        from kuntur._pool import certificates
        from kuntur._rpc.tokens import Verifier

        if not Verifier(*trust.signing_keys[:1]).has_signed(self._credentials.text):
            return True
        return self._listens and certificates.is_half_spent(
            certificates.load_pair(self._pool.keys, Service.SCHEDD)[1], time.time()
        )
