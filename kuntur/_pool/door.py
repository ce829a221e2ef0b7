"""A daemon's door: a Unix socket that answers a local user with one line of JSON.

Any answer shows that the daemon's event loop is turning. The collector and the schedd add their
address and a short-lived token for whoever the kernel says is knocking. The master then takes
one order, as another line, and answers that too.
"""

import json
import os
import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory, not_yours


class NoAnswer(KunturError):
    """A daemon is not running, or is not answering."""


@contextmanager
def door_path(pool: PoolDirectory, daemon: str) -> Iterator[str]:
    """A path to the socket that fits in an address, however deep the pool's folder is."""
    folder = os.open(pool.run, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{daemon}.sock"
    finally:
        os.close(folder)


def peer_uid(connection: socket.socket) -> int:
    credentials = struct.Struct("iII")
    packed = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, credentials.size)
    return int(credentials.unpack(packed)[1])


def order_master(
    pool: PoolDirectory, command: str, daemons: Sequence[str], manner: str, timeout: float
) -> None:
    """Return once the master has begun: "on", "off" or "restart". No daemons means all but it."""
    order = {"command": command, "daemons": list(daemons), "manner": manner}
    if (reply := knock(pool, "master", timeout, order)).get("cause"):
        raise KunturError(reply["cause"], remedy=reply["remedy"])


def knock(
    pool: PoolDirectory, daemon: str, timeout: float, order: dict[str, Any] | None = None
) -> dict[str, Any]:
    try:
        with door_path(pool, daemon) as path, socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(timeout)
            connection.connect(path)
            # Jobs and their environment must not go to a pool that someone else put in our way.
            keeper = peer_uid(connection)
            if keeper != os.geteuid() and not (keeper == 0 and pool.is_open_to_all()):
                raise not_yours(pool)
            with connection.makefile("rb") as lines:
                answer: dict[str, Any] = json.loads(lines.readline())
                if order and "refused" not in answer:
                    connection.sendall(json.dumps(order).encode() + b"\n")
                    answer = json.loads(lines.readline())
    except PermissionError:
        raise not_yours(pool) from None
    except TimeoutError:
        raise NoAnswer(f"the {daemon} has not answered in {timeout:g} s") from None
    except (OSError, ValueError):
        raise NoAnswer(f"the {daemon} is not running") from None
    if "refused" in answer and pool.is_open_to_all():
        raise KunturError(answer["refused"])
    if "refused" in answer:
        raise not_yours(pool)
    return answer
