"""Bugs to plant in the real daemons, to show that the simulation would catch them."""

from typing import NamedTuple
from unittest.mock import patch

from kuntur._job.states import JobId
from kuntur.daemons.negotiator.ledger import Ledger
from kuntur.daemons.schedd import dispatcher, event_logs, leases, startd_service
from kuntur.daemons.schedd.store import Store
from kuntur.daemons.startd.claims import Claims


class Bug(NamedTuple):
    owner: object
    name: str
    replacement: object

    def planted(self):
        return patch.object(self.owner, self.name, self.replacement)


def _load_only_started_jobs(store, load=Store.load):
    with store._database.transaction() as db:
        db.execute("DELETE FROM jobs WHERE attempt = 0")
    return load(store)


def _any_attempt(self, attempt):
    job = self._queue.get(JobId(attempt.cluster, attempt.proc))
    return job if job and job.host else None


def _half_the_lease(job):
    return leases.longest_life(job) / 2


def _finds_nothing(_events, _log, start):
    return 0, start


def _does_nothing(*_):
    pass


_Stream = startd_service._Stream

BUGS = {
    "order-before-commit": Bug(_Stream, "order", _Stream._send),
    "attempt-unchecked": Bug(dispatcher.Dispatcher, "current", _any_attempt),
    "lease-ends-early": Bug(dispatcher, "longest_life", _half_the_lease),
    "idle-jobs-unloaded": Bug(Store, "load", _load_only_started_jobs),
    "log-unread": Bug(event_logs, "_look_for", _finds_nothing),
    "claim-outlives-stream": Bug(Claims, "lose_claims", _does_nothing),
    "charge-never-lapses": Bug(Ledger, "expire", _does_nothing),
}
