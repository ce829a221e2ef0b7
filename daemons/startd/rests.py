"""When a machine that fails jobs takes none, and for how long."""

from math import inf

from kuntur._text import printable
from kuntur.daemons.startd.slot import Eviction
from kuntur.v1.collector_pb2 import Manner

# A rest that begins this soon after the last one ended is twice as long, up to a point.
_RELAPSE_SECONDS = 6 * 3600.0
_MOST_DOUBLINGS = 4
# For this long, one user's success speaks for the machine against another's failures.
_VOUCHING_SECONDS = 300.0
_LONGEST_REASON = 500


class Rests:
    def __init__(self) -> None:
        # It closes the machine as a peaceful drain does.
        self.current: Eviction | None = None
        self.until = -inf
        self._doublings = 0
        # Of the last two users to have one, when their latest success was.
        self._successes: dict[str, float] = {}

    def note_success(self, user: str, now: float) -> None:
        self._successes.pop(user, None)
        self._successes[user] = now
        if len(self._successes) > 2:
            del self._successes[next(iter(self._successes))]

    def satisfied_users(self, now: float) -> set[str]:
        return {user for user, when in self._successes.items() if now < when + _VOUCHING_SECONDS}

    def begin(self, reason: str, seconds: float, now: float) -> None:
        relapsed = now < self.until + _RELAPSE_SECONDS
        self._doublings = min(self._doublings + 1, _MOST_DOUBLINGS) if relapsed else 0
        self.until = now + seconds * 2**self._doublings
        self.current = Eviction(Manner.PEACEFUL, printable(reason[:_LONGEST_REASON]) or "resting")

    def expire(self, now: float) -> None:
        if now >= self.until:
            self.current = None

    def cancel(self) -> None:
        """The admin has seen to the machine, so its past does not count against it."""
        self.current, self.until = None, -inf

    def attributes(self) -> dict[str, object]:
        if self.current is None:
            return {}
        return {"Resting": True, "RestReason": self.current.reason, "RestUntil": int(self.until)}
