"""Which of the pool's schedds a command line names."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor

from kuntur._cli.messages import warn
from kuntur._cli.options import Arguments
from kuntur._cli.selection import chosen_pool
from kuntur._client.schedd import ScheddClient
from kuntur._client.ways import by_token, is_local, listed_schedds
from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory
from kuntur._rpc.identity import Service

# How long each of many is waited for, and how many are waited for at once.
_PATIENCE_SECONDS = 3.0
_AT_ONCE = 64
_JOB_COMMAND = re.compile(r"`kuntur (q|why|history|qedit|prio|rm|hold|release|vacate_job)(?=[ `])")


def schedd_names(arguments: Arguments, options: tuple[str, ...] = ("name",)) -> list[str]:
    names = [name.strip() for option in options for name in arguments.values(option)]
    # An unset shell variable must not stand for this host's own schedd.
    if not all(names):
        raise KunturError("the name after -name is empty", remedy="see `kuntur status -schedd`")
    return list(dict.fromkeys(names))


def schedd_name(arguments: Arguments, options: tuple[str, ...] = ("name",)) -> str:
    name, *more = schedd_names(arguments, options) or [""]
    if more:
        raise KunturError("-name is given more than once", remedy="name one schedd at a time")
    return name


def chosen_schedd(arguments: Arguments) -> ScheddClient:
    return ScheddClient(chosen_pool(arguments), schedd_name(arguments))


def every_schedd(pool: PoolDirectory) -> list[ScheddClient]:
    """Those that answer, in order of name. Each of the others gets a warning."""
    # This host's own is not listed for a moment after it, or the collector, restarts.
    names = [""] if is_local(pool, Service.SCHEDD) else []
    if membership := pool.membership():
        by_token(pool, membership, Service.SCHEDD)
        names += (name for name in listed_schedds(pool) if not is_local(pool, Service.SCHEDD, name))
    if not names:
        raise KunturError("the pool lists no schedd", remedy="see `kuntur status -schedd`")
    schedds = [ScheddClient(pool, name, _PATIENCE_SECONDS if names[1:] else None) for name in names]
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        calls = [threads.submit(schedd.connection.about, "name") for schedd in schedds]
    answering = {}
    for schedd, call in zip(schedds, calls, strict=True):
        try:
            answering[call.result()] = schedd
        except KunturError as error:
            if len(schedds) == 1:
                raise
            warn_unlisted(schedd, error)
    if not answering:
        raise KunturError("no schedd answers", remedy=f"see `{pool.command('doctor')}`")
    return [answering[name] for name in sorted(answering)]


def warn_unlisted(schedd: ScheddClient, error: KunturError) -> None:
    cause = f"jobs of {schedd.name or 'this host'} are not listed: {error.cause}"
    warn([KunturError(cause, remedy=error.remedy)])


def addressed(advice: str, schedd: ScheddClient) -> str:
    """Without -name, a command that we suggest would act on another schedd's job of that id."""
    if not schedd.name:
        return advice
    return _JOB_COMMAND.sub(
        lambda command: f"{command[0]} -name {shlex.quote(schedd.name)}", advice
    )
