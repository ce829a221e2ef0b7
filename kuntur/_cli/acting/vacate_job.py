from kuntur._cli.acting.action import Action, act, acting_syntax
from kuntur._cli.options import Option
from kuntur.v1.schedd_pb2 import ActRequest

SYNTAX = acting_syntax(
    "Stop running jobs, which go back to waiting for a machine and then start again.",
    [Option("f|ast", "kill them at once, with no time to tidy up")],
    ["12.3"],
)


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    fast = arguments.has("fast")
    done = "fast-vacated" if fast else "vacated"
    action = Action(
        ActRequest.VACATE_FAST if fast else ActRequest.VACATE,
        "vacate",
        done,
        wrong_status=f"not running to be {done}",
        already="already being vacated",
    )
    return act(action, arguments, prog)
