import time
from functools import partial

from kuntur._cli.messages import warn
from kuntur._cli.options import DIR, Arguments, Option, Syntax, usage_error
from kuntur._cli.pool.shims import write_shims
from kuntur._cli.pool.starting import CONFIG, SERVICE, config_file, is_served, run_pool, run_service
from kuntur._client.collector import CollectorClient
from kuntur._client.membership import Invitation
from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory, pool_to_start
from kuntur._pool.joining import join_pool
from kuntur._pool.membership import Kind, Membership
from kuntur._pool.service import PoolService
from kuntur._pool.setup import prepare_pool
from kuntur._rpc import user_environment
from kuntur._text import printable, read_standard_input, read_text
from kuntur.classad._values import literal

SYNTAX = Syntax(
    "[ADDRESS CODE]",
    "Join a shared pool, with the line that `kuntur invite` printed, and start this node's daemon. "
    "As root, the node serves every user, and otherwise only one. From then on, `kuntur up` and "
    "`kuntur down` start and stop it. A person's invitation starts nothing: it lets your commands "
    "reach the pool.",
    [
        Option("from", "read the line from a file, or with - from standard input", "FILE"),
        Option("name", "the node's name in the pool (default: this machine's)", "NAME"),
        CONFIG,
        Option("foreground", "run until Ctrl-C, as in a container or a batch job"),
        SERVICE,
        DIR,
    ],
    ["cm.example.org:9618 MIIBbz...", "--from invitation.txt --config desktop.conf"],
    dashes="--",
)

_LISTING_SECONDS = 20
_LISTED_AS = {Kind.SUBMIT: ("schedd", "Scheduler"), Kind.EXECUTE: ("startd", "Machine")}


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    if arguments.has("service") and arguments.has("foreground"):
        raise usage_error("give --service or --foreground, but not both", prog)
    invitation, environ = _invitation(arguments, prog), user_environment()
    pool = pool_to_start(arguments.value("dir"), environ, shared=True)
    config = config_file(arguments)
    service = PoolService(pool, environ, config) if arguments.has("service") else None
    membership = _node_of(pool, invitation) if is_served(pool, service, environ) else None
    if membership is None:
        membership, warnings = join_pool(pool, invitation, arguments.value("name"), config, environ)
        warn([*warnings, *prepare_pool(pool, None, environ)])
    if membership.kind is Kind.USER:
        write_shims(pool)
        print(printable(f"You are {membership.name} in the pool at {membership.collector}. Next:"))
        print(printable(f'  eval "$({pool.command("env")})"'), "  kuntur status", sep="\n")
        if service:
            warn([KunturError("no service was installed, as a person's invitation starts nothing")])
    elif service:
        run_service(pool, service, environ, partial(_welcome, pool, membership, ""))
    else:
        stop = f"Stop it with `{pool.command('down')}`, and start it with `{pool.command('up')}`."
        welcome = partial(_welcome, pool, membership, stop)
        run_pool(pool, environ, welcome, detach=not arguments.has("foreground"))
    return 0


def _invitation(arguments: Arguments, prog: str) -> Invitation:
    if (file := arguments.value("from")) is None:
        return Invitation.parse(" ".join(arguments.words))
    if arguments.words:
        raise usage_error("give the invitation as words or with --from, but not both", prog)
    text = read_standard_input("invitation") if file == "-" else read_text(file, "invitation")
    return Invitation.parse(text)


def _node_of(pool: PoolDirectory, invitation: Invitation) -> Membership | None:
    """The running folder's membership, if the invitation would leave that as it is."""
    membership = pool.membership()
    if membership and membership.kind in _LISTED_AS and membership.collector == invitation.address:
        is_same_pool = (pool.keys / "ca.pem").read_bytes().split() == invitation.ca.split()
        return membership if is_same_pool else None
    return None


def _welcome(pool: PoolDirectory, membership: Membership, stop: str) -> None:
    role = "a submit node" if membership.kind is Kind.SUBMIT else "an execute node"
    only = f", for the jobs of {membership.only_user} alone" if membership.only_user else ""
    lines = [
        f"{membership.name} is {role} of the pool at {membership.collector}{only}.",
        *([stop] if stop else []),
    ]
    if trouble := _why_unlisted(pool, membership):
        warn([KunturError(trouble, remedy=f"it keeps trying; see the logs in {pool.path}")])
    print(*map(printable, lines), sep="\n", flush=True)


def _why_unlisted(pool: PoolDirectory, membership: Membership) -> str:
    daemon, ad_type = _LISTED_AS[membership.kind]
    ours = f"Mailbox == {literal(f'{daemon}/{membership.name}')}"
    collector, deadline = CollectorClient(pool), time.monotonic() + _LISTING_SECONDS
    try:
        while not list(collector.query(ad_type, ours, ["Name"], limit=1)):
            if time.monotonic() > deadline:
                return f"the pool does not list this node after {_LISTING_SECONDS} s"
            time.sleep(0.05)
    except KunturError as error:
        return error.cause
    return ""
