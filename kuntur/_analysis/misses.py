"""How near some machines come to passing a clause that they fail."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from kuntur._analysis.machines import ONLY_USER, Clause, Machines, Some
from kuntur._analysis.words import listed, short, value_text
from kuntur._job.containers import RUNTIMES, UNTRIED
from kuntur._text import nearest, printable
from kuntur.classad import _tree as tree
from kuntur.classad._ad import Ad
from kuntur.classad._expr import Expr, stored_expression
from kuntur.classad._flatten import flatten
from kuntur.classad._matching import named_references
from kuntur.classad._values import UNDEFINED, Value, literal

# Names to suggest, and GPUs to describe, are taken from so many slots.
SAMPLE = 200

_MIRRORED = {"==": "==", "=?=": "=?=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_UNITS = {"memory": "MB", "disk": "KB"}
# Among so many names, a suggestion has to be closer than usual.
_LIKENESS = 0.75
_EDITABLE = ("cpus", "memory", "disk")


class Miss(NamedTuple):
    # These complete "the job ...", and then a sentence of its own about the machines.
    need: str
    found: str
    remedy: str = ""
    # If the job asks for too much of something, its attributes that say so, the likeliest first.
    requests: Sequence[str] = ()
    # The name of the slot that comes nearest, if one stands out.
    nearest: str = ""
    # Whether some machine is about to pass.
    may_pass: bool = False


def miss(machines: Machines, job: Ad, clause: Clause, some: Some) -> Miss:
    """`some` is not empty."""
    case = _Case(machines, job, clause, some)
    special = case.of_only_user() or case.of_container() or case.of_units()
    return special or case.of_comparison() or case.of_anything()


class _Case:
    def __init__(self, machines: Machines, job: Ad, clause: Clause, some: Some) -> None:
        self._machines, self._job, self._clause, self._some = machines, job, clause, some
        self._slots = [machines.slots[place] for place in sorted(some)]
        self._need = f"needs {short(clause.expr.old_text)}"

    def of_only_user(self) -> Miss | None:
        if self._clause.written_in != ONLY_USER:
            return None
        users = [value_text(user) for user, _ in self._values(ONLY_USER)]
        owner = self._job.string("Owner")
        return Miss(
            f"admits only the jobs of {listed(users)}",
            f"the job's Owner is {value_text(owner)}",
            "join a machine of your own, or ask the admin for one that root has joined",
        )

    def of_container(self) -> Miss | None:
        _, name = tree.reference(self._clause.expr.node) or ("", "")
        if not (runtimes := [each for each in RUNTIMES if name in each.kinds]):
            return None
        need = f"needs {' or '.join(runtime.name for runtime in runtimes)} ({name})"
        faults = {
            fault: f"{runtime.name} on {slot.string('Name')}"
            for runtime in runtimes
            for fault, slot in self._values(runtime.fault_attribute)
        }
        if UNTRIED in faults:
            found = f"{faults[UNTRIED]} is still being tried"
            return Miss(need, found, "wait a few seconds", may_pass=True)
        for fault, which in faults.items():
            found = f"{which} does not work: {short(printable(str(fault)), 300)}"
            return Miss(need, found, "ask the admin to mend that")
        if all(name not in slot for slot in self._machines.slots):
            return Miss(need, "no machine has it", "ask the admin to install it")
        return None

    def of_units(self) -> Miss | None:
        """A test of each GPU, or each unit of another resource."""
        match self._clause.expr.node:
            case tree.Chain((tree.Call("countMatches", (_, offered)), _), (">=",)):
                name = (tree.reference(offered) or ("", ""))[1].removeprefix("Available")
            case _:
                return None
        if not (test := self._job.text(f"Require{name}")):
            return None
        asked = self._job.real(f"Request{name}", target=self._slots[0])
        having = [slot for slot in self._slots if slot.real(name) >= asked]
        if not having:
            return self._of_request(name, asked)
        need = f"asks for {_amount(asked, name)} with {self._settled(stored_expression(test))}"
        units = [unit for slot in having[:SAMPLE] for unit in _units(slot, name, self._job)]
        for part in stored_expression(test).conjuncts():
            if not any(map(part.is_true, units)):
                own, measures = named_references(self._job, part)
                facts = [_measured(units, each) for each in measures] or ["nothing of the kind"]
                return Miss(
                    need,
                    f"the {name} in the pool have {listed(facts)}",
                    f"ask for {name} that the pool has",
                    [*own, f"Require{name}"],
                )
        remedy = "ask for fewer, or for less of each"
        return Miss(need, "no machine has enough of that kind", remedy, [f"Request{name}"])

    def of_comparison(self) -> Miss | None:
        """One attribute of the machine against a number or a string."""
        if (comparison := self._comparison()) is None:
            return None
        name, operator, other = comparison
        bound = other.evaluate(*self._clause.sides(self._job, self._slots[0]))
        is_request = any(each == f"request{name.lower()}" for _, each in other.references)
        if _is_number(bound) and is_request and operator == ">=":
            return self._of_request(name, bound)
        if self._clause.written_in:
            return None
        values = self._values(name)
        numbers = [(value, slot) for value, slot in values if _is_number(value)]
        if _is_number(bound) and numbers and operator[0] in "<>":
            pick, word = (max, "highest") if operator[0] == ">" else (min, "lowest")
            best, slot = pick(numbers, key=lambda pair: pair[0])
            need = f"needs {name} {operator} {value_text(bound)}"
            found = f"the {word} {name} is {value_text(best)}"
            return Miss(need, found, nearest=slot.string("Name"))
        if not values or operator[0] != "=":
            return None
        strings = [value for value, _ in values if type(value) is str]
        if bound is UNDEFINED and strings and isinstance(other.node, tree.Name):
            found = f"no machine has an attribute named {other.text}"
            return Miss(self._need, found, f'a string needs quotes: write "{other.text}"')
        if bound is UNDEFINED:
            return None
        texts = [text for text, _ in Counter(value_text(v) for v, _ in values).most_common()]
        close = nearest(bound, strings, _LIKENESS) if type(bound) is str else None
        if close is None and literal(str(bound)) in texts:
            close = str(bound)
        return Miss(
            f"needs {name} {operator} {value_text(bound)}",
            f"the machines have only {listed(texts)}",
            f"did you mean {value_text(close)}?" if close else "",
        )

    def of_anything(self) -> Miss:
        job, slot, expr = self._job, self._slots[0], self._clause.expr
        facts, remedy = [], ""
        for scope, name in self._names():
            on_job = self._is_the_jobs(scope, name)
            if on_job and name in job:
                facts.append(f"the job's {name} is {value_text(job.evaluate(name, slot))}")
            elif not on_job and name in slot:
                whose = "the machine's" if len(self._slots) == 1 else f"{slot.string('Name')}'s"
                facts.append(f"{whose} {name} is {value_text(slot.evaluate(name, job))}")
            elif (
                not on_job
                and self._machines.lacking(self._machines.all, name) != self._machines.all
            ):
                facts.append(f"{slot.string('Name')} has no {name}")
            else:
                facts.insert(
                    0,
                    f"the job has no {name}"
                    if on_job
                    else f"no machine has an attribute named {name}",
                )
                remedy = remedy or self._spelling(
                    name, of_job=on_job or not scope, of_slot=not on_job
                )
        value = expr.evaluate(*self._clause.sides(job, slot))
        alone = f"{value_text(value)} now" if expr.volatile else f"always {value_text(value)}"
        return Miss(self._need, listed(facts) or f"that is {alone}", remedy)

    def _of_request(self, name: str, asked: float) -> Miss:
        sizes = [(value, slot) for value, slot in self._values(name) if _is_number(value)]
        most, slot = max(sizes, key=lambda pair: pair[0], default=(0, None))
        need, requests = f"asks for {_amount(asked, name)}", [f"Request{name}"]
        if slot is None or most <= 0:
            known = {
                each for slot in self._slots for each in slot.string("MachineResources").split()
            }
            # GPUs is one letter from Cpus, and no mistake.
            close = name.lower() != "gpus" and nearest(
                name, {each for each in known if each.lower() != name.lower()}, _LIKENESS
            )
            remedy = f"did you mean request_{close.lower()}?" if close else ""
            remedy = remedy or "leave the request out, or add a machine that has some"
            return Miss(need, "no machine has any", remedy, requests)
        remedy = f"ask for {_number(most)} or less, or add a larger machine"
        if name.lower() in _EDITABLE:
            job = f"{self._job.integer('ClusterId')}.{self._job.integer('ProcId')}"
            edit = f"kuntur qedit {job} request_{name.lower()} {_number(most)}"
            remedy = f"ask for less, as with `{edit}`, or add a larger machine"
        found = f"the largest machine has {_number(most)}"
        return Miss(need, found, remedy, requests, slot.string("Name"))

    def _comparison(self) -> tuple[str, str, Expr] | None:
        """With the machine's attribute on the left."""
        expr = self._clause.expr
        if not isinstance(expr.node, tree.Chain) or len(expr.operands) != 2:
            return None
        (left, right), operator = expr.operands, expr.node.operators[0]
        if operator not in _MIRRORED:
            return None
        readings = [
            (named[1], sign, other)
            for one, sign, other in ((left, operator, right), (right, _MIRRORED[operator], left))
            if (named := tree.reference(tree.unwrapped(one.node))) and not self._is_the_jobs(*named)
        ]
        return max(readings, key=lambda reading: bool(self._values(reading[0])), default=None)

    def _is_the_jobs(self, scope: str, name: str) -> bool:
        if self._clause.written_in:
            return scope == "target" or (not scope and name not in self._slots[0])
        return scope == "my" or (not scope and name in self._job)

    def _names(self) -> list[tuple[str, str]]:
        """Each that the clause has, as written. For one that is undefined, those behind it too."""
        names: dict[str, tuple[str, str]] = {}
        pending = [self._clause.expr.node]
        while pending and len(names) < SAMPLE:
            node = pending.pop()
            if (named := tree.reference(node)) is None:
                pending += reversed(tree.children(node))
            elif named[1].lower() not in (*names, "currenttime"):
                names[named[1].lower()] = named
                text = self._job.text(named[1]) if self._is_the_jobs(*named) else None
                is_blank = text and self._job.evaluate(named[1], self._slots[0]) is UNDEFINED
                if text and is_blank and not self._clause.written_in:
                    pending.append(stored_expression(text).node)
        return list(names.values())

    def _values(self, name: str) -> list[tuple[Value, Ad]]:
        """Each way in which the attribute is defined, with the first slot that has it so."""
        parts = self._machines.by_text(self._some, name.lower())
        firsts = sorted(min(part) for text, part in parts.items() if text is not None)
        slots = (self._machines.slots[place] for place in firsts)
        return [(slot.evaluate(name, self._job), slot) for slot in slots]

    def _spelling(self, name: str, *, of_job: bool, of_slot: bool) -> str:
        ads = [
            *([self._job] if of_job else []),
            *(self._machines.slots[:SAMPLE] if of_slot else []),
        ]
        close = nearest(name, {each for ad in ads for each in ad.texts()}, _LIKENESS)
        if close and close.lower() != name.lower():
            return f"did you mean {close}?"
        if of_slot:
            return "see what the machines have with `kuntur status -long`"
        return f"set it in the submit file, as +{name} = ..."

    def _settled(self, expr: Expr) -> str:
        return short(Expr(flatten(expr.node, self._job)).old_text)


def _units(slot: Ad, resource: str, job: Ad) -> list[Ad]:
    """Each with the job behind it, as a test of one sees it."""
    units = slot.evaluate(f"Available{resource}")
    if not isinstance(units, list):
        return []
    return [Ad(unit.texts(), job) for unit in units if isinstance(unit, Ad)]


def _measured(units: list[Ad], name: str) -> str:
    values = dict.fromkeys(value_text(unit.evaluate(name)) for unit in units if name in unit)
    return f"{name} {listed(list(values))}" if values else f"no {name}"


def _is_number(value: Value) -> bool:
    return type(value) in (int, float)


def _number(value: float) -> str:
    return f"{value:.15g}"


def _amount(value: float, resource: str) -> str:
    if unit := _UNITS.get(resource.lower()):
        return f"{_number(value)} {unit} of {resource}"
    return f"{_number(value)} {'GPU' if (value, resource.lower()) == (1, 'gpus') else resource}"
