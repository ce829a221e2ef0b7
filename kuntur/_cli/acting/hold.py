from kuntur._cli.acting.action import REASON, Action, act, acting_syntax
from kuntur._cli.options import Option
from kuntur.v1.schedd_pb2 import ActRequest

SYNTAX = acting_syntax(
    "Keep jobs in the queue, but not running, until they are released. A running job is stopped, "
    "and starts again from the beginning.",
    [REASON, Option("s|ubcode", "the number to record as HoldReasonSubCode", "N")],
    ["12 -reason 'the input is being corrected'"],
)

_HOLD = Action(
    ActRequest.HOLD,
    "hold",
    done="held",
    wrong_status="has completed or been removed, and cannot be held",
    already="already held",
)


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    return act(_HOLD, arguments, prog, arguments.integer("subcode", least=-(2**31)) or 0)
