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
from kuntur._rpc.channels import blocking_channel
from kuntur._rpc.identity import Service
from kuntur._rpc.problems import Denied, Unreachable, Untrusted, from_status

Stub = TypeVar("Stub")
Reply = TypeVar("Reply")
Metadata = tuple[tuple[str, str]]

# How long a command waits for a daemon that the master is restarting, or that does not answer.
PATIENCE_SECONDS = 20.0
_TOKEN_REUSE_SECONDS = 60.0

# The process that has gRPC's threads. A fork of it lacks them, and its calls would hang.
_grpc_pid: int | None = None


class NoPool(KunturError):
    def __init__(self, pool: PoolDirectory) -> None:
        super().__init__(
            f"no pool is running in {pool.path}",
            remedy=f"start one with `{pool.command('up --detach')}`",
        )


class Connection(Generic[Stub]):
    def __init__(
        self, pool: PoolDirectory, service: Service, stub: Callable[[Any], Stub], name: str = ""
    ) -> None:
        """`name` chooses among the pool's schedds."""
        self._name = name
        self._pool = pool
        self._service = service
        self._make_stub = stub
        self._open: tuple[Stub, Metadata] | None = None
        self._opened_at = 0.0
        self._way: Way | None = None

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
        deadline = time.monotonic() + PATIENCE_SECONDS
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
                error = self._explained(from_status(failure, self._service))
                may_pass = isinstance(error, Unreachable) and not isinstance(error, Untrusted)
                if not may_pass or (answered and not resumable):
                    raise error from None
                if answered:
                    deadline, answered = time.monotonic() + PATIENCE_SECONDS, False
            self._open = None
            self._check_that_it_may_return(error, deadline)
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
            self._way = way = find_way(self._pool, self._service, self._name, PATIENCE_SECONDS)
            _grpc_pid = os.getpid()
            channel = blocking_channel(way.address, way.credentials)
            self._open = opened = self._make_stub(channel), way.credentials.metadata
            self._opened_at = time.time()
        return opened

    def _explained(self, error: KunturError) -> KunturError:
        """Away from the daemon's own machine, it is not plain what was tried."""
        if (way := self._way) and way.token_file and isinstance(error, Denied | Unreachable):
            error.cause += f" (tried {way.address}, with the token in {way.token_file})"
        return error

    def _check_that_it_may_return(self, error: KunturError, deadline: float) -> None:
        if isinstance(error, NoSchedd) or not is_local(self._pool, self._service, self._name):
            # A name that is not listed is far more often mistyped than restarting.
            if time.monotonic() > deadline or (isinstance(error, NoSchedd) and not self._way):
                remedy = error.remedy or "check that it is up, and any firewall on the way"
                raise KunturError(error.cause, remedy=remedy) from None
            time.sleep(0.2)
            return
        if running_pid(self._pool, "master") is None:
            raise NoPool(self._pool) from None
        if time.monotonic() > deadline:
            raise KunturError(error.cause, remedy=f"see `{self._pool.command('health')}`") from None
        try:
            state = knock(self._pool, "master", PATIENCE_SECONDS)["daemons"].get(self._service)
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
