from kuntur._cli.acting.action import REASON, Action, act, acting_syntax
from kuntur.v1.schedd_pb2 import ActRequest

SYNTAX = acting_syntax("Let held jobs run.", [REASON], ["12.3", "-all"])

_NOT_HELD = "not held to be released"
_RELEASE = Action(ActRequest.RELEASE, "release", "released", _NOT_HELD, _NOT_HELD)


def main(argv: list[str], prog: str) -> int:
    return act(_RELEASE, SYNTAX.parse(argv, prog), prog)
