"""One line for each thing that happened."""

from google.protobuf.message import Message

# Long, or different each time the simulation runs.
_LEFT_OUT = {
    "changes",
    "common",
    "files",
    "greeting",
    "job",
    "procs",
    "queue",
    "schedd_address",
    "scratch",
    "sequence",
    "stamp",
    "ticket",
    "time",
    "usage",
}


def describe(what):
    if isinstance(what, dict):
        details = (f"{name}={value}" for name, value in what.items() if name != "event")
        return f"logs: {what['event']} {' '.join(details)}"
    if isinstance(what, tuple):
        receiver, message = what
        return f"-> {receiver}: {type(message).__name__}{_brief(message)}"
    return what


def _brief(value):
    if isinstance(value, str | bytes | int | float):
        return repr(value)
    if not isinstance(value, Message):
        return (
            f"[{', '.join(sorted(map(_brief, value)) if _is_set(value) else map(_brief, value))}]"
        )
    kind = type(value).__name__
    if kind == "Attempt":
        return f"(run {value.number} of {value.cluster}.{value.proc})"
    if kind == "Ad":
        return "(...)"
    left_out = _LEFT_OUT | {"id"} if kind == "StartdHello" else _LEFT_OUT
    fields = [(field.name, each) for field, each in value.ListFields()]
    return (
        f"({' '.join(f'{name}={_brief(each)}' for name, each in fields if name not in left_out)})"
    )


def _is_set(values):
    """A hello's attempts and a preemption's victims are in no order."""
    return all(type(each).__name__ in ("Attempt", "str") for each in values)
