"""Bugs to plant in the real daemons, to show that the simulation would catch them."""

from typing import NamedTuple
from unittest.mock import patch

from kuntur._job.states import JobId
from kuntur.daemons.negotiator.ledger import Ledger
from kuntur.daemons.schedd import dispatcher, event_logs, leases, startd_service
from kuntur.daemons.schedd.journal import Journal
from kuntur.daemons.startd.claims import Claims


class Bug(NamedTuple):
    owner: object
    name: str
    replacement: object

    def planted(self):
        return patch.object(self.owner, self.name, self.replacement)


async def _answer_at_once(journal):
    journal.wake()


def _any_attempt(self, attempt):
    job = self._queue.get(JobId(attempt.cluster, attempt.proc))
    return job if job and job.host else None


BUGS = {
    "order-before-commit": Bug(startd_service._Stream, "order", startd_service._Stream._send),
    "answer-before-commit": Bug(Journal, "committed", _answer_at_once),
    "attempt-unchecked": Bug(dispatcher.Dispatcher, "current", _any_attempt),
    "lease-ends-early": Bug(dispatcher, "longest_life", lambda job: leases.longest_life(job) / 2),
    "log-unread": Bug(event_logs, "_look_for", lambda _events, _log, start: (0, start)),
    "claim-outlives-stream": Bug(Claims, "lose_claims", lambda *_: None),
    "charge-never-lapses": Bug(Ledger, "expire", lambda *_: None),
}
