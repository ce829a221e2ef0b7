"""What `condor_version` prints."""

from kuntur import _machine
from kuntur._version import CONDOR_VERSION


def version() -> str:
    """The HTCondor release that Kuntur follows, in HTCondor's form. See also `__version__`."""
    return CONDOR_VERSION


def platform() -> str:
    """This machine's architecture and operating system, in HTCondor's form."""
    return f"$CondorPlatform: {_machine.arch()}-{_machine.opsys()} $"
