from kuntur._cli.acting.action import REASON, Action, act, acting_syntax
from kuntur._cli.options import Option
from kuntur.v1.schedd_pb2 import ActRequest

SYNTAX = acting_syntax(
    "Remove jobs from the queue, stopping those that are running.",
    [REASON, Option("f|orcex", "drop jobs that are already removed (state X) at once")],
    ["12 13.0", "-constraint 'JobStatus == 5'"],
)

_REMOVE = Action(
    ActRequest.REMOVE,
    "remove",
    done="marked for removal",
    wrong_status="cannot be removed in its present state",
    already="already marked for removal",
)
_FORCE = Action(
    ActRequest.FORCE_REMOVE,
    "remove",
    done="removed locally (remote state unknown)",
    wrong_status="not in `X' state to be forcibly removed",
    already="already marked for forced removal",
)


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    return act(_FORCE if arguments.has("forcex") else _REMOVE, arguments, prog)
