"""What the jobs of a sweep have in their ads, so that its rows can be listed and run again."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby

from kuntur.classad._ad import Ad
from kuntur.classad._plain import is_plain
from kuntur.classad._values import literal, record_text

# A job's own queue variables, as a list of strings, which the schedd takes in without parsing.
VALUES = "QueueValues"
# The same by name, as in `QueueVars.seed`. It points into the list, so a cluster needs only one.
VARIABLES = "QueueVars"
# The keys and macros that the job was made from.
RECIPE = "SubmitRecipe"
# Any of these may hold what `environment` was given.
PRIVATE = (VALUES, VARIABLES, RECIPE)

# Of a rerun: the cluster and the proc of the row's first job.
RERUN_OF = "RerunOf"
RERUN_PROC = "RerunProc"
# The RerunProc of each job of the cluster, as in "0-3,7", since no listing has a dormant job.
RERUN_PROCS = "RerunProcs"

RESERVED = frozenset(name.lower() for name in (*PRIVATE, RERUN_OF, RERUN_PROC, RERUN_PROCS))

_MOST_CHARACTERS = 64 << 10
_RUN = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")


def names_text(names: Sequence[str]) -> str:
    return record_text({name: f".{VALUES}[{place}]" for place, name in enumerate(names)})


def values_text(values: Sequence[str]) -> str:
    """Undefined for a row that an ad cannot hold, which must not keep its job from running."""
    text = literal(values)
    return text if len(text) <= _MOST_CHARACTERS and "\0" not in "".join(values) else "undefined"


def procs_text(procs: Sequence[int]) -> str:
    """Undefined if they are too many and too scattered."""
    runs = groupby(enumerate(procs), lambda each: each[1] - each[0])
    spans = ([proc for _, proc in run] for _, run in runs)
    text = ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)
    return literal(text) if len(text) <= _MOST_CHARACTERS else "undefined"


def procs_in(text: str) -> Iterator[int]:
    for first, last in _RUN.findall(text):
        yield from range(int(first), int(last or first) + 1)


def variables_of(job: Ad) -> dict[str, str]:
    """Empty if it has none, or they were not kept, or they are not ours to see."""
    names, text = _names(job.text(VARIABLES)), job.text(VALUES) or ""
    # A plain list's items are JSON too, which is read far faster.
    is_usual = text.startswith("{") and is_plain(text)
    values = json.loads(f"[{text[1:-1]}]") if is_usual else job.evaluate(VALUES)
    if not isinstance(values, list) or len(values) != len(names):
        return {}
    return dict(zip(names, map(str, values), strict=True))


@lru_cache(64)
def _names(text: str | None) -> list[str]:
    record = Ad({VARIABLES: text or "undefined"}).evaluate(VARIABLES)
    return list(record.texts()) if isinstance(record, Ad) else []
