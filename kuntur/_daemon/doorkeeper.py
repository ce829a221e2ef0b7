"""A daemon's side of its door, where the kernel says who is knocking."""

import asyncio
import json
import os
import socket
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.door import door_path, peer_uid
from kuntur._rpc.audit import audit
from kuntur._users import name_of, user_name

Message = dict[str, Any]

_ORDER_SECONDS = 20.0
# So that no user can use up the daemon's descriptors by knocking and then waiting.
_MOST_WAITING = 16


class Doorkeeper:
    def __init__(
        self,
        pool: PoolDirectory,
        about: Callable[[str, bool], Message],
        obey: Callable[[Message], None] | None,
    ) -> None:
        self._pool = pool
        self._about = about
        self._obey = obey
        self._is_open_to_all = pool.is_open_to_all()
        self._own_user = user_name()
        self._waiting = Counter[int]()

    async def open(self, daemon: str) -> asyncio.Server:
        listener = socket.socket(socket.AF_UNIX)
        with door_path(self._pool, daemon) as path:
            with suppress(FileNotFoundError):
                os.unlink(path)
            listener.bind(path)
            os.chmod(path, 0o666 if self._is_open_to_all else 0o600)
        return await asyncio.start_unix_server(self._greet, sock=listener, backlog=1024)

    async def _greet(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        uid = peer_uid(writer.get_extra_info("socket"))
        is_admin = uid == os.geteuid()
        try:
            user = self._own_user if is_admin else await self._other_user(uid)
        except KunturError as error:
            audit.refusal("knock", f"uid {uid}", error.cause)
            _say(writer, {"refused": error.cause})
        else:
            _say(writer, self._about(user, is_admin))
            if self._obey and (is_admin or self._waiting[uid] < _MOST_WAITING):
                self._waiting[uid] += 1
                await self._take_order(reader, writer, user, is_admin)
                self._waiting[uid] -= 1
        writer.close()

    async def _other_user(self, uid: int) -> str:
        if not self._is_open_to_all:
            raise KunturError("a personal pool admits only the user who started it")
        # A directory service may be slow. A job under a slot's uid has no name, and gets no token.
        if (name := await asyncio.to_thread(name_of, uid)) is None:
            raise KunturError(f"uid {uid} has no name on this machine, so it cannot use the pool")
        return name

    async def _take_order(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, user: str, is_admin: bool
    ) -> None:
        assert self._obey
        try:
            order = json.loads(await asyncio.wait_for(reader.readline(), _ORDER_SECONDS))
        except (OSError, ValueError, RecursionError):
            return  # Most who knock have no order.
        try:
            if not is_admin:
                audit.refusal("order", user, cause := f"{user} is not root", order=order)
                raise KunturError(
                    cause, remedy="only root starts and stops a shared pool's daemons"
                )
            audit.action("order", user, order=order)
            self._obey(order)
        except KunturError as error:
            _say(writer, {"cause": error.cause, "remedy": error.remedy})
        else:
            _say(writer, {})


def _say(writer: asyncio.StreamWriter, message: Message) -> None:
    writer.write(json.dumps(message).encode() + b"\n")
