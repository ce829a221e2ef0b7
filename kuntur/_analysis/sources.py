"""Which line of its submit file each clause of a job's Requirements came from."""

from collections.abc import Iterable
from typing import NamedTuple

from kuntur._job import ladder
from kuntur._job.containers import Kind
from kuntur._job.submit_lines import ONLY_ADD_CLAUSES, lines_of
from kuntur.classad._ad import Ad
from kuntur.classad._expr import Expr, stored_expression

# What a clause that submit adds reads of a machine, and the key that changes it.
_KEY_FOR = {
    "arch": "requirements",
    "opsys": "requirements",
    "filesystemdomain": "should_transfer_files",
    "hasfiletransfer": "should_transfer_files",
    "hasfiletransferpluginmethods": "a URL",
    "hasjobtransferplugins": "transfer_plugins",
    "hasselfcheckpointtransfers": "checkpoint_exit_code",
    "cudamaxsupportedversion": "cuda_version",
    **{kind.lower(): "container_image" for kind in Kind},
    Kind.DOCKER_ONLY.lower(): "docker_image",
}


class Source(NamedTuple):
    key: str
    # A file and a line. Without one, the job has been edited or the file lacks the key.
    place: str = ""
    is_edited: bool = False

    def __str__(self) -> str:
        if self.place:
            return f"{self.place} ({self.key})"
        return f"{'edited' if self.is_edited else 'added by submit'} ({self.key})"


class Sources:
    def __init__(self, job: Ad) -> None:
        self._job = job
        self._lines = lines_of(job)

    def of_clause(self, clause: Expr) -> Source | None:
        """None for a job that was not made from a submit file."""
        requirements = self.of_attribute("Requirements")
        if requirements is None:
            return None
        if requirements.is_edited or clause in self._written(requirements):
            return requirements
        if request := self.of_request(clause):
            return request
        names = sorted(name for _, name in clause.references)
        keys = [
            name.replace("request", "request_", 1) for name in names if name.startswith("request")
        ]
        key = [*keys, *filter(None, map(_KEY_FOR.get, names)), "requirements"][0]
        line = next((each for each in self._lines if each.key == key), None)
        if line is None or key == "requirements":
            return Source(key)
        return Source(key, is_edited=True) if line.is_stale else Source(key, line.place)

    def of_request(self, clause: Expr) -> Source | None:
        """That of the request which a clause reads, whether it is the job's or a machine's."""
        names = sorted(name for _, name in clause.references if name.startswith("request"))
        return self.of_first(names)

    def of_first(self, attributes: Iterable[str]) -> Source | None:
        present = (name for name in attributes if name in self._job)
        return next(filter(None, map(self.of_attribute, present)), None)

    def of_attribute(self, name: str) -> Source | None:
        name = name.lower()
        if name == "requestmemory" and (raiser := ladder.raised_by(self._job)):
            return Source(raiser.key, raiser.place, raiser.is_stale)
        for line in reversed(self._lines):
            if line.attribute == name and line.key not in ONLY_ADD_CLAUSES:
                return Source(line.key, "" if line.is_stale else line.place, line.is_stale)
        return None

    def _written(self, requirements: Source) -> list[Expr]:
        """Submit puts the file's own requirements first, in parentheses."""
        whole = stored_expression(self._job.text("Requirements") or "undefined")
        if requirements.key.startswith("+"):
            return whole.conjuncts()
        return whole.operands[0].conjuncts() if requirements.place and whole.operands else []
