"""How a machine stops taking jobs: the admin's instructions, and its own reasons to leave."""

import json
from enum import Enum, auto
from math import inf
from pathlib import Path

from kuntur._config.knobs import StartdSettings
from kuntur._files import replace_file
from kuntur.daemons.startd.machine import Machine, Refusal
from kuntur.daemons.startd.slot import Eviction, Slot
from kuntur.v1.collector_pb2 import Answer, Instruction, Manner

# Jobs are evicted this long before END_OF_LIFE, or a tenth of the startd's life if that is less.
# Two thirds of that is theirs to vacate in.
_LAST_SECONDS = 30.0


class Sequel(Enum):
    """What follows a shutdown, if that is not left to the master."""

    STAY_STOPPED = auto()
    RESTART = auto()


class Departure:
    def __init__(
        self, machine: Machine, drain_file: Path, end_of_life: int | None, now: float
    ) -> None:
        self.leaves_at = None
        if end_of_life is not None:
            self.leaves_at = end_of_life - max(0, min(_LAST_SECONDS, (end_of_life - now) / 10))
        self._end_of_life = end_of_life
        self.sequel: Sequel | None = None
        self._machine = machine
        self._drain_file = drain_file
        self._after_drain = ""
        if drain_file.exists():
            try:
                stored = json.loads(drain_file.read_text())
                machine.drain = Eviction(Manner.Value(stored["manner"]), str(stored["reason"]))
                self._after_drain = stored["then"]
            except (OSError, ValueError, LookupError, TypeError):
                machine.drain = Eviction(Manner.GRACEFUL, f"drained, by the damaged {drain_file}")

    def shut_down(self, manner: Manner.ValueType, reason: str, now: float) -> None:
        """A later order may hurry an earlier one, and never slows it."""
        haste = [Manner.PEACEFUL, Manner.GRACEFUL, Manner.QUICK, Manner.FAST].index
        earlier = self._machine.shutdown
        if earlier is None or haste(manner) > haste(earlier.manner):
            self._machine.shutdown = Eviction(manner, reason)
            self._machine.review_all(now)

    def obey(self, instruction: Instruction, now: float) -> Answer:
        answer = Answer(id=instruction.id)
        try:
            slots = self._slots_named(instruction.vacate.slot)
            wish = self._wish(instruction)
            if wish:
                answer.jobs.extend(self._fate(slot, wish, now) for slot in slots if slot.job)
            if instruction.only_if_idle and not self._machine.is_empty:
                raise Refusal("the machine is in use")
            if not instruction.dry_run:
                self._carry_out(instruction, wish, slots, now)
        except Refusal as refusal:
            answer.refusal = str(refusal)
        except OSError as error:
            answer.refusal = f"cannot keep the drain in {self._drain_file}: {error.strerror}"
        return answer

    def check(self, settings: StartdSettings, now: float) -> float:
        """Act on what has come due, and say when to be asked again."""
        machine = self._machine
        # A shutdown that empties the machine leaves the drain for the next start to complete.
        if self._after_drain and machine.is_empty and not machine.shutdown:
            then = self._after_drain
            self._cancel_drain(now)
            if then == "exit":
                self._leave_for_good(Manner.GRACEFUL, "its drain is complete", now)
        patience = settings.startd_noclaim_shutdown
        unwanted_at = machine.empty_since + patience if patience and machine.is_empty else inf
        ends_at = kills_at = inf
        if self.leaves_at is not None and self._end_of_life is not None:
            ends_at, kills_at = self.leaves_at, (self.leaves_at + 2 * self._end_of_life) / 3
        if now >= unwanted_at:
            self._leave_for_good(Manner.GRACEFUL, f"it had no claim for {patience} s", now)
        if now >= ends_at:
            manner = Manner.FAST if now >= kills_at else Manner.QUICK
            self._leave_for_good(manner, "it reached its END_OF_LIFE", now)
        return min((when for when in (unwanted_at, ends_at, kills_at) if when > now), default=inf)

    def _wish(self, instruction: Instruction) -> Eviction | None:
        if instruction.manner not in Manner.values():
            raise Refusal("this startd is too old for that instruction")
        by = f"by {instruction.by}"
        match instruction.WhichOneof("what"):
            case "vacate":
                return Eviction(instruction.manner, f"vacated {by}")
            case "drain":
                return Eviction(instruction.manner, instruction.drain.reason or f"drained {by}")
            case "shut_down":
                verb = "restarted" if instruction.shut_down.restart else "shut down"
                return Eviction(instruction.manner, f"the startd was {verb} {by}")
            case "cancel_drain":
                if not self._machine.drain and not self._machine.rests.current:
                    raise Refusal("the machine is not draining")
                return None
        raise Refusal("this startd is too old for that instruction")

    def _carry_out(
        self, instruction: Instruction, wish: Eviction | None, slots: list[Slot], now: float
    ) -> None:
        if wish is None:
            self._machine.rests.cancel()
            self._cancel_drain(now)
        elif instruction.HasField("vacate"):
            for slot in slots:
                self._machine.evict(slot, wish, now)
        elif instruction.HasField("drain"):
            drain = instruction.drain
            then = "exit" if drain.then_exit else "resume" if drain.then_resume else ""
            stored = {"manner": Manner.Name(wish.manner), "reason": wish.reason, "then": then}
            replace_file(self._drain_file, json.dumps(stored).encode())
            self._machine.drain, self._after_drain = wish, then
            self._machine.review_all(now)
        else:
            self.sequel = Sequel.RESTART if instruction.shut_down.restart else Sequel.STAY_STOPPED
            self.shut_down(wish.manner, wish.reason, now)

    def _cancel_drain(self, now: float) -> None:
        self._drain_file.unlink(missing_ok=True)
        self._machine.drain, self._after_drain = None, ""
        self._machine.review_all(now)

    def _leave_for_good(self, manner: Manner.ValueType, reason: str, now: float) -> None:
        self.sequel = Sequel.STAY_STOPPED
        self.shut_down(manner, reason, now)

    def _slots_named(self, name: str) -> list[Slot]:
        slots = [
            slot
            for slot in self._machine
            if name.lower() in ("", slot.name.lower(), (slot.parent or slot).name.lower())
        ]
        if not slots:
            raise Refusal(f"there is no {name}")
        return slots

    def _fate(self, slot: Slot, wish: Eviction, now: float) -> Answer.Job:
        assert slot.claim and slot.job
        ad = self._machine.ad(slot)
        due = self._machine.policy.next_eviction(slot, ad, [wish, *slot.job.evictions], now)
        return Answer.Job(
            slot=slot.name,
            id=ad.string("JobId"),
            submitter=slot.claim.submitter,
            run_seconds=now - slot.job.started,
            evicted_in_seconds=max(0, due[0] - now) if due and due[0] < inf else None,
        )
