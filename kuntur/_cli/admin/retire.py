"""`kuntur retire`: the call with which an autoscaler takes back an idle node."""

import time

from kuntur._cli.admin.startds import Startds, describe, say
from kuntur._cli.options import DIR, Syntax
from kuntur._cli.selection import chosen_pool
from kuntur._client.connection import PATIENCE_SECONDS
from kuntur._errors import KunturError
from kuntur.v1.collector_pb2 import Instruction

SYNTAX = Syntax(
    "[MACHINE]",
    "Have a startd leave the pool and exit for good, but only if it is idle. It checks and leaves "
    "in one step, so no job can start in between. With no name, this is the pool's own startd.\n\n"
    "The exit status is 0 if the node has left, 2 if it is busy, and 1 for an error.",
    [DIR],
    ["node7"],
    dashes="--",
)

_BUSY = 2


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    startds = Startds(chosen_pool(arguments), prog)
    name, *more = startds.whole(startds.chosen(arguments))
    if more:
        raise KunturError(f"both {name} and {more[0]} are named", remedy="name one startd")
    instruction = Instruction(startd=name, only_if_idle=True, shut_down=Instruction.ShutDown())
    try:
        answer = startds.collector.instruct(instruction)
    except KunturError:
        # So that a script may safely ask again.
        if not startds.has_left(name):
            raise
    else:
        if answer.refusal:
            say(f"The startd {name} stays: {answer.refusal}")
            for job in answer.jobs:
                say(f"  {describe(job)}")
            return _BUSY
    deadline = time.monotonic() + PATIENCE_SECONDS
    while startds.slots(name):
        if time.monotonic() > deadline:
            raise KunturError(f"the startd {name} agreed to leave, but is still listed")
        time.sleep(0.05)
    say(f"The startd {name} has left the pool.")
    return 0
