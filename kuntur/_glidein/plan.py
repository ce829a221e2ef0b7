"""Which pilots to submit, cancel and keep, and when to ask Slurm."""

from collections.abc import Collection, Sequence
from math import inf
from typing import NamedTuple

from kuntur._glidein.order import Bounds
from kuntur._glidein.slurm import Pilot, Stage

_MOST_AT_ONCE = 20
# Between calls of squeue, when something is afoot and when nothing is.
_SOON, _AT_LEISURE = 10, 60
_FIRST_WAIT, _LONGEST_WAIT = 30, 600
# A pilot of the minimum is replaced for this last part of its life, or for an hour if that is less.
_LAST_PART, _LONGEST_OVERLAP = 0.2, 3600


class Plan(NamedTuple):
    submit: int
    cancel: list[int]


class Backoff:
    def __init__(self) -> None:
        self.wait = 0
        self.until = -inf

    def fail(self, now: float) -> None:
        self.wait = min(2 * self.wait or _FIRST_WAIT, _LONGEST_WAIT)
        self.hold(now)

    def hold(self, now: float) -> None:
        self.until = now + self.wait

    def clear(self) -> None:
        self.wait, self.until = 0, -inf


class Planner:
    def __init__(self, bounds: Bounds, idle_time: int, kept: frozenset[int]) -> None:
        self._bounds = bounds
        self._idle_time = idle_time
        # Those that are to stay though idle.
        self.kept = kept
        self.refusals, self.deaths, self.silences = Backoff(), Backoff(), Backoff()
        self._last_need = 0
        self._surplus_since = inf
        self._looked_at = -inf

    def steady(self, need: int) -> int:
        """A job that was just matched is listed as idle a moment longer, so a need must last."""
        last, self._last_need = self._last_need, need
        return min(last, need)

    def lose_sight(self) -> None:
        """A pool that has just restarted lists no demand, which is no reason to cancel."""
        self._last_need, self._surplus_since = 0, inf

    def should_look(self, is_afoot: bool, has_pilots: bool, now: float) -> bool:
        if now < self.silences.until:
            return False
        pause = _SOON if is_afoot else _AT_LEISURE if has_pilots else inf
        # The clock may have been set back.
        if is_due := abs(now - self._looked_at) >= pause:
            self._looked_at = now
        return is_due

    def plan(self, pilots: Sequence[Pilot], joined: Collection[int], need: int, now: float) -> Plan:
        """`need` is the pilots that idle jobs could use, besides those that have joined."""
        pending, running, lasting = _sorted_out(pilots, now)
        starting = sum(pilot not in joined for pilot in running)
        wanted = max(need - starting, self._bounds.least - len(lasting))
        wanted = max(0, min(wanted, self._bounds.most - len(pilots) + len(pending)))

        # A place in the queue is hard won, so it is held for as long as an idle pilot would be.
        self._surplus_since = min(self._surplus_since, now) if len(pending) > wanted else inf
        cancel = pending[wanted:] if now - self._surplus_since >= self._idle_time else []
        submit = min(max(0, wanted - len(pending)), 1 if self.deaths.wait else _MOST_AT_ONCE)
        if now < max(self.refusals.until, self.deaths.until):
            submit = 0
        return Plan(submit, cancel)

    def choose_kept(self, pilots: Sequence[Pilot], joined: Collection[int], now: float) -> None:
        pending, running, lasting = _sorted_out(pilots, now)
        lasting.sort(key=lambda pilot: (pilot not in self.kept, pilot not in joined))
        keep = [*lasting, *pending][: self._bounds.least]
        # An old one stays until its successor has joined.
        old = [pilot for pilot in running if pilot not in lasting]
        keep += old[: self._bounds.least - sum(pilot in joined for pilot in keep)]
        self.kept = frozenset(keep)


def _sorted_out(pilots: Sequence[Pilot], now: float) -> tuple[list[int], list[int], list[int]]:
    """Those pending, those running, and of the latter those that are not near their end."""
    pending = sorted(pilot.id for pilot in pilots if pilot.stage is Stage.PENDING)
    running = [pilot for pilot in pilots if pilot.stage is Stage.RUNNING]
    lasting = [pilot.id for pilot in running if not _is_near_its_end(pilot, now)]
    return pending, [pilot.id for pilot in running], lasting


def _is_near_its_end(pilot: Pilot, now: float) -> bool:
    if inf in (pilot.start, pilot.end):
        return False
    return pilot.end - now < min(_LAST_PART * (pilot.end - pilot.start), _LONGEST_OVERLAP)
