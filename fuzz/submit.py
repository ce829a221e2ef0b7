"""Submit files: each makes jobs whose attributes parse, or is refused with a KunturError."""

from contextlib import suppress
from itertools import count

from fuzz.confinement import confined, pack
from fuzz.samples import cases
from kuntur._config.reader import read_config
from kuntur._errors import KunturError
from kuntur._submit.description import read_description
from kuntur._submit.jobs import build
from kuntur._text import read_text
from kuntur.classad._expr import expression

_FIRST = "job.sub"
_CONFIG = read_config(None, {"_CONDOR_MAX_JOBS_PER_SUBMISSION": "50"})


def seeds() -> list[bytes]:
    inputs = [pack(case["files"] | {"echo": ""}, _FIRST) for case in cases("submit")]
    return [data.replace(b"/bin/echo", b"echo") for data in inputs]


def check(data: bytes) -> None:
    with confined(data, _FIRST) as path, suppress(KunturError):
        text = read_text(path, "submit file")
        description = read_description(
            text, source=_FIRST, cwd=path.parent, environ={"HOME": "/home"}, config=_CONFIG
        )
        for cluster in build(description, count(1).__next__).clusters:
            for attributes in (cluster.common, *cluster.procs):
                for value in attributes.values():
                    expression(value)
