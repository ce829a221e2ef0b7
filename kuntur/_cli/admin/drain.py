"""`kuntur drain`, which is also condor_drain."""

import time

from kuntur._cli.admin.startds import ALL, NAME, REFUSED, Startds, describe, one_of, say, span
from kuntur._cli.options import DIR, Arguments, Option, Syntax
from kuntur._cli.selection import chosen_pool
from kuntur._client.connection import PATIENCE_SECONDS
from kuntur._errors import KunturError
from kuntur.v1.collector_pb2 import Answer, Instruction, Manner

SYNTAX = Syntax(
    "[MACHINE]...",
    "Empty these machines, or else this pool's own startd, and say which jobs will be evicted and "
    "when. A machine then takes no job, even after a restart, until the drain is cancelled.",
    [
        Option("g|raceful", "jobs have their retirement time, and then are evicted (the default)"),
        Option("q|uick", "jobs get their soft signal now, and their time to vacate"),
        Option("f|ast", "jobs are killed at once"),
        Option("pe|aceful", "jobs run to their end"),
        Option("rea|son", "why, for the slots' DrainReason", "TEXT"),
        Option("resu|me-on-completion", "take jobs again once the machine is empty"),
        Option("ex|it-on-completion", "have the startd exit for good once the machine is empty"),
        Option("dry|-run", "only say what would be evicted"),
        Option("w|ait", "return only when the machine is empty"),
        Option("ca|ncel", "end a drain or a rest, so that the machine takes jobs again"),
        NAME,
        ALL,
        DIR,
    ],
    ["-dry-run node7", "-peaceful -wait -reason 'new disk' node7", "-cancel node7"],
    refused={
        **REFUSED,
        "rest|art-on-completion": "use `kuntur restart -startd -peaceful`",
        "rec|onfig-on-completion": "use -wait, and then `kuntur reconfig`",
        "req|uest-id": "leave it out, as a machine has one drain at a time",
        "ch|eck": "use -dry-run",
        "start": "",
    },
)

_MANNERS = ("graceful", "quick", "fast", "peaceful")
_RESUME, _EXIT = "resume-on-completion", "exit-on-completion"
_MAX_REASON = 2000
_POLL_SECONDS = 0.2


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    instruction = _instruction(arguments)
    startds = Startds(chosen_pool(arguments), prog)
    accepted = []
    for name in startds.whole(startds.chosen(arguments)):
        instruction.startd = name
        if answer := startds.instruct(instruction):
            _report(instruction, answer)
            accepted.append(name)
    if arguments.has("wait"):
        for name in accepted:
            if trouble := _wait(startds, name, instruction.drain):
                startds.fail(trouble)
            else:
                say(f"The startd {name} is drained.")
    return int(startds.failed)


def _instruction(arguments: Arguments) -> Instruction:
    one_of(arguments, ("dry-run", "wait"))
    if arguments.has("cancel"):
        one_of(arguments, ("cancel", *_MANNERS, _RESUME, _EXIT, "reason", "wait", "dry-run"))
        return Instruction(cancel_drain=Instruction.CancelDrain())
    then = one_of(arguments, (_RESUME, _EXIT))
    reason = arguments.value("reason") or "by command"
    if len(reason) > _MAX_REASON or not reason.isprintable():
        raise KunturError(f"-reason must be one line of at most {_MAX_REASON:,} characters")
    return Instruction(
        manner=Manner.Value(one_of(arguments, _MANNERS, "graceful").upper()),
        dry_run=arguments.has("dry-run"),
        drain=Instruction.Drain(
            reason=reason, then_resume=then == _RESUME, then_exit=then == _EXIT
        ),
    )


def _report(instruction: Instruction, answer: Answer) -> None:
    if instruction.HasField("cancel_drain"):
        say(f"Sent request to cancel draining on {instruction.startd}.")
        return
    did, will = ("Would send", "would") if instruction.dry_run else ("Sent", "will")
    say(f"{did} request to drain the startd {instruction.startd}.")
    for job in answer.jobs:
        if not job.HasField("evicted_in_seconds"):
            fate = "run to its end"
        else:
            seconds = job.evicted_in_seconds
            fate = f"be evicted in {span(seconds)}" if seconds >= 1 else "be evicted now"
        say(f"  {describe(job)}, {will} {fate}")
    if not answer.jobs:
        say("  No job is running there.")


def _wait(startds: Startds, name: str, drain: Instruction.Drain) -> str:
    """Return why the machine will not be seen drained, or "" once it is."""
    seen_at = time.monotonic()
    while True:
        if slots := startds.slots(name):
            seen_at = time.monotonic()
            if not any(slot.is_true("Draining") for slot in slots):
                return "" if drain.then_resume else f"the drain of {name} was cancelled"
            states = {(slot.string("State"), slot.string("Activity")) for slot in slots}
            if states == {("Drained", "Idle")} and not drain.then_exit:
                return ""
        elif startds.has_left(name):
            return ""
        elif time.monotonic() - seen_at > PATIENCE_SECONDS:  # A drain outlasts a restart.
            return f"the startd {name} left before it was drained; see `kuntur status --lost`"
        time.sleep(_POLL_SECONDS)
