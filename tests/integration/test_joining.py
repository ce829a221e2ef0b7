"""Inviting, joining, revoking and renewing, with real daemons."""

import datetime
import os
import time

import pytest

from kuntur._client.membership import Invitation
from kuntur._pool import certificates
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.joining import join_pool
from kuntur._pool.keys import create_keys
from kuntur._rpc.identity import Identity, Role, Service
from kuntur._rpc.tokens import Signer
from tests.integration.pools import wait_for
from tests.integration.shared import NO_JOBS, shared_pool

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def manager(tmp_path_factory):
    with shared_pool(tmp_path_factory.mktemp("shared"), NO_JOBS) as manager:
        yield manager


def refusal(host, *words, **options):
    done = host.run(*words, check=False, **options)
    assert done.returncode == 1
    return done.stderr


def test_a_node_joins_with_one_line_and_is_put_out_with_another(manager):
    node, line = manager.host("node", "START = false"), manager.invite()
    # As it might come in a mail.
    said = node.join(f"\ufeff  {line[:200]}\r\n{line[200:]}\r\n").stdout
    assert "node is an execute node" in said and manager.lists("node")
    assert not {"signing.key", "ca.key"} & {path.name for path in node.path.glob("*/*")}
    assert "slot1@node" in node.run("status").stdout
    assert "lacks the role admin" in refusal(node, "drain", "node")
    assert (
        "has a node named node already"
        in manager.host("twin").join(line, "--name", "Node", check=False).stderr
    )

    node.down()
    node.run("up", "--detach")
    assert wait_for(lambda: manager.lists("node"))[0].evaluate("Start") is False

    listing = manager.run("token", "list").stdout
    assert " execute " in listing and "\n\n" not in listing
    manager.run("token", "revoke", "node")
    manager.await_absence("node")
    said = refusal(node, "status")
    assert "'anyone on node' has been revoked" in said and "reader-to-collector.token" in said
    entries = [(each["event"], each["what"]) for each in manager.audited()]
    assert {("action", "Invite"), ("action", "Join"), ("action", "Revoke")} <= set(entries)
    assert ("refusal", "Instruct") in entries and line.split()[-1][-40:] not in str(
        manager.audited()
    )

    node.down()
    node.join(line)
    assert manager.lists("node")
    node.down()


def test_a_person_joins_and_may_invite_only_nodes_of_their_own(manager):
    ada = manager.joined("laptop", "--user", "ada")
    assert "may invite only execute nodes" in refusal(ada, "invite", "--admin", "ada")
    assert "sees no token" in refusal(ada, "token", "revoke", "node")
    assert "lists no schedd" in refusal(ada, "q")
    pilot = manager.host("pilot")
    pilot.join(ada.run("invite").stdout)
    [slot] = manager.lists("pilot")
    assert (slot.string("Name"), slot.string("OnlyUser")) == ("slot1@pilot.ada", "ada")
    manager.run("token", "revoke", "ada")
    manager.await_absence("pilot")
    assert "has been revoked" in refusal(ada, "status")
    pilot.down()


def test_a_bad_invitation_says_what_is_wrong(manager, tmp_path):
    good = Invitation.parse(manager.invite())
    create_keys(other := PoolDirectory(tmp_path))

    def token(keys, seconds):
        identity = Identity("invitation 1", frozenset({Role.JOIN}), "1")
        signer = Signer((keys / "signing.key").read_bytes())
        return signer.token(identity, Service.COLLECTOR, time.time() + seconds)

    cases = {
        "cut short or damaged": " ".join(good.words)[:-5],
        "not from the CA": good._replace(ca=(other.keys / "ca.pem").read_bytes()),
        "'invitation 1' was not signed by this pool": good._replace(token=token(other.keys, 60)),
        "and the daemon's clock says": good._replace(token=token(manager.directory.keys, -60)),
    }
    stranger = manager.host("stranger")
    for words, line in cases.items():
        line = line if isinstance(line, str) else " ".join(line.words)
        assert words in stranger.join(line, check=False).stderr
    assert not stranger.directory.keys.exists()


def test_a_certificate_that_is_out_of_date_shows_the_clock(manager):
    keys, line = manager.directory.keys, manager.invite()
    key, certificate = certificates.load_pair(keys, Service.COLLECTOR)
    public, ago = certificates.public_pem(key), datetime.timedelta(days=-1)
    (keys / "collector.pem").write_bytes(certificates.certify(keys, Service.COLLECTOR, public, ago))
    try:
        said = manager.host("late").join(line, check=False).stderr
    finally:
        (keys / "collector.pem").write_bytes(certificate)
    assert "has expired, by this machine's clock" in said


def test_a_node_that_a_restored_manager_does_not_know_joins_again(manager):
    node, invitation = manager.host("latecomer"), Invitation.parse(manager.invite())

    def join(name):
        return join_pool(node.directory, invitation, name, None, {})

    join("latecomer")
    assert [each.cause for each in join("other").warnings] == [
        "this node keeps its name, latecomer"
    ]
    token = node.directory.token_file("startd", "collector")
    identity = Identity("lost", frozenset({Role.READ, Role.EXECUTE}), "unrecorded")
    signer = Signer((manager.directory.keys / "signing.key").read_bytes())
    token.write_text(signer.token(identity, Service.COLLECTOR, time.time() + 600))
    assert join("returned").membership.name == "returned"


def test_keys_renew_with_no_stop_and_then_the_old_ones_are_refused(manager):
    nodes = manager.joined("worker"), manager.joined("queue", "--submit")
    ada = manager.joined("desk", "--user", "ada")
    files = [
        nodes[0].directory.token_file("startd", "collector"),
        nodes[1].directory.token_file("schedd", "collector"),
        nodes[1].directory.keys / "schedd.key",
        manager.directory.keys / "collector.key",
    ]
    before, pids = (
        [file.read_bytes() for file in files],
        (nodes[0].pid("startd"), nodes[1].pid("schedd")),
    )
    manager.run("token", "renew")
    wait_for(lambda: not {file.read_bytes() for file in files} & set(before), "renewal")

    os.utime(users := ada.directory.token_file("user", "collector"), (0, 0))
    old = users.read_text()
    ada.run("q")
    assert users.read_text() != old
    assert pids == (nodes[0].pid("startd"), nodes[1].pid("schedd"))
    assert manager.lists("worker") and manager.lists("queue", "Scheduler")

    manager.run("token", "renew", "--grace", "0")
    assert "its key has been retired" in refusal(ada, "status")
    manager.await_absence("worker")
    manager.run("status")
