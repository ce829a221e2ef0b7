"""Reading a job event log, ours or HTCondor's, while it is being written."""

import calendar
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple, Self, TypeAlias

from kuntur._errors import KunturError, Place
from kuntur._job.events import EventCode
from kuntur._job.states import JobId
from kuntur._text import printable
from kuntur.classad._ad import Ad
from kuntur.classad._errors import ClassAdException
from kuntur.classad._expr import old_expression

MAX_EVENT_BYTES = 1 << 20

Fields: TypeAlias = dict[str, str | int | float | bool | Ad]

_HEADER = re.compile(
    r"(?P<code>\d{3}) \((?P<cluster>\d{1,18})\.(?P<proc>-?\d{1,18})\.(?P<subproc>-?\d{1,9})\) "
    r"(?:(?P<year>\d{4})-)?(?P<month>\d\d)[-/](?P<day>\d\d)[ T](?P<clock>\d\d:\d\d:\d\d)"
    r"(?:\.\d+)?(?P<utc>Z?) ?(?P<headline>.*)",
    re.ASCII,
)
_END = "..."
_FILE_TRANSFER = 40


class Event(NamedTuple):
    code: int  # compare with `EventCode`
    job: JobId
    time: int
    # Named as `htcondor2.JobEvent` names them. An event of a type that is not known here has
    # its first line in EventHead, and the others in EventPayloadLines.
    fields: Fields
    text: str  # as it is in the log


class EventReader:
    """Iterating gives the events that are whole by now. Iterate again, later, for the next."""

    def __init__(self, path: str | os.PathLike[str], offset: int = 0) -> None:
        """To carry on where another reader stopped, give its `offset`."""
        self._name = printable(os.fspath(path))
        try:
            self._file = open(path, "rb")  # noqa: SIM115
        except OSError as error:
            raise KunturError(
                f"the log cannot be read ({error.strerror})",
                place=Place(self._name),
                remedy="name the file that the submit file's `log` names",
            ) from None
        if offset:
            self._file.seek(offset)
        self._start_at(offset)

    def _start_at(self, offset: int) -> None:
        self.offset = offset  # just past the last event that was given
        self._position = offset
        self._unfinished = b""
        self._header: re.Match[str] | None = None
        self._body: list[str] = []
        self._bytes = 0
        self._is_a_log = offset > 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def __iter__(self) -> Iterator[Event]:
        if self._file.seekable() and os.fstat(self._file.fileno()).st_size < self._file.tell():
            self._file.seek(0)  # Someone emptied the log.
            self._start_at(0)
        while piece := self._file.readline(MAX_EVENT_BYTES + 1):
            self._unfinished += piece
            self._bytes += len(piece)
            self._position += len(piece)
            if self._bytes > MAX_EVENT_BYTES:
                raise self._not_a_log(f"an event is over {MAX_EVENT_BYTES >> 20} MB")
            if piece.endswith(b"\n") or self._unfinished.rstrip() == _END.encode():
                line = self._unfinished.decode(errors="surrogateescape")
                self._unfinished = b""
                if event := self._take(line.lstrip("\ufeff").rstrip("\r\n")):
                    self.offset = self._position
                    yield event

    def _take(self, line: str) -> Event | None:
        if header := _HEADER.match(line):
            # An event that is still open here never got its last lines, and is dropped.
            self._header, self._body, self._is_a_log = header, [], True
        elif self._header is None:
            if line.strip() and not self._is_a_log:
                raise self._not_a_log("it does not start with an event")
        elif line.rstrip() == _END:
            header, self._header, self._bytes = self._header, None, 0
            return _event(header, self._body)
        else:
            self._body.append(line)
        return None

    def _not_a_log(self, why: str) -> KunturError:
        return KunturError(
            f"this is not a job event log, as {why}",
            place=Place(self._name),
            remedy="name the file that the submit file's `log` names (XML and JSON are not read)",
        )


def _event(header: re.Match[str], body: list[str]) -> Event:
    code, job = int(header["code"]), JobId(int(header["cluster"]), int(header["proc"]))
    year = int(header["year"] or time.localtime().tm_year)
    month, day = int(header["month"]), int(header["day"])
    hour, minute, second = map(int, header["clock"].split(":"))
    moment = time.mktime((year, month, day, hour, minute, second, 0, 0, -1))
    if header["utc"]:
        moment = calendar.timegm(time.localtime(moment))
    my_type, read = _TYPES.get(code, ("FutureEvent", _other))
    fields: Fields = {
        "MyType": my_type,
        "EventTypeNumber": code,
        "EventTime": f"{year:04}-{month:02}-{day:02}T{header['clock']}{header['utc']}",
        "Cluster": job.cluster,
        "Proc": job.proc,
        "Subproc": int(header["subproc"]),
        **read(header["headline"].strip(), [line.strip() for line in body]),
    }
    return Event(code, job, int(moment), fields, "\n".join([header.string, *body, _END, ""]))


def _submitted(headline: str, lines: list[str]) -> Fields:
    notes = zip(("LogNotes", "UserNotes"), lines, strict=False)
    return {
        "SubmitHost": headline.partition(": ")[2],
        **{name: text for name, text in notes if text},
    }


def _executing(headline: str, lines: list[str]) -> Fields:
    fields: Fields = {"ExecuteHost": headline.partition(": ")[2]}
    properties = {}
    for line in lines:
        if line.startswith("SlotName: "):
            fields["SlotName"] = line.removeprefix("SlotName: ")
        elif " = " in line:
            name, _, text = line.partition(" = ")
            with suppress(ClassAdException):
                properties[name] = old_expression(text).text
    if properties:
        fields["ExecuteProps"] = Ad(properties)
    return fields


def _image_size(headline: str, lines: list[str]) -> Fields:
    fields: Fields = {"Size": _number(headline.partition(": ")[2])}
    for line in lines:
        if found := re.fullmatch(r"(\S+) +- +(\w+) of job \(.B\)", line):
            fields[found[2]] = _number(found[1])
    return fields


def _evicted(_headline: str, lines: list[str]) -> Fields:
    requeued = "terminated and was requeued" in "".join(lines[:1])
    fields: Fields = {
        "Checkpointed": "".join(lines[:1]).startswith("(1)"),
        "TerminatedAndRequeued": requeued,
        "TerminatedNormally": False,
        **_ending(lines),
        **_resources(lines),
    }
    # The reason is the one line, before the table of resources, that has no form of its own.
    for line in lines[1 : _table_start(lines)]:
        if not any(form.fullmatch(line) for form in (_TOTAL, _EXIT, _CORE)):
            fields["Reason"] = line.removeprefix("Reason: ")
    return fields


def _terminated(_headline: str, lines: list[str]) -> Fields:
    return _ending(lines) | _resources(lines)


_EXIT = re.compile(r"\(\d\) (Normal|Abnormal) termination \((?:return value|signal) (\S+)\)")
_CORE = re.compile(r"\(\d\) (?:No core file|Corefile in: (.*))")
_TOTAL = re.compile(r"(.+)  -  (Run|Total) (Remote Usage|Local Usage|Bytes (\w+) By Job)")


def _ending(lines: list[str]) -> Fields:
    fields: Fields = {}
    for line in lines:
        if found := _EXIT.fullmatch(line):
            fields["TerminatedNormally"] = normally = found[1] == "Normal"
            fields["ReturnValue" if normally else "TerminatedBySignal"] = _number(found[2])
        elif (found := _CORE.fullmatch(line)) and found[1]:
            fields["CoreFile"] = found[1]
        elif found := _TOTAL.fullmatch(line):
            value, span, what, direction = found.groups()
            if direction:
                fields[f"{span.removeprefix('Run')}{direction}Bytes"] = float(_number(value))
            else:
                fields[span + what.replace(" ", "")] = value
    return fields


_COLUMNS = {"Usage": "{}Usage", "Request": "Request{}", "Allocated": "{}"}


def _resources(lines: list[str]) -> Fields:
    """A cell may be blank, so each is found by where its column's heading ends."""
    start = _table_start(lines)
    headings = list(re.finditer(r"\S+", "".join(lines[start : start + 1]).partition(":")[2]))
    fields: Fields = {}
    for line in lines[start + 1 :]:
        label, colon, cells = line.partition(" :")
        if not colon or not label:
            break
        left = 0
        for heading in headings:
            if heading[0] == "Assigned" and (cell := cells[left:].strip()):
                fields[f"Assigned{label.split()[0]}"] = cell.strip('"')
            elif heading[0] in _COLUMNS and (cell := cells[left : heading.end()].strip()):
                fields[_COLUMNS[heading[0]].format(label.split()[0])] = _number(cell)
            left = heading.end()
    return fields


def _table_start(lines: list[str]) -> int:
    starts = (at for at, line in enumerate(lines) if line.startswith("Partitionable Resources :"))
    return next(starts, len(lines))


def _held(_headline: str, lines: list[str]) -> Fields:
    codes = re.fullmatch(r"Code (\S+) Subcode (\S+)", "".join(lines[1:2]))
    code, subcode = map(_number, codes.groups()) if codes else (0, 0)
    return {"HoldReason": "".join(lines[:1]), "HoldReasonCode": code, "HoldReasonSubCode": subcode}


def _suspended(_headline: str, lines: list[str]) -> Fields:
    return {"NumberOfPIDs": _number("".join(lines[:1]).partition(": ")[2])}


def _with_reason(_headline: str, lines: list[str]) -> Fields:
    return {"Reason": lines[0]} if lines and lines[0] else {}


# In the order of their numbers, from 1. Only HTCondor writes these.
_TRANSFER_STEPS = [
    f"{step} {direction} files"
    for direction in ("input", "output")
    for step in ("Entered queue to transfer", "Started transferring", "Finished transferring")
]


def _file_transfer(headline: str, lines: list[str]) -> Fields:
    fields: Fields = {}
    if headline in _TRANSFER_STEPS:
        fields["Type"] = _TRANSFER_STEPS.index(headline) + 1
    for label, _, value in (line.partition(": ") for line in lines):
        if label == "Transferring to host":
            fields["Host"] = value
        elif label == "Seconds spent in queue":
            fields["QueueingDelay"] = _number(value)
    return fields


def _other(headline: str, lines: list[str]) -> Fields:
    return {"EventHead": headline, "EventPayloadLines": "".join(f"{line}\n" for line in lines)}


def _number(text: str) -> int | float:
    """0 for what is not a number: a damaged figure must not hide that a job has ended."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text[:40])
    return 0


_TYPES: dict[int, tuple[str, Callable[[str, list[str]], Fields]]] = {
    EventCode.SUBMIT: ("SubmitEvent", _submitted),
    EventCode.EXECUTE: ("ExecuteEvent", _executing),
    EventCode.JOB_EVICTED: ("JobEvictedEvent", _evicted),
    EventCode.JOB_TERMINATED: ("JobTerminatedEvent", _terminated),
    EventCode.IMAGE_SIZE: ("JobImageSizeEvent", _image_size),
    EventCode.JOB_ABORTED: ("JobAbortedEvent", _with_reason),
    EventCode.JOB_SUSPENDED: ("JobSuspendedEvent", _suspended),
    EventCode.JOB_UNSUSPENDED: ("JobUnsuspendedEvent", lambda _headline, _lines: {}),
    EventCode.JOB_HELD: ("JobHeldEvent", _held),
    EventCode.JOB_RELEASED: ("JobReleaseEvent", _with_reason),
    _FILE_TRANSFER: ("FileTransferEvent", _file_transfer),
}
