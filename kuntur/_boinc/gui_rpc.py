"""Talking to a running client, over its GUI RPC."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from hashlib import md5
from typing import NamedTuple
from xml.etree.ElementTree import Element

from kuntur._boinc import markup
from kuntur._boinc.folder import ClientFolder
from kuntur._boinc.markup import Malformed, element, number, text
from kuntur._boinc.tasks import Task, read_task
from kuntur._errors import KunturError

# To a host that it does not know, a stock server says this without raising an alert.
ABOUT_THE_KEY = "account key"

_END = b"\x03"
_REDIAL_SECONDS = 0.1
_ALERT = 2


class Refused(KunturError):
    """The client understood, and said no."""


class Project(NamedTuple):
    url: str
    # What its messages go by.
    name: str
    is_unreachable: bool


class GuiRpc:
    """A call raises TimeoutError, ConnectionError, Malformed or Refused if the client fails it."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, patience: float
    ) -> None:
        self._reader = reader
        self._writer = writer
        self._patience = patience
        self._last_message = 0

    async def log_in(self, password: str) -> None:
        nonce = text(await self._call(element("auth1")), "nonce")
        proof = md5((nonce + password).encode(), usedforsecurity=False).hexdigest()
        await self._call(element("auth2", nonce_hash=proof), "authorized")

    async def tasks(self) -> list[Task]:
        results = await self._call(element("get_results"), "results")
        return [read_task(each, time.time()) for each in results.iterfind("result")]

    async def projects(self) -> list[Project]:
        projects = await self._call(element("get_project_status"), "projects")
        return [
            Project(
                url := text(each, "master_url"),
                text(each, "project_name") or url,
                number(each, "master_fetch_failures", 0) + number(each, "nrpc_failures", 0) > 0,
            )
            for each in projects.iterfind("project")
        ]

    async def new_alerts(self) -> dict[str, str]:
        """The last from each project, by its name, since the last call."""
        after = self._last_message
        self._last_message = int(number(await self._call(element("get_message_count")), "seqno"))
        if self._last_message == after:
            return {}
        reply = await self._exchange(element("get_messages", seqno=after))
        # The client passes on a project's words unescaped, and is not to blame for them.
        with suppress(Malformed):
            return {
                text(each, "project"): text(each, "body")
                for each in markup.parse(reply, "boinc_gui_rpc_reply").iterfind("msgs/msg")
                if number(each, "pri") == _ALERT or ABOUT_THE_KEY in text(each, "body")
            }
        return {}

    async def contact(self, project: Project) -> None:
        """Now, whatever delay the project has asked for."""
        await self._call(element("project_update", project_url=project.url), "success")

    async def suspend(self, task: Task, suspended: bool) -> None:
        verb = "suspend_result" if suspended else "resume_result"
        # It may have been reported since it was listed.
        with suppress(Refused):
            await self._call(element(verb, project_url=task.project, name=task.name), "success")

    async def reread_settings(self) -> None:
        for verb in ("read_cc_config", "read_global_prefs_override"):
            await self._call(element(verb), "success")

    async def set_computing(self, computes: bool) -> None:
        await self._call(element("set_run_mode", always=computes, never=not computes), "success")

    async def _call(self, request: Element, answer: str = ".") -> Element:
        reply = markup.parse(await self._exchange(request), "boinc_gui_rpc_reply")
        if reply.find("error") is not None or reply.find("unauthorized") is not None:
            raise Refused(f"refuses {request.tag} ({text(reply, 'error') or 'unauthorized'})")
        if (found := reply.find(answer)) is None:
            raise Malformed(f"has no <{answer}>")
        return found

    async def _exchange(self, request: Element) -> bytes:
        self._writer.write(markup.serialize(element("boinc_gui_rpc_request", request)) + _END)
        try:
            async with asyncio.timeout(self._patience):
                return (await self._reader.readuntil(_END))[:-1]
        except asyncio.IncompleteReadError:
            raise ConnectionResetError from None
        except asyncio.LimitOverrunError:
            raise Malformed(f"is over {markup.MAX_BYTES >> 20} MB") from None


@asynccontextmanager
async def connected(folder: ClientFolder, patience: float) -> AsyncIterator[GuiRpc]:
    """Wait for a client that is starting to listen."""
    async with asyncio.timeout(patience):
        while True:
            with suppress(OSError), folder.socket_path() as path:
                reader, writer = await asyncio.open_unix_connection(path, limit=markup.MAX_BYTES)
                break
            await asyncio.sleep(_REDIAL_SECONDS)
    try:
        yield GuiRpc(reader, writer, patience)
    finally:
        writer.transport.abort()
