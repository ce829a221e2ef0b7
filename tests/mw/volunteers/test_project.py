"""A task's way through the real server, to a fake host and back."""

import asyncio
import shutil
import socket

import aiohttp
import pytest

from kuntur._boinc.markup import number, parse, text
from kuntur._boinc.project.logins import password_hash
from kuntur._daemon.database import DiskTrouble
from kuntur._errors import KunturError
from kuntur._mw.command import STDERR, STDOUT
from kuntur._mw.volunteers import books, project, reception
from kuntur._mw.volunteers.roster import Roster
from kuntur._mw.volunteers.store import Store
from tests.mw.volunteers.fake_host import FakeHost, fetch, texts
from tests.mw.volunteers.served import Desk, new_input, script, served, until


async def test_a_task_goes_out_and_its_outputs_come_back(folder, tmp_path):
    data = new_input(tmp_path / "data", bytes(range(256)) * 3000)
    command = script(tmp_path, "one", inputs={"data": data}, outputs=[STDOUT, STDERR, "z/out"])
    async with served(folder.path, command) as desk:
        host = folder.host()
        assert f"<scheduler>{host.url}scheduler<".encode() in (await fetch(desk.project.url))[1]
        task = await host.take()
        assert await fetch(task.input_urls[data.digest]) == (200, data.path.read_bytes())
        large = b"<data>\n\0" * 300_000
        reply = await host.finish(task, b"said", large, stderr=b"warned")
        assert texts(reply, "result_ack/name") == [task.name]
        await until(lambda: desk.results and not folder.uploads())
    assert desk.results == {"one": {STDOUT: b"said", STDERR: b"warned", "z/out": large}}
    assert desk.by == {"one": "ada's host 1"}


async def test_a_quorum_compares_every_output_but_stderr(folder, tmp_path):
    folder.set(quorum=2)
    async with served(folder.path, script(tmp_path, "one", outputs=["a", "b"])) as desk:
        for name, outputs in {"eve": [b"12", b"3"], "ada": [b"1", b"23"]}.items():
            host = folder.host(name)
            await host.finish(await host.take(), *outputs, stderr=name.encode())
        last = folder.host("bob")
        task = await last.take()
        assert not desk.results
        await last.finish(task, b"1", b"23", stderr=b"bob")
        assert await until(lambda: desk.results) == {"one": {"a": b"1", "b": b"23"}}


async def test_only_a_pools_key_is_trusted_whatever_a_host_calls_itself(folder, tmp_path):
    folder.set(quorum=2)
    async with served(folder.path, script(tmp_path, "one")) as desk:
        pool, copycat = folder.host("lab", is_pool=True), folder.host("eve")
        await pool.call()
        copycat.id, copycat.name = pool.id, pool.name
        await copycat.call()
        assert copycat.id != pool.id
        task = await pool.take()
        assert await task.upload(b"right") == 0
        copycat.id = pool.id
        await copycat.report(task.name, state=3)
        await pool.report(task.name)
        assert await until(lambda: desk.results) == {"one": {STDOUT: b"right"}}


@pytest.mark.parametrize(
    ("state", "log", "reason"),
    [
        (5, "noise\nkuntur-failed: code 3%3A %1B[2J\n", "code 3: \\x1b[2J"),
        (3, "<message>\nexceeded\ndisk limit</message>", "exceeded disk limit"),
        (5, "", "the host sent no output"),
    ],
)
async def test_a_task_that_keeps_failing_ends_with_the_reason(folder, tmp_path, state, log, reason):
    async with served(folder.path, script(tmp_path, "one")) as desk:
        for host in map(folder.host, ["ada", "bob", "cy"]):
            await host.report((await host.take()).name, state, log)
        assert (await until(lambda: desk.failures))["one"].endswith(f": {reason}")


async def test_the_last_task_is_handed_over_and_then_its_copy_is_aborted(folder, tmp_path):
    folder.set(deadline_seconds=1, estimated_seconds=1)
    command = script(tmp_path, "one")
    host = folder.host()
    async with served(folder.path, command, pool_workers=1) as desk:
        task = await host.take()
        assert await until(lambda: desk.handed_over) == ["one"]
        desk.project.withdraw(command)
        desk.project.withdraw(command)
        assert texts(await host.call(), "result_abort/name") == [task.name]
        assert await task.upload(b"late") == -1
        await host.report(task.name)
    assert not desk.results


async def test_work_in_hand_outlasts_a_killed_master(folder, tmp_path):
    """The copy of the folder is what kill -9 would leave at that moment."""
    commands = [script(tmp_path, label) for label in ("reported", "uploaded", "running")]
    host, left = folder.host(), tmp_path / "left"

    class Stalled(Desk):
        async def accept(self, *_result):
            """It never gets as far as recording the result."""

    async with served(folder.path, *commands, desk=Stalled()):
        reported, uploaded, running = [await host.take() for _ in commands]
        await uploaded.upload(b"2")
        await host.finish(reported, b"1")
        shutil.copytree(folder.path, left)
    (left / "uploads/stray").mkdir()
    async with served(left) as desk:
        assert (await fetch(running.input_urls["manifest"]))[0] == 503
        await host.report(uploaded.name)
        await host.finish(running, b"3")
        for command in commands:
            desk.project.add(command)
        await until(lambda: len(desk.results) == 3)
    assert [desk.results[each.label][STDOUT] for each in commands] == [b"1", b"2", b"3"]
    assert host.id == 1 and not list((left / "uploads").iterdir())


async def test_no_reply_comes_before_its_commit(folder, tmp_path, monkeypatch):
    def full_disk(*_arguments):
        raise DiskTrouble("the disk is full")

    monkeypatch.setattr(books, "_RETRY_SECONDS", 0.01)
    async with served(folder.path, script(tmp_path, "one")) as desk:
        with monkeypatch.context() as patch:
            patch.setattr(Store, "commit", full_disk)
            taking = asyncio.create_task(folder.host().take())
            assert await until(lambda: desk.news) == ["Volunteers must wait: the disk is full"]
            assert not taking.done()
        task, store = await taking, Store(folder.path)
        assert [copy.name for copy in store.copies()] == [task.name]
        store.close()


async def test_a_revoked_accounts_tasks_go_to_others(folder, tmp_path):
    async with served(folder.path, script(tmp_path, "one")) as desk:
        eve, ada = folder.host("eve"), folder.host("ada")
        task = await eve.take()
        folder.revoke("eve")
        assert text(await eve.call(), "message").startswith("Invalid or missing account key")
        assert await task.upload(b"wrong") == -1
        await ada.finish(await ada.take(), b"right")
        assert await until(lambda: desk.results) == {"one": {STDOUT: b"right"}}


async def test_a_host_is_no_longer_trusted_once_its_account_is_a_volunteers(folder):
    async with served(folder.path):
        old = folder.host("lab", is_pool=True)
        await old.call()
        folder.revoke("lab")
        new = folder.host("lab")
        new.id = old.id
        assert number(await new.call(), "hostid") == old.id + 1


async def test_the_manager_logs_in_with_a_name_and_the_key(folder):
    async with served(folder.path):
        host = folder.host("ada")
        _, page = await fetch(f"{host.url}get_project_config.php")
        assert text(parse(page, "project_config"), "master_url") == host.url
        lookup = f"{host.url}lookup_account.php?email_addr=ada&passwd_hash="
        _, page = await fetch(lookup + password_hash("ada", "wrong"))
        assert number(parse(page, "error"), "error_num") == -206
        _, page = await fetch(lookup + password_hash("Ada", host.key))
        attached = FakeHost(host.url, text(parse(page, "account_out"), "authenticator"))
        assert text(await attached.call(), "user_name") == "ada"


async def test_behind_a_proxy_hosts_are_given_the_public_address(folder, tmp_path):
    folder.set(public_url="https://example.invalid/boinc/")
    async with served(folder.path, script(tmp_path, "one")) as desk:
        host = folder.host()
        url = (await host.take()).program_url
        assert url.startswith(desk.project.url) and desk.project.url.endswith("invalid/boinc/")
        for kept in ("", "boinc/"):
            assert (await fetch(url.replace(desk.project.url, host.url + kept)))[0] == 200


@pytest.mark.parametrize("content", [b"tampered", b"original, and more", b"o", None])
async def test_an_input_that_has_changed_fails_its_tasks(folder, tmp_path, content):
    data = new_input(tmp_path / "data", b"original")
    commands = [script(tmp_path, "reads", inputs={"data": data}), script(tmp_path, "other")]
    async with served(folder.path, *commands) as desk:
        task = await folder.host().take()
        data.path.unlink() if content is None else data.path.write_bytes(content)
        with pytest.raises(aiohttp.ClientPayloadError):
            await fetch(task.input_urls[data.digest])
    assert list(desk.failures) == ["reads"]
    assert f"{data.path} {'has changed' if content else 'cannot be read'}" in desk.failures["reads"]


async def test_a_master_lingers_until_a_host_has_heard_and_gives_it_no_more(
    folder, tmp_path, monkeypatch
):
    async def call_when_awaited():
        await until(lambda: desk.news)
        return await host.call(wanted=1)

    monkeypatch.setattr(project, "LINGER_SECONDS", 3600)
    host, command = folder.host(), script(tmp_path, "one")
    async with served(folder.path, command, script(tmp_path, "two")) as desk:
        task = await host.take()
        desk.project.withdraw(command)
        calling = asyncio.create_task(call_when_awaited())
    reply = await calling
    assert (texts(reply, "result_abort/name"), host.held) == ([task.name], {})


async def test_a_master_does_not_linger_for_ever(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(project, "LINGER_SECONDS", 0.1)
    monkeypatch.setattr(reception, "_PATIENCE_SECONDS", 3600)
    monkeypatch.setattr(Roster, "_interval", lambda *_: 0)
    async with served(folder.path, command := script(tmp_path, "one")) as desk:
        await folder.host().take()
        desk.project.withdraw(command)
    assert "to tell volunteers to stop" in desk.news[0]


async def test_a_master_that_fails_does_not_linger(folder, tmp_path, monkeypatch):
    async def fail_with_a_copy_out():
        async with served(folder.path, command, desk=desk):
            await folder.host().take()
            desk.project.withdraw(command)
            raise LookupError

    monkeypatch.setattr(project, "LINGER_SECONDS", 3600)
    desk, command = Desk(), script(tmp_path, "one")
    with pytest.raises(LookupError):
        await fail_with_a_copy_out()
    assert not desk.news


async def test_if_the_project_breaks_its_tasks_fail_and_do_not_hang(folder, tmp_path, monkeypatch):
    def damaged(_store):
        raise KunturError("it is damaged")

    async def serve():
        async with served(folder.path, script(tmp_path, "early"), desk=desk):
            await until(lambda: desk.failures)
            desk.project.add(script(tmp_path, "late"))
            await until(lambda: "late" in desk.failures)

    monkeypatch.setattr(Store, "changed_accounts", damaged)
    desk = Desk()
    with pytest.raises(KunturError, match="damaged"):
        await serve()
    assert desk.failures["early"] == "the project has stopped: it is damaged"


async def test_a_second_master_a_busy_port_and_a_missing_folder_are_refused(folder, tmp_path):
    async def refusal(path):
        with pytest.raises(KunturError) as raised:
            async with served(path):
                pass
        return str(raised.value)

    async with served(folder.path):
        assert "another master is serving" in await refusal(folder.path)
        assert number(await folder.host().call(), "hostid") == 1
    with socket.create_server(("127.0.0.1", folder.set().port)):
        assert "cannot listen on 127.0.0.1:" in await refusal(folder.path)
    assert "there is no project here" in await refusal(tmp_path)


async def test_it_says_when_accounts_are_too_few_for_the_quorum(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(project, "QUIET_SECONDS", 0)
    folder.set(quorum=2)
    ada = folder.host()
    async with served(folder.path, script(tmp_path, "one")) as desk:
        await until(lambda: desk.news)
        for host in ada, folder.host("bob"):
            await host.finish(await host.take(), b"right")
        await until(lambda: desk.results)
    [news] = desk.news
    assert "quorum of 2 needs 1 more account." in news
