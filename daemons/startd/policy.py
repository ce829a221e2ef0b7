"""The owner's policy: what should happen to a slot next, and which expression says so."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

from kuntur._config.knobs import StartdSettings
from kuntur._job.resources import emptied
from kuntur._job.states import HoldCode
from kuntur._text import printable
from kuntur.classad._ad import Ad
from kuntur.classad._expr import stored_expression
from kuntur.classad._values import ERROR, NUMBERS, UNDEFINED
from kuntur.daemons.startd.backfill.lending import Lending
from kuntur.daemons.startd.slot import Eviction, Slot, Tenant
from kuntur.daemons.startd.states import Event, State
from kuntur.v1.collector_pb2 import Manner
from kuntur.v1.execution_pb2 import Ended


class _Term(NamedTuple):
    knob: str
    # What it counts as when it has no usable value: nothing starts, and nothing is harmed.
    safe: bool | int


# By the attribute that holds each in a slot's ad, where the others can refer to it.
_TERMS = {
    "Start": _Term("start", False),
    "IS_OWNER": _Term("is_owner", False),
    "Rank": _Term("rank", 0),
    "WANT_SUSPEND": _Term("want_suspend", False),
    "SUSPEND": _Term("suspend", False),
    "CONTINUE": _Term("continue_", True),
    "PREEMPT": _Term("preempt", False),
    "WANT_HOLD": _Term("want_hold", False),
    "MaxJobRetirementTime": _Term("maxjobretirementtime", 0),
    "WANT_VACATE": _Term("want_vacate", True),
    "MachineMaxVacateTime": _Term("machinemaxvacatetime", 600),
    "KILL": _Term("kill", False),
}
_BACKFILL_TERMS = {
    "START_BACKFILL": _Term("start_backfill", False),
    "EVICT_BACKFILL": _Term("evict_backfill", False),
}

_OF_EVERY_JOB = {
    "owner",
    "user",
    "jobuniverse",
    "jobprio",
    "imagesize",
    "diskusage",
    "qdate",
    "cmd",
}
_OF_TASKS = {"backfillprogress", "backfilldeadline", "backfillslack", "backfilldisplacedslack"}

Decision = tuple[Event, str]


class Policy:
    def __init__(self, settings: StartdSettings, complain: Callable[[str], None]) -> None:
        self.backfills = settings.enable_backfill
        self._terms = _TERMS | _BACKFILL_TERMS if self.backfills else _TERMS
        self.attributes = {name: getattr(settings, term.knob) for name, term in self._terms.items()}
        self.worklife = settings.claim_worklife
        self.rest_seconds = settings.black_hole_rest
        self._hold_details = settings.want_hold_reason, settings.want_hold_subcode
        self._complain = complain
        self._complained: set[str] = set()

    def number(self, name: str, slot: Ad, job: Ad | None = None) -> float:
        value = slot.evaluate(name, job)
        if type(value) in NUMBERS and value == value:
            return float(value)
        # One that asks about the job, or about tasks, has no answer without them. That is no fault.
        text, safe = self.attributes[name], self._terms[name].safe
        is_moot = value is UNDEFINED and (
            (job is None and _asks_the_job(text)) or _asks_tasks(text)
        )
        if name not in self._complained and not is_moot:
            self._complained.add(name)
            what = "undefined" if value is UNDEFINED else "error" if value is ERROR else "no number"
            self._complain(f"{self._quote(name)} is {what}, and counts as {safe}")
        return float(safe)

    def holds(self, name: str, slot: Ad, job: Ad | None = None) -> bool:
        return bool(self.number(name, slot, job))

    def check_weight(self, root: Ad) -> None:
        if "SlotWeight" in self._complained:
            return
        if not 0 <= emptied(root).real("SlotWeight", -1.0) < 2**53:
            self._complained.add("SlotWeight")
            text = root.text("SlotWeight")
            self._complain(f"SLOT_WEIGHT = {text} is no number from 0 up, and counts as the cores")

    def decide(
        self, slot: Slot, ad: Ad, closures: list[Eviction], machine_is_empty: bool, now: float
    ) -> Decision | None:
        """`closures` are the shutdown, drain and rest, if any, which apply to every slot."""
        closed = closures[0].reason if closures else ""
        match slot.state:
            case State.OWNER | State.UNCLAIMED if closed:
                return Event.DRAIN, closed
            case State.OWNER if not self.holds("IS_OWNER", ad):
                return Event.OWNER_LEAVES, self._because("IS_OWNER", False)
            case State.UNCLAIMED if self.holds("IS_OWNER", ad):
                return Event.OWNER_RETURNS, self._because("IS_OWNER", True)
            case State.DRAINING | State.DRAINED if not closed:
                return Event.UNDRAIN, "the drain or rest is over"
            case State.DRAINING if machine_is_empty:
                return Event.LAST_JOB_GOES, "no slot is claimed"
            case State.MATCHED | State.IDLE:
                reason = closed or self._ends_claim(slot, ad, now)
                return (Event.RELEASE, reason) if reason else None
            case State.BUSY | State.SUSPENDED | State.RETIRING if slot.job:
                return self._for_running(slot, slot.job, ad, closures, now)
            case State.VACATING if slot.job:
                return self._for_vacating(slot, slot.job, ad, closures, now)
        return None

    def decide_backfill(
        self, root: Slot, ad: Ad, closures: list[Eviction], lending: Lending
    ) -> Decision | None:
        match root.state:
            case State.UNCLAIMED if self.backfills and self.holds("START_BACKFILL", ad):
                if not self.ends_backfill(ad, closures):
                    return Event.START_BACKFILL, self._because("START_BACKFILL", True)
            case State.BACKFILL_IDLE | State.BACKFILL_BUSY:
                if reason := self.ends_backfill(ad, closures):
                    return Event.EVICT_BACKFILL, reason
                if (is_used := lending.is_used(root)) and root.state is State.BACKFILL_IDLE:
                    return Event.BACKFILL_RUNS, "BOINC has its free cores"
                if not is_used and root.state is State.BACKFILL_BUSY:
                    is_there = lending.client.answers
                    return Event.BACKFILL_ENDS, "jobs have it all" if is_there else "BOINC is gone"
            case State.BACKFILL_KILLING if lending.is_repaid:
                return Event.BACKFILL_ENDS, "BOINC has left it"
        return None

    def ends_backfill(self, ad: Ad, closures: list[Eviction]) -> str:
        if closures or not self.backfills:
            return closures[0].reason if closures else "ENABLE_BACKFILL is false"
        names = (name for name in ("IS_OWNER", "EVICT_BACKFILL") if self.holds(name, ad))
        return next((self._because(name, True) for name in names), "")

    def next_eviction(
        self, slot: Slot, ad: Ad, wishes: list[Eviction], now: float
    ) -> tuple[float, Eviction] | None:
        """The wish that comes due first, and when. A peaceful one never does."""
        job = slot.job
        if job is None or not wishes:
            return None
        retirement = self.number("MaxJobRetirementTime", ad, job.ad)
        retirement = min(retirement, job.ad.real("MaxJobRetirementTime", retirement, ad))
        # A suspension counts only once it is over, or a job could stay suspended for ever.
        times = {
            Manner.PEACEFUL: inf,
            Manner.GRACEFUL: max(now, job.started + job.suspended_for + retirement),
            Manner.QUICK: now,
            Manner.FAST: -inf,
        }
        first = min(wishes, key=lambda wish: times[wish.manner])
        return times[first.manner], first

    def deadline(self, slot: Slot, ad: Ad, closures: list[Eviction], now: float) -> float:
        """When the passing of time alone will change the slot's state."""
        if slot.job and slot.state is State.VACATING:
            return slot.entered_activity + self._vacate_seconds(slot.job, ad)
        if slot.job and slot.state in (State.RETIRING, State.SUSPENDED):
            due = self.next_eviction(slot, ad, slot.job.evictions + closures, now)
            return due[0] if due else inf
        return inf

    def _ends_claim(self, slot: Slot, ad: Ad, now: float) -> str:
        assert slot.claim
        if slot.claim.closing or slot.state is State.MATCHED:
            return slot.claim.closing
        if now - slot.claim.began >= self.worklife:
            return "CLAIM_WORKLIFE is over"
        if self.holds("IS_OWNER", ad):
            return self._because("IS_OWNER", True)
        return self._because("Start", False) if ad.evaluate("Start") is False else ""

    def _for_running(
        self, slot: Slot, job: Tenant, ad: Ad, closures: list[Eviction], now: float
    ) -> Decision | None:
        is_suspended = slot.state is State.SUSPENDED
        suspends = not is_suspended and self.holds("WANT_SUSPEND", ad, job.ad)
        # Once an expression has asked for an eviction, it cannot take that back.
        if not any(wish.hold for wish in job.evictions) and self.holds("WANT_HOLD", ad, job.ad):
            job.evictions.insert(0, self._holding(ad, job.ad))
        elif not job.evictions and not suspends and self.holds("PREEMPT", ad, job.ad):
            job.evictions.append(Eviction(Manner.GRACEFUL, self._because("PREEMPT", True)))

        due = self.next_eviction(slot, ad, job.evictions + closures, now)
        if due and due[0] <= now:
            if due[1].manner == Manner.FAST:
                return Event.KILL, due[1].reason
            if self.holds("WANT_VACATE", ad, job.ad):
                return Event.VACATE, due[1].reason
            return Event.KILL, f"{due[1].reason}, and {self._because('WANT_VACATE', False)}"
        if is_suspended:
            resumes = self.holds("CONTINUE", ad, job.ad)
            return (Event.CONTINUE, self._because("CONTINUE", True)) if resumes else None
        if suspends and self.holds("SUSPEND", ad, job.ad):
            return Event.SUSPEND, self._because("SUSPEND", True)
        if due and slot.state is State.BUSY:
            return Event.RETIRE, due[1].reason
        if not due and slot.state is State.RETIRING:
            return Event.REPRIEVE, "nothing asks for the slot any more"
        return None

    def _for_vacating(
        self, slot: Slot, job: Tenant, ad: Ad, closures: list[Eviction], now: float
    ) -> Decision | None:
        for wish in job.evictions + closures:
            if wish.manner == Manner.FAST:
                return Event.KILL, wish.reason
        if self.holds("KILL", ad, job.ad):
            return Event.KILL, self._because("KILL", True)
        if now >= slot.entered_activity + (seconds := self._vacate_seconds(job, ad)):
            return Event.KILL, f"its {seconds:g} s to vacate are over"
        return None

    def _vacate_seconds(self, job: Tenant, ad: Ad) -> float:
        most = self.number("MachineMaxVacateTime", ad, job.ad)
        return min(most, job.ad.real("JobMaxVacateTime", most, ad))

    def _holding(self, slot: Ad, job: Ad) -> Eviction:
        because = self._because("WANT_HOLD", True)
        reason, subcode = (
            stored_expression(text or "undefined").evaluate(slot, job)
            for text in self._hold_details
        )
        said = printable(reason) if isinstance(reason, str) and reason else because
        hold = Ended.Hold(
            code=HoldCode.STARTD_HELD_JOB,
            subcode=subcode if type(subcode) is int and abs(subcode) < 2**31 else 0,
            reason=f"Held by {slot.string('Name')}: {said}",
        )
        return Eviction(Manner.GRACEFUL, because, hold)

    def _because(self, name: str, value: bool) -> str:
        return f"{self._quote(name)} is {str(value).lower()}"

    def _quote(self, name: str) -> str:
        knob = "START" if name == "Start" else "RANK" if name == "Rank" else name
        return f"{knob} = {self.attributes[name]}"


def _asks_tasks(text: str) -> bool:
    return any(name in _OF_TASKS for _, name in stored_expression(text).references)


def _asks_the_job(text: str) -> bool:
    """By TARGET, or by a name that every job has. Any other undefined name may be misspelt."""
    return any(
        scope == "target" or name in _OF_EVERY_JOB or name.startswith("request")
        for scope, name in stored_expression(text).references
    )
