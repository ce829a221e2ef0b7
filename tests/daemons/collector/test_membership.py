"""Who may invite and join as what, and what a node that has joined may then say."""

import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.keys import create_keys, stored_trust
from kuntur._rpc.ads import to_wire
from kuntur._rpc.identity import Identity, Role
from kuntur._rpc.problems import Denied
from kuntur.classad._ad import Ad
from kuntur.daemons.collector.authority import Authority
from kuntur.daemons.collector.grants import GrantStore
from kuntur.daemons.collector.rights import Rights
from kuntur.daemons.collector.roll import Roll
from kuntur.v1.collector_pb2 import AdChange, Attachment, Instruction, Mail, MatchOutcome
from kuntur.v1.membership_pb2 import Grant, InviteRequest, JoinRequest, RevokeRequest
from tests.daemons.ads import job_ad

ROOT = Identity("root", frozenset({Role.ADMIN}))
ADA = Identity("ada", frozenset({Role.SUBMIT}))
NODE = Identity("node", frozenset({Role.EXECUTE}), "1")
QUEUE = Identity("queue", frozenset({Role.DAEMON}), "2")


class Desk:
    def __init__(self):
        self.roll, self.now = Roll({}), 1000

    def _keep(self, *grants):
        self.roll.record(list(grants), self.now)
        return grants[0]

    def invite(self, by=ROOT, kind=Grant.EXECUTE, user="", seconds=60):
        request = InviteRequest(kind=kind, user=user, seconds=seconds)
        return self._keep(self.roll.invite(by, request, self.now))

    def join(self, invitation, name="node", nonce=None, **more):
        caller = Identity("invitation", frozenset({Role.JOIN}), invitation.id)
        request = JoinRequest(nonce=(nonce or name).encode().ljust(16), name=name, **more)
        return self._keep(self.roll.join(caller, request, {"manager"}, self.now))

    def revoke(self, which, by=ROOT):
        self._keep(*self.roll.revoke(by, which, self.now))


def test_a_name_is_one_nodes_until_that_is_revoked_or_expires():
    desk = Desk()
    first = desk.join(invitation := desk.invite(seconds=9000), until=2000)
    assert desk.join(invitation) == first
    for name in ("NODE", "manager"):
        with pytest.raises(KunturError, match="already"):
            desk.join(invitation, name, "another")
    assert desk.join(desk.invite(kind=Grant.SUBMIT)).name == "node"
    desk.now = first.expires
    second = desk.join(invitation, nonce="later")
    desk.revoke(second.id)
    assert desk.roll.revoked() == [second.id]
    with pytest.raises(Denied):
        desk.join(invitation, nonce="later")
    assert desk.join(invitation, nonce="again").name == "node"


@pytest.mark.parametrize("name", ["", "a@b", "a/b", "a#b", "a b", "a\n", "$(X)", "x" * 201])
def test_a_node_has_a_plain_name(name):
    desk = Desk()
    with pytest.raises(KunturError, match="cannot be named"):
        desk.join(desk.invite(), name, "nonce")


def test_a_node_is_kept_to_one_user_by_its_invitation_or_else_by_its_own_word():
    desk = Desk()
    assert desk.join(desk.invite(), "a").only_user == ""
    assert desk.join(desk.invite(), "b", only_user="bob").only_user == "bob"
    pilot = desk.join(desk.invite(ADA), "c", only_user="bob")
    assert (pilot.name, pilot.only_user) == ("c.ada", "ada")


@pytest.mark.parametrize(
    "wish", [{"user": "bob"}, {"kind": Grant.SUBMIT}, {"kind": Grant.ADMIN, "user": "ada"}]
)
def test_a_user_cannot_invite_for_others_or_above_themselves(wish):
    with pytest.raises(Denied):
        Desk().invite(ADA, **wish)


def test_a_user_sees_and_revokes_only_their_own():
    desk = Desk()
    theirs, other = desk.invite(ADA), desk.join(desk.invite(user="ada"))
    assert desk.roll.visible_to(ADA, desk.now) == [theirs]
    with pytest.raises(KunturError, match="sees no token"):
        desk.revoke(other.id, ADA)
    desk.revoke(theirs.id, ADA)
    with pytest.raises(Denied):
        desk.join(theirs)


def test_an_admins_open_invitations_go_with_them_but_not_the_nodes_that_joined():
    desk = Desk()
    desk.join(desk.invite(kind=Grant.ADMIN, user="eve"))
    eve = ROOT._replace(name="eve")
    spare, node = desk.invite(eve, Grant.ADMIN, "alias"), desk.join(desk.invite(eve), "hers")
    roots = desk.invite()
    desk.revoke("eve")
    assert {spare.id, node.id, roots.id} & set(desk.roll.revoked()) == {spare.id}


def test_a_revocation_is_kept_while_a_slow_clock_would_take_the_token(tmp_path):
    desk, store = Desk(), GrantStore(tmp_path / "db")
    node = desk.join(desk.invite(), until=2000)
    revoked = desk.roll.revoke(ROOT, "node", desk.now)
    for late, kept in ((2 * 86400 - 1, [node.id]), (2 * 86400, [])):
        desk.roll.record(revoked, node.expires + late)
        store.save(revoked, {}, node.expires + late)
        assert desk.roll.revoked() == list(store.load()[0]) == kept


def test_a_revocation_whose_caller_has_gone_is_done_before_the_next_change(tmp_path):
    create_keys(pool := PoolDirectory(tmp_path))
    pool.public.mkdir()
    daemon, server = SimpleNamespace(pool=pool, name="manager"), Mock()
    authority = Authority(daemon, server, "", lambda trust: None)
    rpcs, call = server.add.call_args.args[1], SimpleNamespace(caller=ROOT)

    async def revoke_and_hang_up():
        reply = await rpcs["Invite"](InviteRequest(kind=Grant.EXECUTE, seconds=60), call)
        revoking = asyncio.create_task(rpcs["Revoke"](RevokeRequest(which=reply.grant.id), call))
        await asyncio.sleep(0)
        revoking.cancel()
        async with authority._changing:
            assert stored_trust(pool).revoked == [reply.grant.id]

    asyncio.run(revoke_and_hang_up())


def test_grants_and_old_keys_are_stored_until_they_expire(tmp_path):
    desk = Desk()
    node = desk.join(invitation := desk.invite(user="ada"))
    GrantStore(tmp_path / "db").save([invitation, node], {b"old": 2000}, desk.now)
    store = GrantStore(tmp_path / "db")
    assert store.load() == ({invitation.id: invitation, node.id: node}, {b"old": 2000})
    store.save([], {}, 2000)
    assert store.load() == ({node.id: node}, {})


def advertise(caller, mailbox, ad_type, name, **texts):
    rights = Rights(caller, Attachment(mailbox=mailbox))
    texts = {"Name": f'"{name}"'} | texts
    change = AdChange(kind=AdChange.WHOLE, type=ad_type, name=name, set=to_wire(texts))
    rights.check_change(change)
    rights.check_ad(change, ad := Ad(texts))
    return ad


def test_a_node_advertises_its_own_ads():
    assert advertise(NODE, "startd/node", "machine", "slot1_1@node", ParentSlotName='"slot1@node"')
    assert advertise(QUEUE, "schedd/queue", "demand", "queue#1", DemandSchedd='"queue"')
    assert advertise(QUEUE, "schedd/queue", "submitter", "ada@x/queue", ScheddName='"queue"')


@pytest.mark.parametrize(
    ("caller", "mailbox", "ad_type", "name", "texts"),
    [
        (NODE, "startd/other", "machine", "slot1@other", {}),
        (NODE, "startd/node", "machine", "slot1@other", {}),
        (NODE, "startd/node", "machine", "slot1@other@node", {}),
        (NODE, "startd/node", "machine", "slot1@node", {"Name": '"slot1@other"'}),
        (NODE, "startd/node", "machine", "slot1_1@node", {"ParentSlotName": '"slot1@other"'}),
        (NODE, "startd/node", "machine", "slot1_1@node", {"ParentSlotName": "Name"}),
        (NODE, "startd/node", "machine", "slot1@node", {"A = 1\nB": "1"}),
        (NODE, "startd/node", "machine", "slot1@node", {"Big": "1" * (1 << 20)}),
        (NODE, "startd/node", "scheduler", "node", {}),
        (NODE, "schedd/node", "scheduler", "node", {}),
        (QUEUE, "negotiator/queue", "negotiator", "queue", {}),
        (QUEUE, "schedd/other", "scheduler", "other", {}),
        (QUEUE, "schedd/queue", "machine", "slot1@queue", {}),
        (QUEUE, "schedd/queue", "demand", "other#1", {"DemandSchedd": '"queue"'}),
        (QUEUE, "schedd/queue", "demand", "queue#1", {"DemandSchedd": '"other"'}),
        (QUEUE, "schedd/queue", "submitter", "ada@x/queue", {"ScheddName": '"other"'}),
    ],
)
def test_a_node_speaks_for_no_other(caller, mailbox, ad_type, name, texts):
    with pytest.raises(Denied):
        advertise(caller, mailbox, ad_type, name, **texts)


def test_a_submit_node_cannot_instruct_a_startd():
    rights = Rights(QUEUE, Attachment(mailbox="schedd/queue"))
    rights.check_mail(Mail(outcome=MatchOutcome(id="1")))
    with pytest.raises(Denied):
        rights.check_mail(Mail(instruction=Instruction(id="1")))


def test_a_node_of_one_user_matches_no_others_job_whatever_it_says():
    pilot = NODE._replace(only_user="ada")
    slot = advertise(pilot, "startd/node", "machine", "slot1@node", Requirements="false || true")
    accepts = [slot.is_true("Requirements", job_ad(Owner=f'"{each}"')) for each in ("ada", "bob")]
    assert accepts == [True, False]


def test_what_the_first_shared_pools_stored_still_opens(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as db:
        db.executescript(
            (Path(__file__).parents[2] / "data/stored/grants-format-1.sql").read_text()
        )
    grants, old_keys = GrantStore(tmp_path / "db").load()
    assert (grants["a1"].is_invitation, grants["a1"].only_user) == (True, "ada")
    assert (grants["b2"].kind, grants["b2"].name) == (Grant.SUBMIT, "login")
    assert (Roll(grants).revoked(), old_keys) == (["b2"], {b"an old key": 5000})

    stored = '{"kind": "execute", "name": "n.ada", "collector": "cm:9618", "only_user": "ada"}'
    (tmp_path / "membership.json").write_text(stored)
    assert PoolDirectory(tmp_path).membership() == ("execute", "n.ada", "cm:9618", "ada")
