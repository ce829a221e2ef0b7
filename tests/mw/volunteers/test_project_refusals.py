"""What the server does with requests that no client should make."""

import asyncio
import errno
import os
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from kuntur._boinc.markup import text
from kuntur._mw.command import STDOUT
from kuntur._mw.volunteers import connections
from tests.mw.volunteers.fake_host import FakeHost, fetch, packed, texts, upload_body
from tests.mw.volunteers.served import script, served, until

GOOD = packed(b"", b"right")


@pytest.fixture
async def site(folder, tmp_path):
    """A host holds the only task. Whatever a test does, it can still finish it."""
    folder.set(max_output_bytes=1000)
    async with served(folder.path, script(tmp_path, "one")) as desk:
        host = folder.host()
        task = await host.take()
        yield SimpleNamespace(desk=desk, host=host, task=task, url=host.url)
        await host.finish(task, b"right")
        assert await until(lambda: desk.results) == {"one": {STDOUT: b"right"}}
        assert not desk.news


class Caller:
    """A connection on which a test sends what it likes."""

    async def dial(self, url):
        place = urlsplit(url)
        self.path = place.path
        self.reader, self.writer = await asyncio.open_connection(place.hostname, place.port)
        return self

    async def begin(self, url, size, start=b"", headers=""):
        await self.dial(url)
        head = f"POST {self.path} HTTP/1.1\r\nHost: x\r\nContent-Length: {size}\r\n{headers}\r\n"
        self.writer.write(head.encode() + start)
        return self

    async def heard(self, end=None):
        """Up to `end`, or else until the server hangs up."""
        try:
            with suppress(ConnectionError):
                return await (self.reader.readuntil(end) if end else self.reader.read())
            return b""
        finally:
            self.writer.close()


async def test_an_unknown_account_is_refused_on_its_opening_alone(site):
    opening = FakeHost(site.url, "guess").request().ljust(1024)
    caller = await Caller().begin(f"{site.url}scheduler", 4 << 20, opening)
    assert b"Invalid or missing account key" in await caller.heard(b"</scheduler_reply>")


async def test_a_request_that_is_too_large_is_refused_unread(site):
    caller = await Caller().begin(f"{site.url}scheduler", 16 << 20)
    assert b" 400 " in await caller.heard(b"is over 4 MB")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda body: b"",
        lambda body: b"\0\xff" * 1000,
        lambda body: body[:-30],
        lambda body: b'<!DOCTYPE a [<!ENTITY b "c">]>' + body,
        lambda body: body.replace(b"<host_info>", b"<a>" * 100),
        lambda body: body.replace(b"<p_ncpus>4", b"<p_ncpus>nan"),
    ],
)
async def test_malformed_xml_is_refused(site, spoil):
    status, answer = await fetch(f"{site.url}scheduler", spoil(site.host.request()))
    assert status == 400 and answer.startswith(b"The request ")


async def test_a_host_of_another_platform_is_told_so_and_gets_no_work(site, tmp_path):
    site.desk.project.add(script(tmp_path, "two"))
    reply = await FakeHost(site.url, site.host.key, "windows_x86_64").call(wanted=1)
    assert "run only on" in text(reply, "message") and not texts(reply, "result")


async def test_names_that_were_never_given_out_are_acknowledged_and_ignored(site):
    for name in ("../project.sqlite", "<&>", ""):
        assert texts(await site.host.report(name), "result_ack/name") == [name or None]


async def test_only_sealed_paths_are_served(site):
    sealed = [site.task.program_url, *site.task.input_urls.values()]
    assert [(await fetch(url))[0] for url in sealed] == [200] * 3
    unsealed = [url[:-32] + seal for url in sealed for seal in ("", "0" * 32, "%ff")]
    for url in (*unsealed, f"{site.url}project.sqlite", f"{site.url}input/..%2f..%2fx/y"):
        assert (await fetch(url))[0] == 404


async def test_an_upload_that_was_not_asked_for_is_refused_unread(site):
    ours = site.task.upload_url
    for url in (ours[:-32] + "0" * 32, ours.replace("/1016/", "/9999/"), f"{site.url}upload"):
        caller = await Caller().begin(url, 100, headers="Expect: 100-continue\r\n")
        answer = await caller.heard(b"</data_server_reply>")
        assert b"not asked for" in answer and b"Continue" not in answer


async def test_an_upload_that_is_too_large_is_refused_unread(site):
    caller = await Caller().begin(site.task.upload_url, 1 << 40)
    assert b"too large" in await caller.heard(b"</data_server_reply>")
    assert await site.task.upload(bytes(1001)) == -1


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (upload_body(packed(b"")), -1),
        (upload_body(packed(b"", b"one", b"too many")), -1),
        (upload_body(packed(b"") + b"\xff" * 8), -1),
        (upload_body(GOOD, size=-1), -1),
        (upload_body(packed(b"", b"wrong"), checksum="0" * 32), 1),
        (upload_body(GOOD)[:-1], 1),
    ],
)
async def test_a_damaged_upload_leaves_nothing(site, folder, body, status):
    assert (await site.task.post(body))[0] == status
    assert not folder.uploads()


async def test_the_first_upload_stands(site):
    query = b"<data_server_request><get_file_size>out</get_file_size></data_server_request>"
    assert await site.task.post(query) == (0, "")
    assert await site.task.post(upload_body(GOOD), expect100=True) == (0, "")
    assert await site.task.upload(b"second thoughts") == 0


async def test_an_upload_after_its_report_is_refused(folder, tmp_path):
    folder.set(quorum=2)
    async with served(folder.path, script(tmp_path, "one")):
        host = folder.host()
        await host.finish(task := await host.take(), b"right")
        assert await task.upload(b"wrong") == -1


async def test_a_copy_has_one_upload_at_a_time_and_a_broken_one_leaves_nothing(folder, tmp_path):
    async with served(folder.path, script(tmp_path, "one")):
        task, body = await folder.host().take(), upload_body(packed(b"", bytes(9000)))
        caller = await Caller().begin(task.upload_url, len(body), body[:-1])
        await until(folder.uploads)
        assert await task.post(body) == (1, "that file is arriving already")
        caller.writer.close()
        await until(lambda: not folder.uploads())


async def test_an_upload_that_cannot_be_stored_is_put_off(site, monkeypatch):
    def full_disk(_descriptor):
        raise OSError(errno.ENOSPC, "No space left")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        assert await site.task.upload(b"right") == 1
    assert "No space left" in site.desk.news.pop()


async def test_slow_callers_are_cut_off(site, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(connections, "STRANGER_SECONDS", 0.05)
        patch.setattr(connections, "IDLE_SECONDS", 0.05)
        callers = [
            await Caller().dial(site.url),
            await Caller().begin(f"{site.url}scheduler", 5000, b"<"),
            await Caller().begin(site.task.upload_url, 500, b"<"),
        ]
        assert [await caller.heard() for caller in callers] == [b""] * 3


async def test_the_oldest_stranger_makes_way_for_a_new_caller(site, monkeypatch):
    monkeypatch.setattr(connections, "STRANGER_SECONDS", 3600)
    monkeypatch.setattr(connections, "MOST_CONNECTIONS", 3)
    body, expect = upload_body(GOOD), "Expect: 100-continue\r\n"
    known = await Caller().begin(site.task.upload_url, len(body), headers=expect)
    await known.reader.readuntil(b"Continue")
    oldest, *others = [await Caller().dial(site.url) for _ in range(3)]
    assert await oldest.heard() == b""
    assert (await fetch(site.url))[0] == 200
    known.writer.write(body)
    assert b"<status>0<" in await known.heard()
    for caller in others:
        caller.writer.close()


async def test_one_account_cannot_take_every_connection(site, folder, monkeypatch):
    monkeypatch.setattr(connections, "MOST_CONNECTIONS", 12)
    monkeypatch.setattr(connections, "FAIR_CONNECTIONS", 2)
    url, size = f"{site.url}scheduler", 1 << 20
    opening = folder.host("eve").request().ljust(1024)
    slow = [await Caller().begin(url, size, opening) for _ in range(7)]
    answers = [asyncio.create_task(caller.heard(b"\r\n")) for caller in slow]
    assert b" 503 " in await next(asyncio.as_completed(answers, timeout=30))
    other = await Caller().begin(url, size, folder.host("bob").request().ljust(size))
    assert b"<user_name>bob<" in await asyncio.wait_for(other.heard(), 30)
    assert sum(not answer.cancel() for answer in answers) == 1


async def test_what_is_not_http_is_refused_quietly(site, caplog, capsys):
    caller = await Caller().dial(site.url)
    caller.writer.write(b"\x16\x03\x01 hello\r\n\r\n")
    assert b" 400 " in await caller.heard()
    assert not caplog.records and not capsys.readouterr().err


async def test_a_request_that_was_begun_before_its_key_was_revoked_is_refused(folder, tmp_path):
    async with served(folder.path, script(tmp_path, "one")):
        eve = folder.host("eve")
        body = eve.request(wanted=1).ljust(2000)
        caller = await Caller().begin(f"{eve.url}scheduler", len(body), body[:-1])
        await eve.call()
        folder.revoke("eve")
        await eve.call()
        caller.writer.write(body[-1:])
        assert b"Invalid or missing account key" in await caller.heard()


async def test_callers_who_hang_up_leave_only_so_many_requests_waiting(folder, monkeypatch):
    monkeypatch.setattr(connections, "MOST_REQUESTS", 3)
    waiting, settings = [], folder.set()

    async def stalled(call):
        waiting.append(call)
        await asyncio.Event().wait()

    async with connections.listening(settings, stalled, print):
        for count in range(3):
            caller = await Caller().begin(settings.url, 0)
            await until(lambda count=count: len(waiting) > count)
            caller.writer.close()
        assert (await fetch(settings.url))[0] == 503
