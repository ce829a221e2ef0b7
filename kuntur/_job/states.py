"""Job ids, states and hold codes, with HTCondor's numbers."""

from enum import IntEnum
from typing import NamedTuple

# In a listing that was asked to be brief: how many jobs an ad stands for, if it is not 1.
JOB_COUNT = "JobsInThisAd"


class JobId(NamedTuple):
    cluster: int
    proc: int

    def __str__(self) -> str:
        return f"{self.cluster}.{self.proc}"


# True in a job that only keeps its slot and sandbox for its owner's shells.
INTERACTIVE = "InteractiveJob"


class Universe(IntEnum):
    VANILLA = 5
    LOCAL = 12


class JobStatus(IntEnum):
    IDLE = 1
    RUNNING = 2
    REMOVED = 3
    COMPLETED = 4
    HELD = 5


ENDINGS = (JobStatus.COMPLETED, JobStatus.REMOVED)


class HoldCode(IntEnum):
    USER_REQUEST = 1
    JOB_POLICY = 3
    JOB_POLICY_UNDEFINED = 5
    FAILED_TO_CREATE_PROCESS = 6
    UNABLE_TO_OPEN_OUTPUT = 7
    UNABLE_TO_OPEN_INPUT = 8
    TRANSFER_OUTPUT_ERROR = 12
    TRANSFER_INPUT_ERROR = 13
    IWD_ERROR = 14
    SUBMITTED_ON_HOLD = 15
    STARTD_HELD_JOB = 21
    SYSTEM_POLICY = 26
    JOB_OUT_OF_RESOURCES = 34
    INVALID_DOCKER_IMAGE = 35
    SINGULARITY_TEST_FAILED = 45
    JOB_DURATION_EXCEEDED = 46
    JOB_EXECUTE_EXCEEDED = 47


class Outgrown(IntEnum):
    """The subcodes of JOB_OUT_OF_RESOURCES."""

    PROCESSES = 0
    MEMORY = 102
    DISK = 104


def has_outgrown_memory(code: int, subcode: int) -> bool:
    """A site's own policy says so with the same subcode."""
    holders = HoldCode.JOB_OUT_OF_RESOURCES, HoldCode.STARTD_HELD_JOB, HoldCode.SYSTEM_POLICY
    return subcode == Outgrown.MEMORY and code in holders
