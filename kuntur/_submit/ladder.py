"""The keys that give a job more memory when it runs out: retry_request_memory and its kin."""

from collections.abc import Iterator
from itertools import pairwise

from kuntur._errors import KunturError
from kuntur._job import ladder
from kuntur._job.submit_lines import LADDER_KEYS
from kuntur._submit.custom import custom_attribute, custom_keys
from kuntur._submit.job import Attributes, Job
from kuntur._submit.sizes import MEGABYTE, PLAUSIBLE_MEGABYTES, amount, lacks_its_unit
from kuntur._text import excerpt
from kuntur.classad._ad import Ad
from kuntur.classad._expr import expression

_LIST, _INCREASE, _MAX = LADDER_KEYS
_MOST_RUNGS = 100


def attributes(job: Job, requests: Attributes) -> Attributes:
    if job.text(_LIST):
        return _listed(job, requests)
    found = {}
    if job.text(_INCREASE):
        found[ladder.NEXT] = _next_request(job, requests)
    if job.text(_MAX):
        found[ladder.MOST] = most = job.read(_MAX, _rung)
        _check_top(job, _MAX, _worth(job, _MAX, most, requests), requests)
    return found


def _listed(job: Job, requests: Attributes) -> Attributes:
    for key in (_INCREASE, _MAX):
        if job.text(key):
            job.warn(key, f"it is ignored, since {_LIST} is set", "remove one of them")
    rungs = job.read(_LIST, _rungs)
    sizes = [_worth(job, _LIST, rung, requests) for rung in rungs]
    for lower, higher in pairwise(sizes):
        if higher <= lower:
            cause = f"{higher} MB is no more than the {lower} MB before it"
            raise job.refusal(_LIST, cause, "list the sizes from smallest to largest")
    _check_top(job, _LIST, sizes[-1], requests)
    return {ladder.RUNGS: job.extended(_LIST, f"{{ {','.join(rungs)} }}")}


def _next_request(job: Job, requests: Attributes) -> str:
    """As in HTCondor, an amount is added to the request, and a formula gives the whole new one."""
    written = job.text(_INCREASE)
    text = job.read(_INCREASE, lambda text: amount(text, MEGABYTE))
    remedy = "write an amount to add, such as 1GB, or the new request, such as RequestMemory * 2"
    names = {name for _, name in expression(text).references}
    if not names:
        text = job.extended(
            _INCREASE, f"RequestMemory + {text if text.isdecimal() else f'({text})'}"
        )
    elif "requestmemory" not in names:
        raise job.refusal(_INCREASE, f"{excerpt(written)} does not use RequestMemory", remedy)
    if _worth(job, _INCREASE, text, requests) <= _request(job, requests):
        raise job.refusal(_INCREASE, f"{excerpt(written)} does not raise the request", remedy)
    if lacks_its_unit(written, PLAUSIBLE_MEGABYTES):
        cause = f"{written} with no unit adds {written} MB"
        job.warn(_INCREASE, cause, f"write {written}GB, or RequestMemory * {written}")
    return text


def _rungs(text: str) -> list[str]:
    parts = [part for part in map(str.strip, _split(text)) if part]
    if not 0 < len(parts) <= _MOST_RUNGS:
        raise KunturError(f"it lists {len(parts)} sizes", remedy=f"list from 1 to {_MOST_RUNGS}")
    try:
        return [_rung(part) for part in parts]
    except KunturError as error:
        error.remedy = "write sizes with commas between them, each with its unit: 1.5GB, 4GB"
        raise


def _split(text: str) -> Iterator[str]:
    """At the commas that are outside a formula's brackets."""
    start = depth = 0
    for index, char in enumerate(text):
        depth += (char in "({") - (char in ")}")
        if char == "," and not depth:
            yield text[start:index]
            start = index + 1
    yield text[start:]


def _rung(text: str) -> str:
    if lacks_its_unit(text, PLAUSIBLE_MEGABYTES):
        raise KunturError(
            f"{text} with no unit means {text} MB", remedy=f"write the unit, as in {text}GB"
        )
    return amount(text, MEGABYTE)


def _check_top(job: Job, key: str, top: int, requests: Attributes) -> None:
    request, remedy = _request(job, requests), "raise it, or lower request_memory"
    if top < request:
        raise job.refusal(key, f"{top} MB is less than the request of {request} MB", remedy)
    if top == request:
        job.warn(key, f"it has no effect on a job that already asks for {top} MB", remedy)


def _request(job: Job, requests: Attributes) -> int:
    """A request that only a slot can work out is taken to be small."""
    return max(1, Ad(requests).integer("RequestMemory"))


def _worth(job: Job, key: str, text: str, requests: Attributes) -> int:
    """What a rung comes to for a job whose first run has just used all that it asked for."""
    trial = Ad(requests)
    if expression(text).references:
        own = job.derive(custom_keys).items()
        trial.update_texts({name: custom_attribute(job, each) for each, name in own})
        request = _request(job, trial.texts())
        trial.update(RequestMemory=request, MemoryUsage=request, MemoryProvisioned=request)
        trial.update(NumJobStarts=1)
    if size := ladder.megabytes(expression(text).evaluate(trial)):
        return size
    raise job.refusal(
        key,
        f"{excerpt(text)} does not come to a size",
        "write one such as 2GB, or a formula of RequestMemory, MemoryUsage or your own attributes",
    )
