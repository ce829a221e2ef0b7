"""What can be done to a job, and in which states."""

from enum import Enum
from typing import NamedTuple

from kuntur._job.states import HoldCode, JobStatus
from kuntur.v1.schedd_pb2 import ActRequest


class Action(Enum):
    HOLD = ActRequest.HOLD
    RELEASE = ActRequest.RELEASE
    REMOVE = ActRequest.REMOVE
    FORCE_REMOVE = ActRequest.FORCE_REMOVE
    VACATE = ActRequest.VACATE
    VACATE_FAST = ActRequest.VACATE_FAST


class Move(NamedTuple):
    sources: set[JobStatus]
    target: JobStatus


MOVES = {
    Action.HOLD: Move({JobStatus.IDLE, JobStatus.RUNNING}, JobStatus.HELD),
    Action.RELEASE: Move({JobStatus.HELD}, JobStatus.IDLE),
    Action.REMOVE: Move(set(JobStatus) - {JobStatus.REMOVED}, JobStatus.REMOVED),
    Action.FORCE_REMOVE: Move({JobStatus.REMOVED}, JobStatus.REMOVED),
    Action.VACATE: Move({JobStatus.RUNNING}, JobStatus.IDLE),
    Action.VACATE_FAST: Move({JobStatus.RUNNING}, JobStatus.IDLE),
}


class Verdict(NamedTuple):
    action: Action
    reason: str
    # For a hold.
    code: int = HoldCode.USER_REQUEST
    subcode: int = 0
