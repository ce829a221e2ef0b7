"""How long an attempt runs on without its schedd."""

from kuntur.classad._ad import Ad

# Renewals come with heartbeats, so a shorter lease could lapse between two of them.
MIN_LEASE_SECONDS = 10
# Covers the launcher's delay in killing, and clocks that run at slightly different rates.
LEASE_MARGIN_SECONDS = 3
LEASE_MARGIN_FACTOR = 1.01
# The lease of the live attempt, which its machine may have shortened.
_LEASE = "JobCurrentLeaseDuration"


def grant_lease(job: Ad, slot: Ad) -> int:
    lease = job.integer("JobLeaseDuration")
    lease = max(MIN_LEASE_SECONDS, min(lease, slot.integer("MaxLeaseDuration", lease)))
    job.set(_LEASE, lease)
    return lease


def longest_life(job: Ad) -> float:
    """From the last renewal until the attempt is surely dead."""
    return job.integer(_LEASE) * LEASE_MARGIN_FACTOR + LEASE_MARGIN_SECONDS
