"""What a slot's State means for the cores that it has."""

from typing import Literal

Use = Literal["jobs", "idle", "owner", "drained"]

# A job can have what backfill is using, at once.
FREE_STATES = ("Unclaimed", "Backfill")
_JOB_STATES = ("Matched", "Claimed", "Preempting")


def use_of(state: str) -> Use:
    """Those that are idle may be lent to backfill, and those that are drained may be resting."""
    if state in _JOB_STATES:
        return "jobs"
    if state in FREE_STATES:
        return "idle"
    return "owner" if state == "Owner" else "drained"
