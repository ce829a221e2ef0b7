"""The queue, as its metrics give it."""

from kuntur._daemon.figures import Figures
from kuntur._job.states import JobStatus
from kuntur.daemons.schedd.accounts import Accounts
from kuntur.daemons.schedd.queue import Queue


def queue_figures(queue: Queue, accounts: Accounts) -> Figures:
    statuses = accounts.statuses()
    figures: Figures = {"submitted_jobs": queue.submitted}
    for status in JobStatus:
        figures[f"jobs:{status.name.lower()}"] = statuses[status]
        figures[f"job_transitions:{status.name.lower()}"] = queue.moves[status]
    return figures
