"""Reaching a daemon of a pool, and riding out its restart."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import grpc

from kuntur._client.ways import NoSchedd, Way, find_way, is_local
from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.door import NoAnswer, knock
from kuntur._pool.locks import running_pid
from kuntur._pool.membership import Kind
from kuntur._rpc.channels import blocking_channel
from kuntur._rpc.identity import Service
from kuntur._rpc.problems import Busy, Denied, Unreachable, Untrusted, from_status

Stub = TypeVar("Stub")
Reply = TypeVar("Reply")
Metadata = tuple[tuple[str, str]]

# How long a command waits for a daemon that the master is restarting, or that does not answer.
PATIENCE_SECONDS = 20.0
_FIRST_CONTACT_SECONDS = 5.0
_TOKEN_REUSE_SECONDS = 60.0

# The process that has gRPC's threads. A fork of it lacks them, and its calls would hang.
_grpc_pid: int | None = None


class NoPool(KunturError):
    def __init__(self, pool: PoolDirectory) -> None:
        membership = pool.membership()
        cause = f"no pool is running in {pool.path}"
        remedy = f"start {'it' if membership else 'one'} with `{pool.command('up --detach')}`"
        if membership and membership.kind is Kind.USER:
            cause = (
                f"{pool.path} has no daemons, only tokens for the pool at {membership.collector}"
            )
            remedy = "run this on one of the pool's hosts"
        elif membership and membership.kind is not Kind.MANAGER:
            cause = f"the node {membership.name} is not running in {pool.path}"
        if pool.is_open_to_all() and os.geteuid() != 0:
            remedy = f"ask root to {remedy}"
        super().__init__(cause, remedy=remedy)


def check_health(channel: grpc.Channel, metadata: Metadata, seconds: float) -> None:
    """Raises grpc.RpcError unless the daemon answers in time, and takes the token."""
    from grpc_health.v1.health_pb2 import HealthCheckRequest
    from grpc_health.v1.health_pb2_grpc import HealthStub

    health: Any = HealthStub(channel)
    health.Check(HealthCheckRequest(), timeout=seconds, metadata=metadata)


class Connection(Generic[Stub]):
    def __init__(
        self,
        pool: PoolDirectory,
        service: Service,
        stub: Callable[[Any], Stub],
        name: str = "",
        patience: float | None = None,
    ) -> None:
        """`name` chooses among the pool's schedds."""
        self._name = name
        self._pool = pool
        self._service = service
        self._make_stub = stub
        self._patience = patience or PATIENCE_SECONDS
        self._open: tuple[Stub, Metadata] | None = None
        self._opened_at = 0.0
        self._way: Way | None = None
        self._has_met = False

    @property
    def is_local(self) -> bool:
        return is_local(self._pool, self._service, self._name)

    @property
    def way(self) -> Way:
        self.call(lambda _stub, _metadata: None)
        assert self._way
        return self._way

    def about(self, field: str) -> str:
        """The daemon's `name` or `address`, or the `user` that it takes us for."""
        return str(getattr(self.way, field))

    def call(self, invoke: Callable[[Stub, Metadata], Reply]) -> Reply:
        """Make a call that is safe to repeat."""
        [reply] = self.stream(lambda stub, metadata: [invoke(stub, metadata)])
        return reply

    def stream(
        self, invoke: Callable[[Stub, Metadata], Iterable[Reply]], *, resumable: bool = False
    ) -> Iterator[Reply]:
        """Once a reply has come, the call is made again only if it is `resumable`."""
        since = time.monotonic()
        answered = False
        while True:
            try:
                for reply in invoke(*self._connect()):
                    answered = True
                    yield reply
                return
            except (NoAnswer, NoSchedd) as silence:
                error: KunturError = silence
            except grpc.RpcError as failure:
                error = self._explained(failure)
                may_pass = isinstance(error, Unreachable) and not isinstance(error, Untrusted)
                if not may_pass or (answered and not resumable):
                    raise error from None
                if answered:
                    since, answered = time.monotonic(), False
            self._open = None
            self._check_that_it_may_return(error, time.monotonic() - since)
            time.sleep(0.05)

    def _connect(self) -> tuple[Stub, Metadata]:
        global _grpc_pid
        if _grpc_pid not in (None, os.getpid()):
            raise KunturError(
                "this process was forked from one that had reached a pool, so it cannot reach one",
                remedy='use threads, or multiprocessing.get_context("spawn")',
            )
        # Read once: another thread may drop it at any moment.
        opened = self._open
        if opened is None or time.time() - self._opened_at > _TOKEN_REUSE_SECONDS:
            self._way = way = find_way(self._pool, self._service, self._name, self._patience)
            _grpc_pid = os.getpid()
            channel = blocking_channel(way.address, way.credentials)
            if way.token_file:
                # gRPC would spend 20 s on a host that is frozen, or behind a firewall.
                check_health(channel, way.credentials.metadata, self._patience_with_others)
                # Job 12 must stay the same job, whichever schedds come and go.
                self._name = way.name if self._service is Service.SCHEDD else ""
            self._has_met = True
            self._open = opened = self._make_stub(channel), way.credentials.metadata
            self._opened_at = time.time()
        return opened

    @property
    def _patience_with_others(self) -> float:
        """Another host that has never answered is far more often away than restarting."""
        return self._patience if self._has_met else min(self._patience, _FIRST_CONTACT_SECONDS)

    def _explained(self, failure: grpc.RpcError) -> KunturError:
        """Away from the daemon's own machine, it is not plain what was tried."""
        error, way = from_status(failure, self._service), self._way
        if not (way and way.token_file and isinstance(error, Denied | Unreachable)):
            return error
        self._has_met |= isinstance(error, Busy)
        if failure.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
            error.cause = f"the {self._service} does not answer"
        error.cause += f" (tried {way.address}, with the token in {way.token_file})"
        only_reads = way.token_file == str(self._pool.token_file("reader", Service.SCHEDD))
        if only_reads and failure.code() is grpc.StatusCode.PERMISSION_DENIED:
            error.remedy = f"run it on {way.name}, or join by `kuntur invite --user NAME`"
        return error

    def _check_that_it_may_return(self, error: KunturError, waited: float) -> None:
        if isinstance(error, NoSchedd) or not self.is_local:
            # A name that is not listed is far more often mistyped than restarting.
            is_mistyped = isinstance(error, NoSchedd) and not self._has_met
            if is_mistyped or waited > self._patience_with_others:
                remedy = error.remedy or "check that it is up, and any firewall on the way"
                raise KunturError(error.cause, remedy=remedy) from None
            time.sleep(0.2)
            return
        if running_pid(self._pool, "master") is None:
            raise NoPool(self._pool) from None
        if waited > self._patience:
            raise KunturError(error.cause, remedy=f"see `{self._pool.command('health')}`") from None
        try:
            state = knock(self._pool, "master", self._patience)["daemons"].get(self._service)
        except NoAnswer:
            return  # It is starting or stopping, and the next try will tell which.
        if state is None:
            raise KunturError(
                f"the pool in {self._pool.path} has no {self._service}",
                remedy=f"add {self._service.upper()} to DAEMON_LIST and start the pool again",
            ) from None
        if state["off"]:
            raise KunturError(
                f"the {self._service} is off",
                remedy=f"start it with `{self._pool.command(f'on -{self._service}')}`",
            ) from None
