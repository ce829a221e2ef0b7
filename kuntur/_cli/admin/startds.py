"""Which startds a command line names, and what they answer."""

from collections.abc import Iterable
from typing import NamedTuple

from kuntur._cli.messages import complain
from kuntur._cli.options import NO_DEBUG, Arguments, Option
from kuntur._client.collector import CollectorClient
from kuntur._client.connection import PATIENCE_SECONDS, NoPool
from kuntur._client.ways import own_name
from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.door import NoAnswer, knock
from kuntur._text import excerpt, printable
from kuntur.classad._ad import Ad
from kuntur.classad._values import literal
from kuntur.v1.collector_pb2 import Answer, Instruction

NAME = Option("n|ame", "the same as giving NAME as a word", "NAME")
ALL = Option("a|ll", "every machine of the pool")
REFUSED = {
    "po|ol": "choose the pool with --dir",
    "addr": "give the machine's name",
    "con|straint": "give the names that `kuntur status -constraint EXPR -af Name` prints",
    **NO_DEBUG,
}


class Target(NamedTuple):
    startd: str
    # The slot, if it was one that was named.
    slot: str = ""


def named(arguments: Arguments) -> list[str]:
    words = [*arguments.words, *arguments.values("name")]
    if words and arguments.has("all"):
        raise KunturError("-all is given with names", remedy="give one or the other")
    # An unset shell variable must not stand for this pool's own startd.
    if not all(words):
        raise KunturError("a name is empty", remedy="give a machine's name")
    return words


def one_of(arguments: Arguments, names: Iterable[str], default: str = "") -> str:
    """Which of these options was given."""
    given = [name for name in names if arguments.has(name)]
    if len(given) > 1:
        raise KunturError(f"-{given[0]} and -{given[1]} conflict", remedy="give one of them")
    return given[0] if given else default


def own_startd(pool: PoolDirectory) -> str:
    """The name of the startd that the pool's master runs, or would."""
    try:
        return str(knock(pool, "startd", PATIENCE_SECONDS)["name"])
    except NoAnswer:
        if name := own_name(pool, "startd"):
            return name
    if not pool.exists():
        raise NoPool(pool)
    remedy = "name a machine that `kuntur status` lists"
    raise KunturError(f"{pool.path} has no startd of its own", remedy=remedy)


def short_name(name: str) -> str:
    return name.partition(".")[0]


def say(line: str) -> None:
    print(printable(line), flush=True)


class Startds:
    def __init__(self, pool: PoolDirectory, prog: str) -> None:
        self.failed = False
        self.collector = CollectorClient(pool)
        self._pool = pool
        self._prog = prog

    def chosen(self, arguments: Arguments) -> list[Target]:
        if words := named(arguments):
            return self.find(words)
        return self.every() if arguments.has("all") else [Target(own_startd(self._pool))]

    def every(self) -> list[Target]:
        return sorted({Target(_startd_of(slot)) for slot in self._listed()})

    def find(self, words: Iterable[str]) -> list[Target]:
        slots = self._listed()
        return list(dict.fromkeys(target for word in words for target in _find(word, slots)))

    def whole(self, targets: Iterable[Target]) -> list[str]:
        """The startds, for a command that cannot act on one slot."""
        for target in (targets := list(targets)):
            if target.slot:
                raise KunturError(
                    f"{excerpt(target.slot)} is a slot, and this acts on a whole startd",
                    remedy=f"name {excerpt(target.startd)}",
                )
        return [target.startd for target in targets]

    def slots(self, startd: str) -> list[Ad]:
        constraint = f"Mailbox =?= {literal(f'startd/{startd}')}"
        return list(self.collector.query("Machine", constraint, ["State", "Activity", "Draining"]))

    def has_left(self, startd: str) -> bool:
        """Whether it said farewell with no job running."""
        left = f'Name =?= {literal(startd)} && LostCause == "farewell" && RunningJobs == 0'
        return bool(list(self.collector.query("LostStartd", left, ["Name"])))

    def instruct(self, instruction: Instruction) -> Answer | None:
        """Report a failure and return None, so that one startd does not hold up the rest."""
        try:
            answer = self.collector.instruct(instruction)
        except KunturError as error:
            self.fail(str(error))
            return None
        if answer.refusal:
            self.fail(f"the startd {excerpt(instruction.startd)} refused: {answer.refusal}")
            return None
        return answer

    def fail(self, why: str) -> None:
        complain(f"{self._prog}: {why}")
        self.failed = True

    def _listed(self) -> list[Ad]:
        wanted = ["Name", "Machine", "Mailbox"]
        return list(self.collector.query("Machine", "Mailbox =!= undefined", wanted))


def describe(job: Answer.Job) -> str:
    return f"job {job.id} of {job.submitter} in {job.slot}, which has run {span(job.run_seconds)}"


def span(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _startd_of(slot: Ad) -> str:
    return slot.string("Mailbox").removeprefix("startd/")


def _find(word: str, slots: list[Ad]) -> list[Target]:
    """A startd's own name comes before its machine's, which several startds may share."""
    names = [(_startd_of(slot), slot.string("Name"), slot.string("Machine")) for slot in slots]
    for candidates in (
        [(startd, Target(startd)) for startd, _, _ in names],
        [(name, Target(startd, name)) for startd, name, _ in names],
        [(machine, Target(startd)) for startd, _, machine in names],
    ):
        for form in (str, str.lower, lambda name: short_name(name).lower()):
            typed = word if form is str else word.lower()
            if found := sorted({target for name, target in candidates if form(name) == typed}):
                if len({name for name, _ in candidates if form(name) == typed}) > 1:
                    raise KunturError(
                        f"{excerpt(word)} could be {found[0].startd} or {found[-1].startd}",
                        remedy="give the whole name",
                    )
                return found
    # One that is leaving has no ads, but the collector can still reach it.
    return [Target(word)]
