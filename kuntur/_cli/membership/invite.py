import os
import shlex

from kuntur._cli.membership.times import moment, seconds
from kuntur._cli.messages import complain
from kuntur._cli.options import DIR, Option, Syntax, usage_error
from kuntur._client.membership import MembershipClient, checked_address
from kuntur._pool.directory import find_pool
from kuntur.v1.membership_pb2 import Grant

SYNTAX = Syntax(
    "",
    "Print the `kuntur join` line that lets machines or a person into a shared pool. Without "
    "options it is for execute nodes. Until it expires it can be used any number of times, so pass "
    "it on as you would a password. Any user can invite execute nodes for their own jobs.",
    [
        Option("execute", "for machines that run jobs"),
        Option("submit", "for machines with a queue, that their users submit to"),
        Option("user", "for a person who submits from a machine with no daemons", "NAME"),
        Option("admin", "likewise, for one who also runs the pool", "NAME"),
        Option("only-user", "for execute nodes that are to run only this owner's jobs", "NAME"),
        Option("lifetime", "how long the line works: up to 30d (default: 1h)", "TIME"),
        Option("address", "where the others reach this pool, if not at its own address", "HOST"),
        DIR,
    ],
    ["", "--submit", "--user ada --lifetime 2d"],
    dashes="--",
)

_KINDS = {
    "execute": (Grant.EXECUTE, "each machine that is to run jobs"),
    "only-user": (Grant.EXECUTE, "each machine that is to run jobs"),
    "submit": (Grant.SUBMIT, "each machine that users are to submit from"),
    "user": (Grant.USER, "that person's machine, as that person"),
    "admin": (Grant.ADMIN, "that person's machine, as that person"),
}


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    chosen = [use for use in arguments.given if use.name in _KINDS]
    if len({_KINDS[use.name] for use in chosen}) > 1 or sum(len(use.values) for use in chosen) > 1:
        raise usage_error("an invitation is for one kind of machine, or for one person", prog)
    kind, where = _KINDS[chosen[0].name if chosen else "execute"]
    user = "".join(value for use in chosen for value in use.values)
    if arguments.has("only-user") and not user:
        raise usage_error("--only-user has an empty name", prog)
    lifetime, address = seconds(arguments, "lifetime", "1h"), arguments.value("address")
    if address is not None:
        checked_address(address)
    pool = find_pool(arguments.value("dir"), os.environ)
    invitation, grant = MembershipClient(pool).invite(kind, lifetime, user)
    if address is not None:
        port = int(invitation.address.rpartition(":")[2])
        invitation = invitation._replace(address=checked_address(address, port))
    only = f" They will run only the jobs of {grant.only_user}." if grant.only_user else ""
    complain(f"Run this by {moment(grant.expires)} on {where}.{only}")
    print(shlex.join(["kuntur", "join", *invitation.words]))
    return 0
