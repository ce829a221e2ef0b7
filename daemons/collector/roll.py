"""The rules of membership: who may invite and join as what, and the tokens that each then gets."""

import os
import re
from collections.abc import Iterator, Mapping, Set
from copy import copy
from hashlib import blake2b

from kuntur._errors import KunturError
from kuntur._pool.keys import TOKENS
from kuntur._rpc.identity import ADMINS_ROLES, USERS_ROLES, Identity, Role, Service
from kuntur._rpc.problems import Denied
from kuntur._rpc.tokens import Signer
from kuntur._text import excerpt
from kuntur.daemons.collector.grants import SKEW_SECONDS
from kuntur.v1.membership_pb2 import Grant, InviteRequest, JoinRequest

_DAY = 86400
_LONGEST_INVITATION = 30 * _DAY
_LIFETIMES = {
    Grant.EXECUTE: 3650 * _DAY,
    Grant.SUBMIT: 3650 * _DAY,
    Grant.USER: 365 * _DAY,
    Grant.ADMIN: 365 * _DAY,
}
# So that a pilot that says goodbye a little late, or by a slow clock, is still heard.
_OVERTIME = 3600
_MOST_GRANTS, _MOST_PER_USER = 200_000, 10_000
_NODE = re.compile(r"[a-z0-9][a-z0-9_.-]{0,199}")
_USER = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}")
_NODES = (Grant.EXECUTE, Grant.SUBMIT)
_READS = {Role.READ}
_TOKENS: dict[int, dict[str, Mapping[Service, Set[Role]]]] = {
    # Its jobs can read its reader's token, so that shows them no queue.
    Grant.EXECUTE: {"startd": TOKENS["startd"], "reader": {Service.COLLECTOR: _READS}},
    Grant.SUBMIT: {"schedd": TOKENS["schedd"], "reader": dict.fromkeys(Service, _READS)},
    Grant.USER: {"user": dict.fromkeys(Service, USERS_ROLES)},
    Grant.ADMIN: {"user": dict.fromkeys(Service, ADMINS_ROLES)},
}


class Roll:
    """A method returns the grants that it would add or change. `record` makes that so."""

    def __init__(self, grants: dict[str, Grant]) -> None:
        self._grants = grants

    def record(self, grants: list[Grant], now: float) -> None:
        self._grants |= {grant.id: grant for grant in grants}
        self._grants = {key: each for key, each in self._grants.items() if not _is_past(each, now)}

    def revoked(self) -> list[str]:
        return sorted(grant.id for grant in self._grants.values() if grant.revoked)

    def submit_nodes(self, now: float) -> list[str]:
        return [
            g.name for g in self._standing(now) if g.kind == Grant.SUBMIT and not g.is_invitation
        ]

    def of(self, caller: Identity) -> Grant:
        if (grant := self._grants.get(caller.grant)) is None or grant.revoked:
            raise Denied(
                f"the pool has no standing grant for {caller.name}",
                remedy="ask its admin for a new `kuntur invite` line",
            )
        return grant

    def visible_to(self, caller: Identity, now: float) -> list[Grant]:
        live = [grant for grant in self._grants.values() if grant.expires > now]
        return live if Role.ADMIN in caller.roles else [g for g in live if _is_of(g, caller.name)]

    def invite(self, caller: Identity, request: InviteRequest, now: float) -> Grant:
        kind, user = request.kind, request.user
        if kind not in _LIFETIMES:
            raise KunturError("the collector knows no such kind of member", remedy="upgrade it")
        if Role.ADMIN not in caller.roles:
            if kind != Grant.EXECUTE or user not in ("", caller.name):
                raise Denied(
                    f"{caller.name} is no admin, and may invite only execute nodes of their own",
                    remedy="run this as root on the central manager",
                )
            user = caller.name
        if user or kind not in _NODES:
            _check_user(user)
        if user and kind == Grant.SUBMIT:
            raise KunturError("a submit node cannot be kept to one user")
        if not 0 < request.seconds <= _LONGEST_INVITATION:
            raise KunturError("an invitation lasts from 1 second to 30 days")
        name, only_user = ("", user) if kind in _NODES else (user, "")
        self._check_room(only_user)
        return Grant(
            id=os.urandom(8).hex(),
            kind=kind,
            is_invitation=True,
            name=name,
            only_user=only_user,
            invited_by=caller.name,
            issued=int(now),
            expires=int(now) + request.seconds,
        )

    def join(self, caller: Identity, request: JoinRequest, taken: set[str], now: float) -> Grant:
        """`taken` has the names of the manager's own daemons."""
        invitation = self.of(caller)
        if not 16 <= len(request.nonce) <= 64:
            raise KunturError("a join needs a nonce of 16 to 64 bytes")
        grant_id = blake2b(request.nonce, digest_size=8, key=invitation.id.encode()).hexdigest()
        if grant_id in self._grants:
            return self.of(caller._replace(grant=grant_id))
        kind, name, only_user = invitation.kind, invitation.name, invitation.only_user
        if kind == Grant.EXECUTE and not only_user and request.only_user:
            only_user = _check_user(request.only_user)
        if kind in _NODES:
            # So that no user can take the name of a machine that has yet to join.
            suffix = f".{invitation.only_user}" if invitation.only_user else ""
            name = self._free_name(request.name, suffix, kind, taken, now)
        self._check_room(only_user)
        expires = int(now) + _LIFETIMES[kind]
        if request.until:
            expires = min(expires, max(request.until, int(now)) + _OVERTIME)
        return Grant(
            id=grant_id,
            kind=kind,
            name=name,
            only_user=only_user,
            invited_by=invitation.invited_by,
            issued=int(now),
            expires=expires,
        )

    def revoke(self, caller: Identity, which: str, now: float) -> list[Grant]:
        found = [g for g in self.visible_to(caller, now) if which in (g.id, g.name or None)]
        if not found:
            raise KunturError(
                f"{caller.name} sees no token with the id or name {excerpt(which)}",
                remedy="see `kuntur token list`",
            )
        # What a user has let in goes with them.
        if any(grant.kind not in _NODES and grant.name == which for grant in found):
            found += [g for g in self._grants.values() if _is_of(g, which) and g not in found]
        # An admin's open invitations would otherwise be their way back in.
        if any(grant.kind == Grant.ADMIN and grant.name == which for grant in found):
            live = self.visible_to(caller, now)
            found += [
                g for g in live if g.is_invitation and g.invited_by == which and g not in found
            ]
        revoked = [copy(grant) for grant in found]
        for grant in revoked:
            grant.revoked = grant.revoked or int(now)
        return revoked

    def _standing(self, now: float) -> Iterator[Grant]:
        return (g for g in self._grants.values() if g.expires > now and not g.revoked)

    def _free_name(self, wanted: str, suffix: str, kind: int, taken: set[str], now: float) -> str:
        if not _NODE.fullmatch(name := (wanted + suffix).lower()):
            remedy = "give --name with up to 200 letters, digits and the marks _ . -"
            raise KunturError(f"a node cannot be named {excerpt(name)}", remedy=remedy)
        if name in taken or any((g.name, g.kind) == (name, kind) for g in self._standing(now)):
            remedy = "give another with --name"
            if name not in taken:
                remedy += f", or if this is that machine, have `kuntur token revoke {name}` run"
            raise KunturError(f"the pool has a node named {name} already", remedy=remedy)
        return name

    def _check_room(self, user: str) -> None:
        theirs = sum(grant.only_user == user for grant in self._grants.values()) if user else 0
        if len(self._grants) >= _MOST_GRANTS or theirs >= _MOST_PER_USER:
            raise KunturError(
                f"a pool may have {_MOST_GRANTS:,} tokens, and one user's nodes {_MOST_PER_USER:,}",
                remedy="wait for some to expire",
            )


def invitation_token(grant: Grant, signer: Signer) -> str:
    identity = Identity(f"invitation {grant.id}", frozenset({Role.JOIN}), grant.id)
    return signer.token(identity, Service.COLLECTOR, grant.expires)


def tokens_for(grant: Grant, signer: Signer) -> Iterator[tuple[str, str]]:
    for holder, services in _TOKENS[grant.kind].items():
        # No user can have this name, and so own a job under it.
        name = f"anyone on {grant.name}" if holder == "reader" else grant.name
        for service, roles in services.items():
            identity = Identity(name, frozenset(roles), grant.id, grant.only_user)
            yield f"{holder}-to-{service}", signer.token(identity, service, grant.expires)


def _is_past(grant: Grant, now: float) -> bool:
    return grant.expires + (SKEW_SECONDS if grant.revoked else 0) <= now


def _is_of(grant: Grant, user: str) -> bool:
    if grant.kind in _NODES:
        return grant.only_user == user == grant.invited_by
    return grant.kind == Grant.USER and grant.name == user


def _check_user(name: str) -> str:
    if not _USER.fullmatch(name):
        remedy = "give a login name of letters, digits and the marks _ . -"
        raise KunturError(f"{excerpt(name)} is not a user's name", remedy=remedy)
    return name
