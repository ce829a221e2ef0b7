"""What `on`, `off` and `restart` share."""

import time
from typing import Literal

from kuntur._cli.admin.startds import ALL, NAME, Startds, named, one_of, own_startd, say, short_name
from kuntur._cli.options import DIR, Arguments, Option
from kuntur._cli.selection import chosen_pool
from kuntur._client.connection import PATIENCE_SECONDS, NoPool
from kuntur._client.ways import is_local
from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.door import NoAnswer, knock, order_master
from kuntur._pool.locks import running_pid
from kuntur._rpc.identity import Service
from kuntur._text import excerpt
from kuntur.v1.collector_pb2 import Instruction, Manner

Command = Literal["on", "off", "restart"]

MASTER = Option("m|aster", "the master itself, after all its daemons")
MANNERS = [
    Option("g|raceful", "jobs have their retirement time, and then are evicted (the default)"),
    Option("pe|aceful", "jobs run to their end"),
    Option("f|ast", "jobs are killed at once"),
]
TARGETS = [
    Option("start|d", "the startd"),
    Option("sc|hedd", "the schedd"),
    Option("col|lector", "the collector"),
    Option("neg|otiator", "the negotiator"),
    Option("dae|mon sub|system", "the daemon of this name", "DAEMON"),
    NAME,
    ALL,
    DIR,
]

_DAEMONS = ("master", "startd", "schedd", "collector", "negotiator")
# HTCondor's names for its commands.
_ENDINGS = {"graceful": "", "peaceful": "-Peacefully", "fast": "-Fast"}


def control(command: Command, arguments: Arguments, prog: str) -> int:
    manner = one_of(arguments, _ENDINGS, "graceful")
    daemons = _daemons(arguments, command)
    words = named(arguments)
    pool = chosen_pool(arguments)
    startds = Startds(pool, prog)
    about_startds = not daemons or bool({"master", "startd"} & set(daemons))
    is_member = not is_local(pool, Service.COLLECTOR)
    if running_pid(pool, "master") is None:
        if not (is_member and about_startds and (words or arguments.has("all"))):
            raise NoPool(pool)
        for name in startds.whole(startds.chosen(arguments)):
            _tell_startd(startds, name, command, manner)
        return int(startds.failed)
    master = knock(pool, "master", PATIENCE_SECONDS)
    host = master["name"].lower()
    elsewhere = [word for word in words if word.lower() not in (host, short_name(host))]
    here = not words or len(elsewhere) < len(words)
    collector = master["daemons"].get("collector", {"off": not is_member})
    if elsewhere and not about_startds:
        raise KunturError(
            f"{excerpt(elsewhere[0])} has no {daemons[0]} of this pool's master",
            remedy="run this on that host, with no name",
        )
    names: list[str] = []
    if elsewhere:
        names = elsewhere if collector["off"] else startds.whole(startds.find(elsewhere))
    elif arguments.has("all") and about_startds and command != "on" and not collector["off"]:
        names = startds.whole(startds.every())
    own = own_startd(pool) if names and "startd" in master["daemons"] else None
    # They go first, as the collector carries their orders and may be about to stop.
    for name in names:
        if name != own:
            _tell_startd(startds, name, command, manner)
    # A node that may not order the others is not the only one to stop.
    if is_member and startds.failed:
        return 1
    if own in names and not here:
        here, daemons = True, ["master" if "master" in daemons else "startd"]
    if here:
        ordered = daemons or (["master"] if command == "restart" else [])
        order_master(pool, command, ordered, manner, PATIENCE_SECONDS)
        where = f"master {master['name']}" if words or arguments.has("all") else "local master"
        for daemon in daemons or [""]:
            say(f"Sent {_what(command, daemon, manner)} to {where}")
        if command == "on":
            _wait_until_up(pool, daemons or list(master["daemons"]))
    return int(startds.failed)


def _wait_until_up(pool: PoolDirectory, daemons: list[str]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while daemons:
        try:
            knock(pool, daemons[0], PATIENCE_SECONDS)
            daemons = daemons[1:]
        except NoAnswer as silence:
            if time.monotonic() > deadline:
                raise KunturError(silence.cause, remedy=f"see `{pool.command('health')}`") from None
            time.sleep(0.05)


def _tell_startd(startds: Startds, name: str, command: Command, manner: str) -> None:
    """For one that is not this master's."""
    if command == "on":
        startds.fail(f"{excerpt(name)} is not this master's; start it on its own machine")
        return
    shut_down = Instruction.ShutDown(restart=command == "restart")
    how = Manner.Value(manner.upper())
    if startds.instruct(Instruction(startd=name, manner=how, shut_down=shut_down)):
        say(f"Sent {_what(command, 'startd', manner)} to startd {name}")


def _daemons(arguments: Arguments, command: Command) -> list[str]:
    names = [use.name for use in arguments.given if use.name in _DAEMONS]
    names += [word.lower() for word in arguments.values("daemon")]
    for name in names:
        if name not in _DAEMONS:
            raise KunturError(
                f"there is no daemon {excerpt(name)}", remedy=f"name one of {', '.join(_DAEMONS)}"
            )
    if command == "on" and "master" in names:
        raise KunturError("the master cannot start itself", remedy="run `kuntur up`")
    return list(dict.fromkeys(names))


def _what(command: Command, daemon: str, manner: str) -> str:
    name = "Restart"
    if command != "restart":
        name = f"{'Spawn' if command == 'on' else 'Kill'}-{'Daemon' if daemon else 'All-Daemons'}"
    return f'"{name}{_ENDINGS[manner]}" command' + (f' for "{daemon}"' if daemon else "")
