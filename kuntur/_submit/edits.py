"""Changes to queued jobs, each named by an attribute or by the submit key that sets one."""

import os
from collections.abc import Callable
from pathlib import Path

from kuntur._config.config import Config
from kuntur._errors import KunturError
from kuntur._job.submit_lines import LADDER_KEYS
from kuntur._submit import keys, policy, resources
from kuntur._submit.description import read_description
from kuntur._submit.job import Job
from kuntur._text import excerpt
from kuntur.classad._errors import ClassAdException
from kuntur.classad._expr import Expr
from kuntur.classad._values import is_name

# The submit keys that stand for one attribute, whatever else the file said.
_ATTRIBUTE_OF = {
    "request_cpus": "RequestCpus",
    "request_memory": "RequestMemory",
    "request_disk": "RequestDisk",
    "requestcpus": "RequestCpus",
    "requestmemory": "RequestMemory",
    "requestdisk": "RequestDisk",
    **LADDER_KEYS,
    "priority": "JobPrio",
    "batch_name": "JobBatchName",
    "description": "JobDescription",
    "leave_in_queue": "LeaveJobInQueue",
    **{
        key: key.title().replace("_", "").replace("Subcode", "SubCode")
        for key in keys.SUPPORTED
        if key.startswith(("on_exit_hold", "periodic_", "allowed_"))
        or key in ("job_lease_duration", "job_max_vacate_time", "max_job_retirement_time")
    },
}
_RULES = (
    *(resources.requests, resources.retries),
    *(policy.priority, policy.labels, policy.conditions, policy.durations),
)
_KEYS_THAT_ARE_ATTRIBUTES = ("arguments", "environment", "rank", "requirements")


class Edits:
    def __init__(
        self, config: Callable[[], Config], source: str, parse: Callable[[str], Expr]
    ) -> None:
        """`source` is where errors say a value is from, and `parse` reads an attribute's value."""
        self.warnings: list[KunturError] = []
        self._config = config
        self._source = source
        self._parse = parse

    def attribute(self, name: str, value: str) -> tuple[str, str]:
        """The attribute to set, and its text."""
        key = name.lower()
        if key in _ATTRIBUTE_OF:
            return _ATTRIBUTE_OF[key], self._as_submitted(key, value)
        if key in keys.SUPPORTED and key not in _KEYS_THAT_ARE_ATTRIBUTES:
            raise KunturError(
                f"{name} is a submit key, and an attribute of that name would do nothing",
                remedy=f"find the attribute with `kuntur q -long`, or insist with +{name}",
            )
        name = name[3:] if key.startswith("my.") else name.removeprefix("+")
        if not is_name(name):
            raise KunturError(
                f"{excerpt(name)} cannot name an attribute", remedy="use letters, digits and _"
            )
        try:
            return name, self._parse(value).text
        except ClassAdException as error:
            raise KunturError(
                f"in the value of {name}, {error.cause}",
                remedy=error.remedy or "a string is written as '\"text\"'",
            ) from None

    def _as_submitted(self, key: str, value: str) -> str:
        description = read_description(
            f"{key} = {' '.join(value.splitlines())}",
            source=self._source,
            cwd=Path("/"),
            environ=os.environ,
            config=self._config(),
            before=["executable = /bin/true"],  # Every job needs one, and it is never looked at.
            queue="1",
        )
        job = Job(description.queues[0], description.context())
        attributes = {name: text for rule in _RULES for name, text in rule(job).items()}
        self.warnings += job.context.warnings.values()
        return attributes.get(_ATTRIBUTE_OF[key], "undefined")
