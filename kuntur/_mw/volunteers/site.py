"""The project's pages, downloads and uploads."""

import hashlib
from collections.abc import AsyncIterator, Callable
from urllib.parse import urlsplit

from aiohttp import web

from kuntur._boinc.project import logins, scheduler, uploads
from kuntur._daemon.waiting import off_loop
from kuntur._errors import KunturError
from kuntur._mw.command import Input
from kuntur._mw.volunteers.books import Books
from kuntur._mw.volunteers.catalog import Catalog
from kuntur._mw.volunteers.connections import Call
from kuntur._mw.volunteers.reception import PLATFORM, Reception
from kuntur._mw.volunteers.results import Damaged

_HEADER_BYTES, _CHUNK_BYTES = 4096, 1 << 16


class Site:
    def __init__(
        self,
        books: Books,
        catalog: Catalog,
        reception: Reception,
        on_bad_input: Callable[[Input, str], None],
        warn: Callable[[str], None],
    ) -> None:
        self._books, self._catalog, self._reception = books, catalog, reception
        self._on_bad_input, self._warn = on_bad_input, warn
        self._settings = books.settings
        self._prefix = urlsplit(books.settings.url).path
        self._arriving: set[str] = set()

    async def answer(self, call: Call) -> web.StreamResponse:
        # A proxy may or may not take off the path that the public URL has.
        path = call.request.raw_path.partition("?")[0].removeprefix(self._prefix).removeprefix("/")
        url = self._settings.url
        match call.request.method, *path.split("/"):
            case "GET", "":
                return _xml(scheduler.master_page(f"{url}scheduler"))
            case "GET", "get_project_config.php":
                return _xml(logins.configuration(self._settings.name, url, PLATFORM))
            case "GET", "lookup_account.php":
                await self._books.reread_accounts()
                key = call.request.query.get("passwd_hash", "")
                return _xml(
                    logins.found(key) if self._books.account_for(key) else logins.not_found()
                )
            case "POST", "scheduler":
                return _xml(await self._reception.answer(call))
            case "POST", "upload", copy, count, size, _ if self._catalog.is_sealed(path):
                return _xml(await self._upload(call, copy, int(count), int(size)))
            case "POST", "upload", *_:
                return _xml(uploads.refused("that upload was not asked for"))
            case "GET", kind, name, _ if self._catalog.is_sealed(path):
                return await self._download(call, kind, name)
        return web.Response(status=404)

    async def _download(self, call: Call, kind: str, name: str) -> web.StreamResponse:
        call.admit(None)
        if kind == "wrapper":
            return web.Response(body=self._catalog.wrapper)
        if kind == "task" and (command := self._catalog.commands.get(name)):
            return web.Response(body=await off_loop(self._catalog.manifest, command))
        if kind == "input" and (file := self._catalog.input(name)):
            return await call.stream(file.size, self._checked(file))
        # A restarted master may yet add the task, and a client would take 404 as final.
        return web.Response(status=503)

    async def _checked(self, file: Input) -> AsyncIterator[bytes]:
        """The last chunk is sent only if the whole is what the task's key was made from."""
        digest, left = hashlib.sha256(), file.size
        try:
            with await off_loop(file.path.open, "rb") as source:
                while chunk := await off_loop(source.read, _CHUNK_BYTES):
                    digest.update(chunk)
                    if (left := left - len(chunk)) <= 0:
                        break
                    yield chunk
        except OSError as error:
            self._on_bad_input(file, f"cannot be read ({error.strerror})")
            return
        if digest.hexdigest() == file.digest:
            yield chunk
        else:
            self._on_bad_input(file, "has changed since the task was given")

    async def _upload(self, call: Call, name: str, count: int, most_bytes: int) -> bytes:
        if not self._is_awaited(name):
            return uploads.refused("that task is no longer wanted from this host")
        if (call.request.content_length or 0) > most_bytes + _HEADER_BYTES:
            return uploads.refused("that upload is too large")
        schedule = self._books.schedule
        call.admit(schedule.hosts[schedule.copies[name].host].account)
        header, data, start = (await call.read(_HEADER_BYTES)).partition(uploads.DATA)
        call.put_back(start)
        upload = uploads.parse_header(header + data)
        if isinstance(upload, uploads.SizeQuery):
            return uploads.send_it_all()
        if upload.size > most_bytes:
            return uploads.refused("that upload is too large")
        if name in self._arriving:
            return uploads.deferred("that file is arriving already")
        self._arriving.add(name)
        results = self._books.results
        try:
            # A client that missed our answer sends it again. The first stands.
            if not await off_loop(results.digest, name):
                await results.receive(name, count, upload, call.read)
            if name not in schedule.copies:
                await off_loop(results.remove, [name])
        except (Damaged, ConnectionError):
            return uploads.deferred("the file was damaged on its way")
        except KunturError as error:
            return uploads.refused(f"that upload {error}")
        except OSError as error:
            if self._is_awaited(name):
                self._warn(f"The project cannot store a volunteer's result: {error.strerror}")
            return uploads.deferred("the project cannot store it now")
        finally:
            self._arriving.remove(name)
        return uploads.accepted()

    def _is_awaited(self, name: str) -> bool:
        copy = self._books.schedule.copies.get(name)
        return bool(copy and copy.is_held)


def _xml(body: bytes) -> web.Response:
    return web.Response(body=body, content_type="text/xml")
