"""The master page, which names the scheduler, and the scheduler's requests and replies."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from kuntur._boinc.markup import element, number, parse, serialize, text
from kuntur._boinc.project.work import Task, describe

_UPLOADED = 5
_REFUSAL = "Invalid or missing account key.  To fix, remove and add this project"
_REFUSAL_DELAY_SECONDS = 3600


@dataclass(frozen=True)
class Report:
    """A task that has ended. The client repeats this until it is acknowledged."""

    name: str
    succeeded: bool


@dataclass(frozen=True)
class Request:
    account_key: str = field(repr=False)
    host_id: int  # 0 until a reply gives it one
    reports: Sequence[Report]


def master_page(scheduler_url: str) -> bytes:
    return serialize(element("html", element("head", scheduler=scheduler_url)))


def parse_request(body: bytes) -> Request:
    request = parse(body, "scheduler_request")
    return Request(
        account_key=text(request, "authenticator"),
        host_id=int(number(request, "hostid", 0)),
        reports=[_report(result) for result in request.iterfind("result")],
    )


def _report(result: Element) -> Report:
    """The exit status alone is not enough: it is 0 for a task whose output is missing."""
    ending = number(result, "state"), number(result, "exit_status")
    return Report(text(result, "name"), succeeded=ending == (_UPLOADED, 0))


def reply(
    project_name: str,
    *,
    public_key: str,
    next_request_in: float,
    new_host_id: int | None = None,
    acknowledged: Sequence[str] = (),
    tasks: Sequence[Task] = (),
) -> bytes:
    """Left to itself, a client that is given no work stays away for many minutes."""
    return serialize(
        element(
            "scheduler_reply",
            *(element("result_ack", name=name) for name in acknowledged),
            *describe(tasks),
            project_name=project_name,
            hostid=new_host_id,
            next_rpc_delay=next_request_in,
            dont_use_dcf=True,  # or one slow task would stretch the estimates of all
            code_sign_key=public_key,
        )
    )


def refusal(project_name: str, request: Request) -> bytes:
    """A stock server's answer to an unknown key, to the letter. A new host gets no notice."""
    message = Element("message", priority="notice" if request.host_id else "low")
    message.text = _REFUSAL + ("." if request.host_id else " .")
    return serialize(
        element(
            "scheduler_reply",
            message,
            request_delay=_REFUSAL_DELAY_SECONDS,
            project_name=project_name,
        )
    )
