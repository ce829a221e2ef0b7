"""Why no machine would run a job, even with nothing else to do."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kuntur._job.resources import available
from kuntur.classad._ad import Ad
from kuntur.classad._expr import Expr, stored_expression
from kuntur.classad._matching import named_references, reach
from kuntur.classad._values import UNDEFINED, literal

_TOTAL = "TotalSlot"
# What a machine advertises that changes by itself.
_CHANGING = frozenset(
    {"loadavg", "totalloadavg", "keyboardidle", "consoleidle", "state", "activity"}
    | {"enteredcurrentstate", "enteredcurrentactivity", "numdynamicslots", "mycurrenttime"}
    | {"condorloadavg", "totalcondorloadavg", "clockday", "clockmin", "reservedrank"}
)


class Obstacle(NamedTuple):
    clause: str
    why: str
    may_pass: bool


_NO_MACHINES = Obstacle("", "the pool has no machines", may_pass=True)


class Machines:
    """Slots at their full size."""

    def __init__(self, slots: Iterable[Ad]) -> None:
        self._slots = [_emptied(slot) for slot in slots]
        asked = {name for slot in self._slots for name in reach(slot, ["Requirements"])[1]}
        self.job_attributes = sorted(asked | {"requirements"})
        self._answers: dict[tuple[str | None, ...], Obstacle | None] = {}

    def obstacle(self, job: Ad) -> Obstacle | None:
        names = sorted(reach(job, self.job_attributes)[0])
        shape = (*names, *map(job.text, names))
        if shape not in self._answers:
            self._answers[shape] = self._nearest_miss(job)
        return self._answers[shape]

    def _nearest_miss(self, job: Ad) -> Obstacle | None:
        misses = []
        for slot in self._slots:
            found = [
                *_refusals(job, slot, "job", "machine"),
                *_refusals(slot, job, "machine", "job"),
            ]
            if not found:
                return None
            worst = min(found, key=lambda obstacle: obstacle.may_pass)
            misses.append((not worst.may_pass, len(found), worst))
        return min(misses)[2] if misses else _NO_MACHINES


def _emptied(slot: Ad) -> Ad:
    whole = slot.copy()
    for name, text in slot.texts().items():
        if name.startswith(_TOTAL) and name.removeprefix(_TOTAL) in slot:
            whole.set_text(name.removeprefix(_TOTAL), text)
    for resource in slot.string("MachineResources").split():
        if units := slot.string(f"Assigned{resource}"):
            whole.set_text(f"Available{resource}", available(resource, units.split(",")))
    return whole


def _refusals(ad: Ad, other: Ad, who: str, whom: str) -> Iterator[Obstacle]:
    for name, clause in _clauses(ad):
        if clause.is_true(ad, other):
            continue
        own, foreign = named_references(ad, clause)
        unscoped = [each for each in foreign if "." not in each]
        foreign = [each.rpartition(".")[2] for each in foreign]
        # A test of GPUs reads its other names in each GPU's ad, and not in the slot's.
        units = [each for each in foreign if each.lower().startswith("available")]
        facts = [_fact(whom, other, each, ad) for each in units or foreign]
        facts += [_fact(who, ad, each, other) for each in own if not units or _has_value(ad, each)]
        why = f"the {who}'s {name} needs {clause.old_text}"
        yield Obstacle(
            clause.text,
            f"{why}, but {' and '.join(facts)}" if facts else why,
            may_pass=clause.volatile or _changes(ad, own + unscoped) or _changes(other, foreign),
        )


def _clauses(ad: Ad) -> Iterator[tuple[str, Expr]]:
    """Each with the attribute that it is written in, which for a machine is usually START."""
    for clause in stored_expression(ad.text("Requirements") or "undefined").conjuncts():
        if (text := ad.text(clause.text)) is None:
            yield "Requirements", clause
        else:
            yield from ((clause.text, part) for part in stored_expression(text).conjuncts())


def _fact(who: str, ad: Ad, name: str, other: Ad) -> str:
    if name not in ad:
        return f"the {who} has no {name}"
    return f"the {who}'s {name} is {literal(ad.evaluate(name, other))}"


def _has_value(ad: Ad, name: str) -> bool:
    return ad.evaluate(name) is not UNDEFINED


def _changes(ad: Ad, names: list[str]) -> bool:
    from_cron = ad.string("CronAttributes").lower().split()
    for name in reach(ad, names)[0]:
        text = ad.text(name)
        if text is None:
            if "CronAttributes" in ad:
                return True  # A script may yet publish it.
        elif name in _CHANGING or name in from_cron or stored_expression(text).volatile:
            return True
    return False
