"""What a file sets beyond the keys that are translated: attributes, macros, and mistakes."""

from collections.abc import Iterable
from functools import partial

from kuntur._errors import KunturError
from kuntur._job import sweeps
from kuntur._submit import keys
from kuntur._submit.job import Attributes, Job, Rule
from kuntur._submit.queue import Queue
from kuntur.classad._values import is_name


def custom_keys(job: Job) -> dict[str, str]:
    """The attribute's name, for each `+Name` and `MY.Name`."""
    found = {key: name[3:] for key, (name, _) in job.written.items() if key.startswith("my.")}
    for key, name in found.items():
        if not is_name(name):
            raise job.refusal(key, "it cannot name an attribute", "use letters, digits and _")
        if name.lower() in ("clusterid", "procid"):
            raise job.refusal(key, "the schedd numbers the jobs", "choose another name")
        if name.lower() in sweeps.RESERVED:
            job.warn(key, "it is kept for the rows of a sweep, so it is ignored", "rename it")
    return {key: name for key, name in found.items() if name.lower() not in sweeps.RESERVED}


def custom_attribute(job: Job, key: str) -> str:
    return job.expression(key) or "undefined"


def custom_rules(job: Job) -> list[Rule]:
    return [partial(_custom, key, name) for key, name in job.derive(custom_keys).items()]


def _custom(key: str, name: str, job: Job) -> Attributes:
    return {name: custom_attribute(job, key)}


def unsupported_keys(job: Job) -> Attributes:
    """Refuse, or warn about, each key that HTCondor would act on."""
    for key, row in job.derive(_unsupported):
        is_macro = key in job.queue.macros.used
        if is_macro and not row.refused:
            continue
        if job.unquoted(key).lower() in ("", *row.already):
            continue
        if row.refused:
            remedy = row.remedy + ("; if it is a macro of your own, rename it" if is_macro else "")
            raise job.refusal(key, f"it is not supported, as {row.reason}", remedy)
        job.warn(key, f"it is ignored, as {row.reason}", row.remedy)
    return {}


def _unsupported(job: Job) -> list[tuple[str, keys.Unsupported]]:
    return [(key, row) for key in job.written if (row := keys.unsupported(key))]


def unknown_keys(queues: Iterable[Queue]) -> list[KunturError]:
    """Warn about each name that is neither a key nor used as a macro."""
    warnings: dict[str, KunturError] = {}
    for queue in queues:
        for name, _, place in queue.macros:
            key = name.lower()
            if key in warnings or key in queue.macros.used or keys.is_known(key):
                continue
            near = keys.nearest_key(key)
            warnings[key] = KunturError(
                f"{name} is not a key, and nothing uses it as a macro",
                place=place,
                remedy=f"did you mean {near}?" if near else f"for an attribute, write +{name}",
            )
    return list(warnings.values())
