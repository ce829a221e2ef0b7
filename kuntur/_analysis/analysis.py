"""One job against every machine, and what if anything keeps it off them all."""

from typing import NamedTuple

from kuntur._analysis.machines import Clause, Machines, Some, union
from kuntur._analysis.misses import Miss, miss
from kuntur._analysis.sources import Source, Sources
from kuntur._analysis.words import listed
from kuntur.classad._ad import Ad


class Obstacle(NamedTuple):
    """Why no machine would run a job, even with nothing else to do."""

    # It completes "the job is idle: ...".
    why: str
    remedy: str
    # Whether it can go by itself, as the load and the time of day do.
    may_pass: bool
    # The same for all jobs that the same clauses stop, whatever their values.
    topic: str = ""
    source: Source | None = None


NO_MACHINES = Obstacle("the pool has no machines", "start a startd", may_pass=True)


class Analysis:
    def __init__(self, machines: Machines, job: Ad) -> None:
        """Raises TooCostly."""
        self.machines = machines
        self.job = job
        self.sources = Sources(job)
        clauses = machines.clauses(job)
        self.requirements = [clause for clause in clauses if not clause.written_in]
        self.refusals = [clause for clause in clauses if clause.written_in]
        self.suited = machines.all - union(clause.failed for clause in self.requirements)
        self.willing = self.suited - union(clause.failed for clause in self.refusals)
        self.obstacle = self._obstacle()

    def miss(self, clause: Clause, some: Some) -> Miss:
        return miss(self.machines, self.job, clause, some)

    def _obstacle(self) -> Obstacle | None:
        if self.willing:
            return None
        if not self.machines.all:
            return NO_MACHINES
        clauses = [*self.requirements, *self.refusals]
        # If some machine would do but for what may change, that is what the job is waiting for.
        hopeful = self.machines.all - union(clause.lasting for clause in clauses)
        if not hopeful:
            clauses = [clause._replace(failed=clause.lasting) for clause in clauses]
        among = hopeful or self.machines.all
        own = [clause for clause in clauses if not clause.written_in]
        if suited := among - union(clause.failed for clause in own):
            obstacle = self._refusal(clauses[len(own) :], suited)
        else:
            obstacle = self._conflict(_fewest(own, among), among)
        return obstacle._replace(may_pass=obstacle.may_pass or bool(hopeful))

    def _conflict(self, clauses: list[Clause], among: Some) -> Obstacle:
        *others, last = clauses
        nearest = among - union(clause.failed for clause in others)
        found = self.miss(last, nearest)
        if others:
            needs = [self.miss(each, each.failed & among).need for each in others] + [found.need]
            all_of, rest = ("both", "first") if len(others) == 1 else ("all that", "rest")
            why = (
                f"it {listed(needs)}, but no machine has {all_of}; "
                f"of the {len(nearest):,} with the {rest}, {found.found}"
            )
            remedy = "do without one of these, or add a machine that has them together"
        else:
            why = f"it {found.need}; {self._among(nearest)}{found.found}"
            remedy = found.remedy or "change that clause, or add a machine that passes it"
        source = self.sources.of_clause(last.expr)
        if found.requests:
            source = self.sources.of_first(found.requests)
        topic = " && ".join(clause.expr.text for clause in clauses)
        return Obstacle(why, remedy, found.may_pass, topic, source)

    def _refusal(self, clauses: list[Clause], suited: Some) -> Obstacle:
        clause = max(clauses, key=lambda each: len(each.failed & suited))
        refusing = clause.failed & suited
        found = self.miss(clause, refusing)
        if found.requests and refusing == suited:
            why, remedy = f"it {found.need}; {self._among(suited)}{found.found}", found.remedy
        else:
            who = "the one machine that suits it refuses it"
            if len(suited) > 1:
                every = "both" if len(suited) == 2 else f"all {len(suited):,}"
                who = f"{every} machines that suit it refuse it"
            where = "" if refusing == suited else f"on {len(refusing):,} of them, "
            why = f"{who}: {where}{refusal_text(clause, found)}"
            remedy = found.remedy or f"change the job, or ask the admin about {clause.written_in}"
        source = self.sources.of_request(clause.expr)
        return Obstacle(why, remedy, False, clause.expr.text, source)

    def _among(self, some: Some) -> str:
        return "" if some == self.machines.all else f"of the {len(some):,} that otherwise suit it, "


def refusal_text(clause: Clause, found: Miss) -> str:
    if found.requests:
        return f"the job {found.need}; {found.found}"
    if not clause.expr.references and not clause.expr.volatile:
        return f"{clause.written_in} is {clause.expr.old_text}"
    return f"{clause.written_in} {found.need}, but {found.found}"


def _fewest(clauses: list[Clause], among: Some) -> list[Clause]:
    """Clauses that together fail all these machines, and would not without any one of them."""
    if alone := [clause for clause in clauses if among <= clause.failed]:
        return alone[:1]
    kept: list[Clause] = []
    left = among
    # The clause that fails the last machine is needed. Then the search starts again, with it.
    while left:
        passing = left
        for place, clause in enumerate(clauses):
            if not (passing := passing - clause.failed):
                kept.insert(0, clause)
                left, clauses = left - clause.failed, clauses[:place]
                break
    return kept
