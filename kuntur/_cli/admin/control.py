"""What `on`, `off` and `restart` share."""

from typing import Literal

from kuntur._cli.admin.startds import ALL, NAME, Startds, named, one_of, own_startd, say, short_name
from kuntur._cli.options import DIR, Arguments, Option
from kuntur._cli.selection import chosen_pool
from kuntur._client.connection import PATIENCE_SECONDS, NoPool
from kuntur._errors import KunturError
from kuntur._pool.door import knock, order_master
from kuntur._pool.locks import running_pid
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
    if running_pid(pool, "master") is None:
        raise NoPool(pool)
    master = knock(pool, "master", PATIENCE_SECONDS)
    startds = Startds(pool, prog)
    about_startds = not daemons or bool({"master", "startd"} & set(daemons))
    others: list[str] = []
    here = not words
    if words or arguments.has("all"):
        own = [own_startd(pool)] if "startd" in master["daemons"] else []
        ours = {form(name).lower() for name in (master["name"], *own) for form in (str, short_name)}
        foreign = [word for word in words if word.lower() not in ours]
        here = here or len(foreign) < len(words)
        if foreign and (command == "on" or not about_startds):
            raise KunturError(
                f"{excerpt(foreign[0])} is not this pool's master",
                remedy="start it on its own machine" if command == "on" else "leave out the name",
            )
        collector = master["daemons"].get("collector", {"off": True})
        if foreign:
            others = startds.whole(startds.find(foreign))
        elif not words and about_startds and command != "on" and not collector["off"]:
            others = startds.whole(startds.every())
        others = [name for name in others if name not in own]
    # They go first, as the collector carries their orders and may be about to stop.
    for name in others:
        shut_down = Instruction.ShutDown(restart=command == "restart")
        how = Manner.Value(manner.upper())
        if startds.instruct(Instruction(startd=name, manner=how, shut_down=shut_down)):
            say(f"Sent {_what(command, 'startd', manner)} to startd {name}")
    if here:
        ordered = daemons or (["master"] if command == "restart" else [])
        order_master(pool, command, ordered, manner, PATIENCE_SECONDS)
        where = f"master {master['name']}" if words or arguments.has("all") else "local master"
        for daemon in daemons or [""]:
            say(f"Sent {_what(command, daemon, manner)} to {where}")
    return int(startds.failed)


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
