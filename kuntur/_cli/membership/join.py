import time
from functools import partial

from kuntur._cli.messages import warn
from kuntur._cli.options import DIR, Arguments, Option, Syntax, usage_error
from kuntur._cli.pool.shims import write_shims
from kuntur._cli.pool.starting import CONFIG, config_file, run_pool
from kuntur._client.collector import CollectorClient
from kuntur._client.membership import Invitation
from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory, pool_to_start
from kuntur._pool.joining import join_pool
from kuntur._pool.membership import Kind, Membership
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
        DIR,
    ],
    ["cm.example.org:9618 MIIBbz...", "--from invitation.txt --config desktop.conf"],
    dashes="--",
)

_LISTING_SECONDS = 20
_LISTED_AS = {Kind.SUBMIT: ("schedd", "Scheduler"), Kind.EXECUTE: ("startd", "Machine")}


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    invitation, environ = _invitation(arguments, prog), user_environment()
    pool = pool_to_start(arguments.value("dir"), environ, shared=True)
    config = config_file(arguments)
    membership, warnings = join_pool(pool, invitation, arguments.value("name"), config, environ)
    warn([*warnings, *prepare_pool(pool, None, environ)])
    if membership.kind is Kind.USER:
        write_shims(pool)
        print(printable(f"You are {membership.name} in the pool at {membership.collector}. Next:"))
        print(printable(f'  eval "$({pool.command("env")})"'), "  kuntur status", sep="\n")
    else:
        welcome = partial(_welcome, pool, membership)
        run_pool(pool, environ, welcome, detach=not arguments.has("foreground"))
    return 0


def _invitation(arguments: Arguments, prog: str) -> Invitation:
    if (file := arguments.value("from")) is None:
        return Invitation.parse(" ".join(arguments.words))
    if arguments.words:
        raise usage_error("give the invitation as words or with --from, but not both", prog)
    text = read_standard_input("invitation") if file == "-" else read_text(file, "invitation")
    return Invitation.parse(text)


def _welcome(pool: PoolDirectory, membership: Membership) -> None:
    role = "a submit node" if membership.kind is Kind.SUBMIT else "an execute node"
    only = f", for the jobs of {membership.only_user} alone" if membership.only_user else ""
    lines = [
        f"{membership.name} is {role} of the pool at {membership.collector}{only}.",
        f"Stop it with `{pool.command('down')}`, and start it with `{pool.command('up')}`.",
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
