"""What the checks look at. Each thing is found out once, and a test can supply it instead."""

import ctypes
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import grpc

from kuntur._client.collector import CollectorClient
from kuntur._client.connection import check_health
from kuntur._client.ways import way_to_collector
from kuntur._config.config import Config
from kuntur._config.knobs import StartdSettings
from kuntur._config.reader import read_config
from kuntur._config.values import fill
from kuntur._errors import KunturError
from kuntur._pool import systemd
from kuntur._pool.certificates import new_tls_key, private_pem, public_pem
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.door import NoAnswer, knock
from kuntur._pool.enforcement import own_slot
from kuntur._pool.locks import running_pid
from kuntur._pool.membership import Kind, Membership
from kuntur._rpc.channels import Credentials, blocking_channel
from kuntur._rpc.identity import Service
from kuntur._rpc.problems import from_status
from kuntur.classad._ad import Ad
from kuntur.classad._values import literal
from kuntur.v1.membership_pb2 import RenewRequest
from kuntur.v1.membership_pb2_grpc import MembershipStub

T = TypeVar("T")

# The times that a daemon reads from its own clock.
OWN_TIMES = ("DaemonStartTime", "EnteredCurrentState", "EnteredCurrentActivity")
_ANSWER_SECONDS = 5.0
_TIMEX_BYTES = 512
_TIME_ERROR = 5


@dataclass
class Patient:
    pool: PoolDirectory
    environ: Mapping[str, str]
    # Stands for `/`, so that tests can supply their own /proc and /sys.
    root: str = ""
    uid: int = field(default_factory=os.geteuid)
    clock: Callable[[], float] = time.time

    @cached_property
    def other_owner(self) -> int | None:
        """Whose the pool is, if not ours. Then we read none of it: a config can run commands."""
        try:
            owner = self.pool.marker.stat().st_uid
        except PermissionError:
            owner = next(
                folder.stat().st_uid
                for folder in self.pool.marker.parents
                if os.path.exists(folder)
            )
        except OSError:
            return None
        return None if owner == self.uid else owner

    @cached_property
    def has_pool(self) -> bool:
        return self.other_owner is None and self.pool.exists()

    @cached_property
    def membership(self) -> Membership | None:
        """If its file is damaged, the check of the config says so."""
        with suppress(KunturError):
            return self.pool.membership() if self.other_owner in (None, 0) else None
        return None

    @property
    def joined(self) -> Membership | None:
        """That of a folder whose collector is another's."""
        membership = self.membership
        return membership if membership and membership.kind is not Kind.MANAGER else None

    @property
    def is_guest(self) -> bool:
        """Whether we are an ordinary user of root's shared pool."""
        return bool(self.other_owner == 0 and self.membership and self.pool.is_open_to_all())

    @property
    def is_persons(self) -> bool:
        return bool(self.membership and self.membership.kind is Kind.USER)

    def configured(self, schema: type[T]) -> tuple[T, Config]:
        """A daemon's settings. If they are bad, one check says so and the rest use defaults."""
        subsystem = schema.__name__.removesuffix("Settings").upper()
        if self.other_owner is None:
            with suppress(KunturError):
                config = self.pool.read_config(self.environ, subsystem)
                return fill(schema, config), config
        config = read_config(None, {}, subsystem=subsystem, local_dir=self.pool.path)
        return fill(schema, config), config

    @cached_property
    def doors(self) -> dict[str, dict[str, Any] | NoAnswer]:
        """What the master, and each daemon that it has on, answers. Empty if no pool is running."""
        if not (self.has_pool or self.is_guest) or running_pid(self.pool, "master") is None:
            return {}
        master = self._knock("master")
        daemons = {} if isinstance(master, NoAnswer) else master["daemons"]
        on = (name for name, state in daemons.items() if not state["off"])
        return {"master": master} | {name: self._knock(name) for name in on}

    @cached_property
    def calls(self) -> dict[str, KunturError | None]:
        """How an authenticated call to each service failed, if it did."""
        calls: dict[str, KunturError | None] = {}
        for service in Service:
            if isinstance(door := self.doors.get(service), dict):
                credentials = Credentials(service, door["ca"].encode(), door["token"])
                calls[service] = _call(door["address"], credentials)
        if self.joined and (self.has_pool or self.is_guest):
            try:
                way = way_to_collector(self.pool, self.joined)
            except KunturError as error:
                calls["collector"] = KunturError(error.cause)
            else:
                calls["collector"] = _call(way.address, way.credentials)
        return calls

    @cached_property
    def lead_on_manager(self) -> float | KunturError | None:
        """How far our clock is ahead of the collector's, or why that refuses the member's token.

        A renewal tells both. What it brings is dropped, so nothing changes.
        """
        if not (self.joined and self.has_pool and self.can_query):
            return None
        way = way_to_collector(self.pool, self.joined)
        file = self.pool.token_file(self.joined.holder, Service.COLLECTOR)
        request = RenewRequest(public_key=public_pem(private_pem(new_tls_key())))
        with blocking_channel(way.address, way.credentials) as channel:
            try:
                metadata = way.credentials._replace(token=file).metadata
                renew = MembershipStub(channel).Renew
                papers = renew(request, metadata=metadata, timeout=_ANSWER_SECONDS)
            except (OSError, ValueError):
                return None  # The check of the keys says so.
            except grpc.RpcError as failure:
                return from_status(failure, Service.COLLECTOR)
        return float(self.clock() - papers.greeting.time)

    @property
    def can_query(self) -> bool:
        return "collector" in self.calls and self.calls["collector"] is None

    @cached_property
    def slot(self) -> Ad | None:
        """One of those of the pool's own startd."""
        if not (self.can_query and "startd" in self.doors):
            return None
        door, name = self.doors["startd"], self.configured(StartdSettings)[0].startd_name
        return own_slot(self.pool, door["name"] if isinstance(door, dict) else name)

    @cached_property
    def slots(self) -> list[Ad]:
        """What all that startd's slots say of backfill."""
        if not self.slot:
            return []
        name = literal("@" + self.slot.string("Name").partition("@")[2])
        wanted = ["Name", "BackfillFault", "BackfillClientPid", "BackfillTasks"]
        constraint = f"substr(Name, -size({name})) == {name}"
        return list(CollectorClient(self.pool).query("Machine", constraint, wanted))

    @cached_property
    def dated_ads(self) -> list[Ad]:
        if not self.can_query or self.is_persons:
            return []
        collector, wanted = CollectorClient(self.pool), ["Machine", "LastHeardFrom", *OWN_TIMES]
        return [
            ad
            for kind in ("Machine", "Scheduler", "Negotiator")
            for ad in collector.query(kind, "KunturVersion =!= undefined", wanted)
        ]

    @cached_property
    def scope_obstacle(self) -> KunturError | None:
        return systemd.scope_obstacle(self.environ, self.root)

    @cached_property
    def is_synchronised(self) -> bool | None:
        """None if the kernel will not say. With all zeros, the call only reads."""
        state: int = ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES))
        return None if state < 0 else state != _TIME_ERROR

    def _knock(self, daemon: str) -> dict[str, Any] | NoAnswer:
        try:
            return knock(self.pool, daemon, _ANSWER_SECONDS)
        except NoAnswer as silence:
            return silence


def _call(address: str, credentials: Credentials) -> KunturError | None:
    """Tried once, where a client would wait for a daemon that might be restarting."""
    with blocking_channel(address, credentials) as channel:
        try:
            check_health(channel, credentials.metadata, _ANSWER_SECONDS)
        except grpc.RpcError as failure:
            return from_status(failure, credentials.service)
    return None
