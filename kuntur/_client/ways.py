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


class Way(NamedTuple):
    # The daemon's.
    name: str
    address: str
    credentials: Credentials
    # Whom it will take us for.
    user: str
    # Where the token came from, unless that is the daemon's own door.
    token_file: str = ""


def is_local(pool: PoolDirectory, service: Service, name: str) -> bool:
    """Whether the daemon would be one of this folder's."""
    if (membership := pool.membership()) is None:
        return True
    if service is Service.COLLECTOR:
        return membership.kind is Kind.MANAGER
    return not name and os.path.exists(pool.run / "schedd.sock")


def find_way(pool: PoolDirectory, service: Service, name: str, patience: float) -> Way:
    """`name` chooses a schedd. With none, it is this folder's, or else the pool's only one."""
    if is_local(pool, service, name):
        way = _by_door(pool, service, patience)
        if name and name.lower() != way.name.lower():
            raise _no_such_schedd(name, [way.name])
        return way
    membership = pool.membership()
    assert membership
    if service is Service.COLLECTOR:
        return _by_token(pool, membership, service, membership.collector, membership.collector)
    with suppress(KunturError):
        if name and (way := _by_door(pool, service, patience)).name.lower() == name.lower():
            return way
    return _by_token(pool, membership, service, *_find_schedd(pool, name))


def _by_door(pool: PoolDirectory, service: Service, patience: float) -> Way:
    door = knock(pool, service, patience)
    credentials = Credentials(service, door["ca"].encode(), door["token"])
    return Way(door["name"], door["address"], credentials, door["user"])


def _by_token(
    pool: PoolDirectory, membership: Membership, service: Service, name: str, address: str
) -> Way:
    files = [pool.token_file(holder, service) for holder in ("user", "reader")]
    try:
        file = next((each for each in files if os.access(each, os.R_OK)), files[-1])
        ca, token = (pool.public / "ca.pem").read_bytes(), file.read_text().strip()
    except (OSError, ValueError):
        raise KunturError(
            f"{pool.path} has no token that you can show to a {service}",
            remedy="use a submit node, or ask the pool's admin for `kuntur invite --user NAME`",
        ) from None
    is_user = membership.kind is Kind.USER
    user = membership.name if is_user else user_name()
    way = Way(name, address, Credentials(service, ca, token), user, str(file))
    if is_user and service is Service.COLLECTOR:
        with suppress(OSError, grpc.RpcError):  # If it matters, the call itself will say why.
            if time.time() - file.stat().st_mtime > _RENEWAL_SECONDS:
                _renew(pool, way)
    return way


def _renew(pool: PoolDirectory, way: Way) -> None:
    from kuntur._pool.papers import store_papers
    from kuntur.v1.membership_pb2 import RenewRequest
    from kuntur.v1.membership_pb2_grpc import MembershipStub

    with blocking_channel(way.address, way.credentials) as channel:
        renew, metadata = MembershipStub(channel).Renew, way.credentials.metadata
        store_papers(pool, renew(RenewRequest(), metadata=metadata, timeout=_RENEWAL_PATIENCE))


def _find_schedd(pool: PoolDirectory, name: str) -> tuple[str, str]:
    from kuntur._client.collector import CollectorClient

    ads = CollectorClient(pool).query("Scheduler", "Mailbox =!= undefined", ["Name", "MyAddress"])
    found = {ad.string("Name"): ad.string("MyAddress").strip("<>") for ad in ads}
    chosen = [each for each in found.items() if name.lower() in ("", each[0].lower())]
    if len(chosen) == 1:
        return chosen[0]
    if name:
        raise _no_such_schedd(name, list(found))
    if not found:
        raise NoSchedd("the pool lists no schedd", remedy="join one with `kuntur invite --submit`")
    remedy = f"name one with -name: {', '.join(list(found)[:_SCHEDDS_NAMED])}"
    raise KunturError("the pool has several schedds", remedy=remedy)


class NoSchedd(KunturError):
    """It may be restarting."""


def _no_such_schedd(name: str, known: list[str]) -> KunturError:
    remedy = (
        f"it has {', '.join(known[:_SCHEDDS_NAMED])}" if known else "see `kuntur status -schedd`"
    )
    return NoSchedd(f"the pool has no schedd named {excerpt(name)}", remedy=remedy)
