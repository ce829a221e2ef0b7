"""Making a folder a member of a shared pool."""

import os
import shutil
import time
from collections.abc import Mapping
from typing import NamedTuple

import grpc

from kuntur._client.connection import Metadata
from kuntur._client.membership import Invitation, ask_to_join, call_once_reached
from kuntur._config.knobs import StartdSettings
from kuntur._config.values import fill
from kuntur._errors import KunturError
from kuntur._files import replace_file
from kuntur._pool import certificates
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.membership import Kind, Membership
from kuntur._pool.papers import store_papers
from kuntur._pool.setup import claimed, record_membership, write_config
from kuntur._pool.sharing import check_may_be_opened
from kuntur._rpc.identity import Service
from kuntur._rpc.problems import Denied
from kuntur._rpc.streams import greeting
from kuntur._users import user_name
from kuntur.v1.membership_pb2 import Grant, JoinRequest, RenewRequest
from kuntur.v1.membership_pb2_grpc import MembershipStub

_KINDS = {
    Grant.EXECUTE: Kind.EXECUTE,
    Grant.SUBMIT: Kind.SUBMIT,
    Grant.USER: Kind.USER,
    Grant.ADMIN: Kind.USER,
}
_NOTEWORTHY_SKEW = 60
_CHECK_SECONDS = 5


class Joined(NamedTuple):
    membership: Membership
    warnings: list[KunturError]


def join_pool(
    pool: PoolDirectory,
    invitation: Invitation,
    name: str | None,
    extra_config: str | None,
    environ: Mapping[str, str],
) -> Joined:
    """A member in good standing stays the member that it is, so a script can repeat this."""
    check_may_be_opened(pool)
    with claimed(pool):
        before = pool.membership()
        if pool.keys.exists() and (before is None or before.kind is Kind.MANAGER):
            raise KunturError(
                f"{pool.path} holds a pool of its own", remedy="name a new folder with --dir"
            )
        belongs = before is not None and _still_belongs(pool, before, invitation)
        # Faulty settings must show before the name is taken.
        write_config(pool, before, extra_config, environ)
        if before and belongs:
            record_membership(pool, before := before._replace(collector=invitation.address))
            return Joined(before, _name_is_kept(before, name))
        config = pool.read_config(environ, "STARTD")
        tls_key = certificates.private_pem(certificates.new_tls_key())
        request = JoinRequest(
            name=name or config.setting("FULL_HOSTNAME").strip(),
            only_user="" if os.geteuid() == 0 else user_name(),
            until=fill(StartdSettings, config).end_of_life or 0,
            public_key=certificates.public_pem(tls_key),
            greeting=greeting(),
        )
        papers = ask_to_join(invitation, request)
        grant = papers.grant
        membership = Membership(_KINDS[grant.kind], grant.name, invitation.address, grant.only_user)
        record_membership(pool, membership)
        for folder in (pool.keys, pool.public):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(mode=0o700)
        store_papers(pool, papers, tls_key)
        # Last, as it says that the rest is there.
        replace_file(pool.keys / "ca.pem", invitation.ca)
        return Joined(membership, _skew(papers.greeting.time))


def _still_belongs(pool: PoolDirectory, membership: Membership, invitation: Invitation) -> bool:
    try:
        ca = (pool.keys / "ca.pem").read_bytes()
        token = pool.token_file(membership.holder, Service.COLLECTOR).read_text()
    except FileNotFoundError:
        return False
    if ca.split() != invitation.ca.split():
        raise KunturError(
            f"{pool.path} belongs to another pool, at {membership.collector}",
            remedy="name a new folder with --dir, or remove this one",
        )
    if membership.kind is Kind.USER:
        return False  # They have come for a new year's tokens, and no name stands in the way.
    try:
        call_once_reached(invitation._replace(token=token), _check_grant, patience=0)
    except KunturError as error:
        # With the manager away, the daemons start, and wait for it.
        return not isinstance(error, Denied)
    return True


def _check_grant(channel: grpc.Channel, auth: Metadata) -> None:
    """Any call tests the token. This one also fails if a restored manager has no record of it."""
    key = certificates.private_pem(certificates.new_tls_key())
    request = RenewRequest(public_key=certificates.public_pem(key))
    MembershipStub(channel).Renew(request, timeout=_CHECK_SECONDS, metadata=auth)


def _name_is_kept(membership: Membership, wanted: str | None) -> list[KunturError]:
    if not wanted or membership.name in (
        wanted.lower(),
        f"{wanted}.{membership.only_user}".lower(),
    ):
        return []
    remedy = f"to rename it, have `kuntur token revoke {membership.name}` run, and join again"
    return [KunturError(f"this node keeps its name, {membership.name}", remedy=remedy)]


def _skew(theirs: float) -> list[KunturError]:
    if abs(ahead := time.time() - theirs) < _NOTEWORTHY_SKEW:
        return []
    how = f"{abs(ahead):.0f} s {'ahead of' if ahead > 0 else 'behind'}"
    remedy = "set it, or the times in logs and ads will disagree"
    return [KunturError(f"this machine's clock is {how} the central manager's", remedy=remedy)]
