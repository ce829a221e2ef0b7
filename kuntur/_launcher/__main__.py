import os
import select
import signal
import sys
from contextlib import suppress

from kuntur._launcher.jobs import Jobs
from kuntur._launcher.messages import decode, encode, lease_clock
from kuntur._processes import adopt_orphans, children, give_mark, kill_until_gone, make_mark

_ORDERS, _REPORTS = 0, 1
_LEASE_CHECK_SECONDS = 0.5


def serve(tag: int) -> None:
    """Return when the daemon closes our standard input."""
    unread, unsent = bytearray(), bytearray()
    jobs = Jobs(tag, lambda report: unsent.extend(encode(report)))
    child_died, on_signal = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(on_signal, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    # A frozen daemon reads nothing, and its jobs' leases must run out all the same.
    os.set_blocking(_REPORTS, False)
    leases_checked = 0.0
    while True:
        timeout = _LEASE_CHECK_SECONDS if jobs else None
        ready, _, _ = select.select([_ORDERS, child_died], [_REPORTS] * bool(unsent), [], timeout)
        if child_died in ready:
            os.read(child_died, 1 << 16)
        # Before any order, so that a job that has already ended is not counted as signalled.
        jobs.reap(now := lease_clock())
        if _ORDERS in ready:
            if not (data := os.read(_ORDERS, 1 << 20)):
                return
            *lines, unread = (unread + data).split(b"\n")
            for line in lines:
                jobs.obey(decode(line))
        if now > leases_checked + _LEASE_CHECK_SECONDS / 2:
            jobs.enforce_leases(leases_checked := now)
        if unsent:
            with suppress(BlockingIOError, BrokenPipeError):
                del unsent[: os.write(_REPORTS, unsent)]


def _living_children() -> list[int]:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    return children(os.getpid())


adopt_orphans()
give_mark(make_mark(int(sys.argv[1]), 0))
try:
    serve(int(sys.argv[1]))
finally:
    kill_until_gone(_living_children, seconds=10)
