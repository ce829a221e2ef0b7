"""Who a job is charged to, and which of the pool's concurrency limits it takes from."""

import re

from kuntur._errors import KunturError
from kuntur._job.concurrency import limits_of
from kuntur._job.states import Universe
from kuntur._job.submitters import NICE_GROUP
from kuntur._submit import program
from kuntur._submit.job import Attributes, Job
from kuntur._text import excerpt
from kuntur.classad._ad import Ad
from kuntur.classad._expr import expression
from kuntur.classad._values import literal, plain_value

MAX_NAME = 100

_WORDS = r"\w[\w-]*(\.[\w-]+)*"
_GROUP = re.compile(_WORDS, re.ASCII)
# Portals name their users by mail address.
_USER = re.compile(f"{_WORDS}(@{_WORDS})?", re.ASCII)
_OWN_ACCOUNT, _OWN_LIMITS = "my.accountinggroup", "my.concurrencylimits"


def attributes(job: Job) -> Attributes:
    return job.derive(_account) | job.derive(_limits)


def _account(job: Job) -> Attributes:
    job.derive(_check_own_account)
    group, user = (
        _checked(job, key, job.unquoted(key), form, MAX_NAME)
        for key, form in (("accounting_group", _GROUP), ("accounting_group_user", _USER))
    )
    found = {}
    if job.boolean("nice_user", False):
        if group:
            job.warn("nice_user", "accounting_group decides the job's priority", "remove one")
        group = group or NICE_GROUP
        if not job.text("max_job_retirement_time"):
            found["MaxJobRetirementTime"] = "0"
    if group:
        found["AcctGroup"] = literal(group)
        user = user or job.context.config.setting("USERNAME")
    if user:
        found["AcctGroupUser"] = literal(user)
        found["AccountingGroup"] = literal(f"{group}.{user}" if group else user)
    return found


def _check_own_account(job: Job) -> None:
    if (text := job.expression(_OWN_ACCOUNT) or "undefined") == "undefined":
        return
    if not isinstance(name := plain_value(text), str):
        remedy = 'write it in quotes, as in "physics.ada", or use accounting_group'
        raise job.refusal(_OWN_ACCOUNT, f"{excerpt(text)} is not a name", remedy)
    _checked(job, _OWN_ACCOUNT, name, _USER, 2 * MAX_NAME + 1)


def _checked(job: Job, key: str, name: str, form: re.Pattern[str], longest: int) -> str:
    if len(name) > longest:
        raise job.refusal(key, f"the name is over {longest} characters", "shorten it")
    if name and not form.fullmatch(name):
        remedy = "write words of letters, digits, _ and -, joined by dots"
        raise job.blame(key, KunturError(f"{excerpt(name)} is not a name", remedy=remedy))
    return name


def _limits(job: Job) -> Attributes:
    words = re.sub(r" ?: ?", ":", " ".join(job.unquoted("concurrency_limits").lower().split()))
    listed = ",".join(sorted(words.replace(",", " ").split()))
    formula = job.expression("concurrency_limits_expr")
    if listed and formula:
        raise job.refusal(
            "concurrency_limits_expr",
            "it cannot be used with concurrency_limits",
            'name them all in the expression, as in strcat("matlab ", TARGET.Network)',
        )
    texts = {
        "concurrency_limits": listed and literal(listed),
        "concurrency_limits_expr": formula,
        _OWN_LIMITS: job.expression(_OWN_LIMITS),
    }
    for key, text in texts.items():
        if text:
            _check_limits(job, key, text)
    text = texts["concurrency_limits"] or formula
    return {"ConcurrencyLimits": text} if text else {}


def _check_limits(job: Job, key: str, text: str) -> None:
    if job.derive(program.universe) is Universe.LOCAL:
        raise job.refusal(key, "no limit holds in the local universe", "use max_materialize")
    if expression(text).references:
        return  # It has a value only beside a slot.
    try:
        limits_of(Ad({"ConcurrencyLimits": text}))
    except KunturError as error:
        error.remedy = error.remedy or "leave some out"
        raise job.blame(key, error) from None
