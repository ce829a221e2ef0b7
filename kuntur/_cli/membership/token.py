import os
import time

from kuntur._cli.listing.table import MISSING, Column, table
from kuntur._cli.membership.times import moment, seconds
from kuntur._cli.options import DIR, Option, Syntax, usage_error
from kuntur._client.membership import MembershipClient
from kuntur._pool.directory import find_pool
from kuntur._text import counted
from kuntur.v1.membership_pb2 import Grant

SYNTAX = Syntax(
    "list | revoke ID-OR-NAME | renew",
    "See and end the rights of those who have been invited to a shared pool.\n\n"
    "list shows each invitation, node and person. revoke puts one out at once, and cuts off its "
    "connections. renew replaces the pool's signing key, and with it every running daemon's tokens "
    "and TLS key, without stopping anything.",
    [
        Option(
            "grace",
            "for renew: how long a node or a person who is away has to come back, and so get new "
            "tokens (default: 30d)",
            "TIME",
        ),
        DIR,
    ],
    ["list", "revoke node7.example.org", "renew --grace 5m"],
    dashes="--",
)


def _kind(grant: Grant) -> str:
    kind = Grant.Kind.Name(grant.kind).lower() if grant.kind in Grant.Kind.values() else MISSING
    return f"{kind}-invitation" if grant.is_invitation else kind


_COLUMNS = [
    Column[Grant]("ID", lambda grant: grant.id),
    Column[Grant]("KIND", _kind),
    Column[Grant]("NAME", lambda grant: grant.name or MISSING),
    Column[Grant]("ONLY_USER", lambda grant: grant.only_user or MISSING),
    Column[Grant]("INVITED_BY", lambda grant: grant.invited_by),
    Column[Grant]("EXPIRES", lambda grant: "revoked" if grant.revoked else moment(grant.expires)),
]


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    if arguments.has("grace") and arguments.words != ["renew"]:
        raise usage_error("only renew takes --grace", prog)
    client = MembershipClient(find_pool(arguments.value("dir"), os.environ))
    match arguments.words:
        case ["list"]:
            _show(client.grants())
        case ["revoke", which]:
            _show(revoked := client.revoke(which))
            print(f"{counted(len(revoked), 'token')} revoked.")
        case ["renew"]:
            client.renew_keys(grace := seconds(arguments, "grace", "30d"))
            print(f"The keys are renewed. Earlier tokens work until {moment(time.time() + grace)}.")
        case _:
            raise usage_error("say what to do: list, revoke with one id or name, or renew", prog)
    return 0


def _show(grants: list[Grant]) -> None:
    ordered = sorted(grants, key=lambda grant: (_kind(grant), grant.name, grant.issued))
    print(*table(_COLUMNS, ordered, gap="  "), sep="", end="")
