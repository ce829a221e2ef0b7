"""How the collector and the schedd come to listen, and how other daemons find and call them."""

import resource
import time

import structlog

from kuntur._daemon.life import Daemon
from kuntur._daemon.settings import Settings
from kuntur._errors import KunturError
from kuntur._files import replace_file
from kuntur._rpc.identity import Identity, Role, Service
from kuntur._rpc.server import Server
from kuntur._rpc.tokens import Signer

log = structlog.get_logger()

_HOST = "127.0.0.1"
_LOCAL_TOKEN_SECONDS = 600
_OWNERS_ROLES = frozenset({Role.READ, Role.SUBMIT, Role.ADMIN})


async def open_service(daemon: Daemon[Settings], server: Server, address: str, name: str) -> None:
    """Start serving, on the network and at the door."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    service = Service(daemon.kind)
    await server.start()
    replace_file(daemon.pool.address_file(daemon.instance), address.encode())
    signer = Signer((daemon.pool.keys / "signing.key").read_bytes())
    ca = (daemon.pool.keys / "ca.pem").read_text()

    def admit(user: str) -> dict[str, str]:
        expires = time.time() + _LOCAL_TOKEN_SECONDS
        token = signer.token(Identity(user, _OWNERS_ROLES), service, expires)
        return {"name": name, "address": address, "ca": ca, "token": token}

    await daemon.open_door(admit)
    log.info("listening", address=address)


def bind(daemon: Daemon[Settings], server: Server, port: int) -> str:
    """Return the address."""
    if port:
        bound = server.bind(_HOST, port)
    else:
        # The last port if it is free, since that is where startds will look for this daemon.
        last = daemon.pool.last_address(daemon.instance).rpartition(":")[2]
        bound = server.bind(_HOST, int(last)) if last.isdigit() else None
        bound = bound or server.bind(_HOST, 0)
    if bound is None:
        raise KunturError(
            f"the {daemon.kind} cannot listen on {_HOST}:{port}",
            remedy=f"free that port, or set {daemon.kind.upper()}_PORT to another, or to 0",
        )
    return f"{_HOST}:{bound}"
