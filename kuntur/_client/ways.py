"""Where a command finds a daemon, and which token it shows."""

import os
import time
from contextlib import suppress
from typing import NamedTuple

import grpc

from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.door import knock
from kuntur._pool.membership import Kind, Membership
from kuntur._rpc.channels import Credentials, blocking_channel
from kuntur._rpc.identity import Service
from kuntur._text import excerpt
from kuntur._users import user_name

# A user's tokens follow a new signing key within this long, if they are used.
_RENEWAL_SECONDS = 86400
_RENEWAL_PATIENCE = 3
_SCHEDDS_NAMED = 10
_DAEMON_OF = {Kind.EXECUTE: "startd", Kind.SUBMIT: "schedd"}


class Way(NamedTuple):
    # The daemon's.
    name: str
    address: str
    credentials: Credentials
    # Whom it will take us for.
    user: str
    # Where the token came from, unless that is the daemon's own door.
    token_file: str = ""


def own_name(pool: PoolDirectory, daemon: str) -> str:
    """That of the folder's schedd or startd, running or not. "" if the folder has none."""
    membership = pool.membership()
    if membership and membership.kind is not Kind.MANAGER:
        return membership.name if _DAEMON_OF.get(membership.kind) == daemon else ""
    knob = daemon.upper()
    if knob not in pool.read_config(os.environ, "MASTER").setting("DAEMON_LIST").upper():
        return ""
    return pool.read_config(os.environ, knob).value(f"{knob}_NAME") or ""


def is_local(pool: PoolDirectory, service: Service, name: str = "") -> bool:
    """Whether the daemon would be one of this folder's."""
    if (membership := pool.membership()) is None:
        return True
    if service is Service.COLLECTOR:
        return membership.kind is Kind.MANAGER
    if not name and os.path.exists(pool.run / "schedd.sock"):
        return True
    # While ours is down, job 12 must not come to mean another schedd's.
    own = own_name(pool, service)
    return bool(own) and name.lower() in ("", own.lower())


def find_way(pool: PoolDirectory, service: Service, name: str, patience: float) -> Way:
    """`name` chooses a schedd. With none, it is this folder's, or else the pool's only one."""
    membership = pool.membership()
    if membership is None or is_local(pool, service, name):
        way = _by_door(pool, service, patience)
        if name and not _meant(name, [way.name]):
            raise _no_such_schedd(name, [way.name])
        return way
    if service is Service.COLLECTOR:
        way = way_to_collector(pool, membership)
        with suppress(OSError, grpc.RpcError):  # If it matters, the call itself will say why.
            age = time.time() - os.stat(way.token_file).st_mtime
            if membership.kind is Kind.USER and age > _RENEWAL_SECONDS:
                _renew(pool, way)
        return way
    way = by_token(pool, membership, service)
    name, address = _find_schedd(pool, name)
    if is_local(pool, service, name):
        return _by_door(pool, service, patience)
    return way._replace(name=name, address=address)


def way_to_collector(pool: PoolDirectory, membership: Membership) -> Way:
    way = by_token(pool, membership, Service.COLLECTOR)
    return way._replace(name=membership.collector, address=membership.collector)


def listed_schedds(pool: PoolDirectory) -> dict[str, str]:
    """The address of each, by name. An ad that was listed by hand has no Mailbox."""
    from kuntur._client.collector import CollectorClient

    ads = CollectorClient(pool).query("Scheduler", "Mailbox =!= undefined", ["Name", "MyAddress"])
    return {ad.string("Name"): ad.string("MyAddress").strip("<>") for ad in ads}


def _by_door(pool: PoolDirectory, service: Service, patience: float) -> Way:
    door = knock(pool, service, patience)
    credentials = Credentials(service, door["ca"].encode(), door["token"])
    return Way(door["name"], door["address"], credentials, door["user"])


def by_token(pool: PoolDirectory, membership: Membership, service: Service) -> Way:
    """It has yet to be given a name and an address."""
    files = [pool.token_file(holder, service) for holder in ("user", "reader")]
    file = next((each for each in files if os.access(each, os.R_OK)), files[-1])
    if service is Service.SCHEDD and membership.kind is Kind.EXECUTE:
        raise KunturError(
            f"{pool.path} is an execute node, which has no token to show to a schedd",
            remedy="use a submit node, or ask the pool's admin for `kuntur invite --user NAME`",
        )
    try:
        ca, token = (pool.public / "ca.pem").read_bytes(), file.read_bytes().decode("ascii").strip()
    except (OSError, ValueError):
        token = ""
    if not token or not token.isprintable():
        raise KunturError(
            f"{pool.path} has no token that you can show to a {service}",
            remedy=f"see `{pool.command('doctor')}`",
        )
    user = membership.name if membership.kind is Kind.USER else user_name()
    return Way("", "", Credentials(service, ca, token), user, str(file))


def _renew(pool: PoolDirectory, way: Way) -> None:
    from kuntur._pool.papers import store_papers
    from kuntur.v1.membership_pb2 import RenewRequest
    from kuntur.v1.membership_pb2_grpc import MembershipStub

    with blocking_channel(way.address, way.credentials) as channel:
        renew, metadata = MembershipStub(channel).Renew, way.credentials.metadata
        store_papers(pool, renew(RenewRequest(), metadata=metadata, timeout=_RENEWAL_PATIENCE))


def _find_schedd(pool: PoolDirectory, name: str) -> tuple[str, str]:
    found = listed_schedds(pool)
    chosen = _meant(name, list(found)) if name else list(found)
    if len(chosen) == 1:
        return chosen[0], found[chosen[0]]
    if chosen:
        remedy = f"name one, as with -name: {', '.join(chosen[:_SCHEDDS_NAMED])}"
        named = f" named {excerpt(name)}" if name else ""
        raise KunturError(f"the pool has several schedds{named}", remedy=remedy)
    if name:
        raise _no_such_schedd(name, list(found))
    raise NoSchedd("the pool lists no schedd", remedy="join one with `kuntur invite --submit`")


def _meant(typed: str, names: list[str]) -> list[str]:
    """The domain may be left out."""
    whole = [name for name in names if name.lower() == typed.lower()]
    return whole or [name for name in names if name.lower().partition(".")[0] == typed.lower()]


class NoSchedd(KunturError):
    """It may be restarting."""


def _no_such_schedd(name: str, known: list[str]) -> KunturError:
    remedy = (
        f"it has {', '.join(known[:_SCHEDDS_NAMED])}" if known else "see `kuntur status -schedd`"
    )
    return NoSchedd(f"the pool has no schedd named {excerpt(name)}", remedy=remedy)
