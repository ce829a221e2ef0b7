"""A pool's root slots at their full size, and which of them fail each clause of a match.

A clause is evaluated once for all the slots that agree on what it reads, and its answer is kept
for other jobs that agree on that too.
"""

from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple, TypeAlias

from kuntur._errors import KunturError
from kuntur._job.resources import emptied
from kuntur.classad import _tree as tree
from kuntur.classad._ad import Ad
from kuntur.classad._expr import Expr, stored_expression
from kuntur.classad._limits import MAX_QUERY_STEPS, Meter
from kuntur.classad._matching import reach
from kuntur.classad._strings import fold
from kuntur.classad._values import plain_value

# Places in `Machines.slots`.
Some: TypeAlias = frozenset[int]

# What a machine advertises that changes by itself.
_CHANGING = frozenset(
    {"loadavg", "totalloadavg", "keyboardidle", "consoleidle", "state", "activity"}
    | {"enteredcurrentstate", "enteredcurrentactivity", "numdynamicslots", "mycurrenttime"}
    | {"condorloadavg", "totalcondorloadavg", "clockday", "clockmin", "draining", "resting"}
)
ONLY_USER = "OnlyUser"
_ONLY_ITS_USER = stored_expression(f"TARGET.Owner =?= MY.{ONLY_USER}")
_STEPS_PER_SLOT = 300
_STEPS_PER_EVALUATION = 10
_DEEPEST_REFERENCE = 8
# Past this many, as when each GPU has an attribute of its own, slots are taken one at a time.
_MOST_NAMES = 64


class TooCostly(KunturError):
    def __init__(self) -> None:
        super().__init__("the expressions take too long to evaluate clause by clause")


class Clause(NamedTuple):
    expr: Expr
    # The machines' attribute that it is written in, such as START. Empty for one of the job's.
    written_in: str
    failed: Some
    # Those of `failed` that nothing will change by itself.
    lasting: Some

    def sides(self, job: Ad, slot: Ad) -> tuple[Ad, Ad]:
        """What MY and TARGET mean in it."""
        return (slot, job) if self.written_in else (job, slot)


class _Reads(NamedTuple):
    of_job: frozenset[str]
    of_slot: frozenset[str]
    # Those that only a slot could supply, and that are not just a default of one of the job's.
    expected: frozenset[str]
    is_volatile: bool


class Machines:
    def __init__(self, listed: Iterable[Ad]) -> None:
        self.listed = list(listed)
        self.slots = list(map(emptied, self.listed))
        self.all: Some = frozenset(range(len(self.slots)))
        self._parts: dict[tuple[Some, str], dict[str | None, Some]] = {}
        self._formulas: dict[tuple[Some, str], list[str]] = {}
        self._words: dict[tuple[Some, str], dict[str | None, list[Some]]] = {}
        self._failures: dict[Hashable, Some] = {}
        self._meter = Meter()
        self._steps = 0

    @cached_property
    def job_attributes(self) -> list[str]:
        """What a match reads of a job, but for what those refer to."""
        asked = {"requirements"}
        for slot in self.slots:
            asked |= reach(slot, ["Requirements"])[1]
        return sorted(asked)

    def clauses(self, job: Ad) -> list[Clause]:
        """The job's in order, and then those of the machines' that refuse it. Raises TooCostly."""
        self._meter = Meter()
        self._steps = MAX_QUERY_STEPS + _STEPS_PER_SLOT * len(self.slots)
        requirements = stored_expression(job.text("Requirements") or "undefined")
        own = [self._tried(expr, "", self.all, job) for expr in requirements.conjuncts()]
        refusals: dict[tuple[str, Expr], list[Clause]] = {}
        for name, expr, some in self._demands:
            if (clause := self._tried(expr, name, some, job)).failed:
                refusals.setdefault((name, expr), []).append(clause)
        return own + [
            Clause(expr, name, union(c.failed for c in same), union(c.lasting for c in same))
            for (name, expr), same in refusals.items()
        ]

    def by_text(self, some: Some, name: str) -> dict[str | None, Some]:
        """`name` is in lower case."""
        if (some, name) not in self._parts:
            parts: dict[str | None, list[int]] = {}
            for place in some:
                parts.setdefault(self.slots[place].find(name), []).append(place)
            self._steps -= len(some)
            self._parts[some, name] = {
                text: frozenset(part) if len(parts) > 1 else some for text, part in parts.items()
            }
        return self._parts[some, name]

    def lacking(self, some: Some, name: str) -> Some:
        return self.by_text(some, name.lower()).get(None, frozenset())

    @cached_property
    def _demands(self) -> list[tuple[str, Expr, Some]]:
        return list(self._written_in("Requirements", self.all, 0))

    def _written_in(self, name: str, some: Some, depth: int) -> Iterator[tuple[str, Expr, Some]]:
        """The clauses of an attribute, and of those that are a whole clause of it."""
        for text, part in self.by_text(some, name.lower()).items():
            for expr in stored_expression(text or "undefined").conjuncts():
                self._spend(_STEPS_PER_EVALUATION)
                if self._is_about_its_user(expr, part):
                    yield ONLY_USER, _ONLY_ITS_USER, part
                    continue
                scope, inner = tree.reference(expr.node) or ("target", "")
                if scope == "target" or depth == _DEEPEST_REFERENCE:
                    yield name, expr, part
                    continue
                if lacking := self.lacking(part, inner):
                    yield name, expr, lacking
                if having := part - lacking if lacking else part:
                    yield from self._written_in(inner, having, depth + 1)

    def _is_about_its_user(self, expr: Expr, some: Some) -> bool:
        """The startd says it by the attribute, and the collector says it again by the name."""
        subject, _, user = expr.text.partition(" =?= ")
        if subject != "TARGET.Owner":
            return False
        return expr == _ONLY_ITS_USER or {*self.by_text(some, ONLY_USER.lower())} == {user}

    def _tried(self, expr: Expr, written_in: str, some: Some, job: Ad) -> Clause:
        reads = self._reads(expr, bool(written_in), some, job)
        key = expr, written_in, some, frozenset((name, job.find(name)) for name in reads.of_job)
        clause = Clause(expr, written_in, frozenset(), frozenset())
        if reads.is_volatile or key not in self._failures:
            failing = []
            for alike in self._alike(expr, some, reads):
                self._spend(_STEPS_PER_EVALUATION)
                if not expr.is_true(*clause.sides(job, self.slots[next(iter(alike))])):
                    failing.append(alike)
            self._failures[key] = union(failing)
        failed = self._failures[key]
        self._spend(_STEPS_PER_EVALUATION + len(failed) // 16)
        return clause._replace(failed=failed, lasting=failed - self._changing(failed, reads))

    def _alike(self, expr: Expr, some: Some, reads: _Reads) -> list[Some]:
        if reads.is_volatile or len(reads.of_slot) > _MOST_NAMES:
            return [frozenset([place]) for place in some]
        word = _word_compared(expr)
        # If the job has the name too, the slot's may be read only on the way.
        if word is not None and len(reads.of_slot) == 1 and reads.of_slot == reads.expected:
            return self._by_word(some, min(reads.of_slot), word)
        groups = [some] if some else []
        for name in sorted(reads.of_slot):
            if len(self.by_text(some, name)) > 1:
                groups = [part for group in groups for part in self.by_text(group, name).values()]
        return groups

    def _by_word(self, some: Some, name: str, word: str) -> list[Some]:
        """All other strings compare alike, so a list of machines to avoid costs little."""
        if (some, name) not in self._words:
            words: dict[str | None, list[Some]] = {}
            for text, part in self.by_text(some, name).items():
                value = plain_value(text or "")
                words.setdefault(fold(value) if type(value) is str else None, []).append(part)
            self._words[some, name] = words
        words = self._words[some, name]
        apart = [*words.get(None, ()), *words.get(fold(word), ())]
        self._spend(len(some) // 16)
        return [*apart, rest] if (rest := some - union(apart)) else apart

    def _reads(self, expr: Expr, is_slots: bool, some: Some, job: Ad) -> _Reads:
        of_job: set[str] = set()
        of_slot: set[str] = set()
        expected: set[str] = set()
        is_volatile = False
        pending = [(expr, is_slots, True)]
        while pending and len(of_slot) <= _MOST_NAMES:
            expr, is_slots, is_direct = pending.pop()
            self._spend(1 + len(expr.references))
            is_volatile |= expr.volatile
            for scope, name in [*expr.references, *(("", name) for name in expr.reads.selected)]:
                is_jobs = scope != ("my" if is_slots else "target")
                if is_jobs and name not in of_job:
                    of_job.add(name)
                    if text := job.find(name):
                        pending.append((stored_expression(text), False, False))
                if scope == ("target" if is_slots else "my"):
                    continue
                if is_direct and not (is_jobs and name in job):
                    expected.add(name)
                if name not in of_slot:
                    of_slot.add(name)
                    formulas = self._formulas_of(some, name)
                    pending += ((stored_expression(text), True, is_direct) for text in formulas)
        if pending:  # What the rest would read is not known.
            of_job.update(map(str.lower, job.texts()))
        return _Reads(frozenset(of_job), frozenset(of_slot), frozenset(expected), is_volatile)

    def _formulas_of(self, some: Some, name: str) -> list[str]:
        if (some, name) not in self._formulas:
            texts = filter(None, self.by_text(some, name))
            self._formulas[some, name] = [text for text in texts if plain_value(text) is None]
        return self._formulas[some, name]

    def _changing(self, failed: Some, reads: _Reads) -> Some:
        if reads.is_volatile or reads.of_slot & _CHANGING:
            return failed
        changing = []
        for text, part in self.by_text(failed, "cronattributes").items():
            if text is None:
                continue
            if reads.of_slot.intersection(str(plain_value(text)).lower().split()):
                changing.append(part)
            else:  # A script may yet publish it.
                changing += (self.lacking(part, name) for name in reads.expected)
        return union(changing)

    def _spend(self, steps: int) -> None:
        self._steps -= steps
        if self._meter.steps > self._steps:
            raise TooCostly


def _word_compared(expr: Expr) -> str | None:
    """The string of `Name == "string"`, or of its opposite."""
    match expr.node:
        case tree.Chain((subject, tree.Literal(str(word))), ("==" | "!=" | "=?=" | "=!=",)):
            return word if tree.reference(subject) else None
    return None


def union(parts: Iterable[Some]) -> Some:
    return frozenset().union(*parts)
