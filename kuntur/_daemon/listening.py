"""How the collector and the schedd come to listen, and how other daemons find and call them."""

import resource
import time
from typing import NamedTuple

import structlog

from kuntur._daemon.life import Daemon
from kuntur._daemon.settings import Settings
from kuntur._errors import KunturError
from kuntur._files import replace_file
from kuntur._pool.keys import local_key
from kuntur._rpc.hosts import Hosts, shared_hosts
from kuntur._rpc.identity import ADMINS_ROLES, USERS_ROLES, Identity, Service
from kuntur._rpc.server import Server
from kuntur._rpc.tokens import Signer

log = structlog.get_logger()

_LOCAL_TOKEN_SECONDS = 600


class Addresses(NamedTuple):
    """What is dialled from this machine, and from others."""

    local: str
    public: str


async def open_service(daemon: Daemon[Settings], server: Server, address: str, name: str) -> None:
    """Start serving, on the network and at the door. `address` is the local one."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    service = Service(daemon.kind)
    await server.start()
    if daemon.pool.last_address(daemon.instance) != address:
        replace_file(daemon.pool.address_file(daemon.instance), address.encode())
    signer = Signer(local_key(daemon.pool))
    ca = (daemon.pool.keys / "ca.pem").read_text()

    def admit(user: str, is_admin: bool) -> dict[str, str]:
        identity = Identity(user, ADMINS_ROLES if is_admin else USERS_ROLES)
        token = signer.token(identity, service, time.time() + _LOCAL_TOKEN_SECONDS)
        return {"name": name, "address": address, "ca": ca, "token": token}

    await daemon.open_door(admit)
    log.info("listening", address=address)


def bind(daemon: Daemon[Settings], server: Server, port: int) -> Addresses:
    settings, hosts = daemon.settings, Hosts()
    if daemon.membership:
        hosts = shared_hosts(settings.network_interface, settings.network_hostname)
    host = hosts.bound
    if port:
        bound = server.bind(host, port)
    else:
        # The last port if it is free, since that is where startds will look for this daemon.
        last = daemon.pool.last_address(daemon.instance).rpartition(":")[2]
        bound = server.bind(host, int(last)) if last.isdigit() else None
        bound = bound or server.bind(host, 0)
    if bound is None:
        remedy = f"free that port, or set {daemon.kind.upper()}_PORT to another, or to 0"
        if daemon.membership and settings.network_interface:
            remedy += "; NETWORK_INTERFACE must be an address of this machine"
        raise KunturError(f"the {daemon.kind} cannot listen on {host}:{port}", remedy=remedy)
    return Addresses(f"{hosts.local}:{bound}", f"{hosts.public}:{bound}")
