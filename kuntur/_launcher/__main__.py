import os
import select
import signal
import sys
from contextlib import suppress

from kuntur._launcher.jobs import Jobs
from kuntur._launcher.messages import Measured, Message, decode, encode, lease_clock
from kuntur._processes import adopt_orphans, children, give_mark, kill_until_gone, make_mark

_ORDERS, _REPORTS = 0, 1
_KILL_SECONDS = 10


def serve(jobs: Jobs, unsent: bytearray) -> None:
    """Return when the daemon closes our standard input."""
    unread = bytearray()
    child_died, on_signal = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(on_signal, warn_on_full_buffer=False)
    # A frozen daemon reads nothing, and its jobs' leases must run out all the same.
    os.set_blocking(_REPORTS, False)
    while True:
        waiting = select.poll()
        for descriptor in (_ORDERS, child_died, *jobs.starting):
            waiting.register(descriptor, select.POLLIN)
        if unsent:
            waiting.register(_REPORTS, select.POLLOUT)
        timeout = jobs.timeout(lease_clock())
        ready = dict(waiting.poll(None if timeout is None else timeout * 1000))
        if child_died in ready:
            os.read(child_died, 1 << 16)
        for pipe in ready.keys() & jobs.starting.keys():
            jobs.hear_outcome(pipe)
        # Before any order, so that a job that has already ended is not counted as signalled.
        jobs.reap(now := lease_clock())
        if _ORDERS in ready:
            if not (data := os.read(_ORDERS, 1 << 20)):
                return
            *lines, unread = (unread + data).split(b"\n")
            for line in lines:
                jobs.obey(decode(line), now)
        jobs.tend(now)
        if unsent:
            with suppress(BlockingIOError, BrokenPipeError):
                del unsent[: os.write(_REPORTS, unsent)]


def _reset_signals() -> None:
    """A job inherits what is ignored or blocked, but not what is handled."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        if number == signal.SIGCHLD or signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def _living_children() -> list[int]:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    return children(os.getpid())


def main(tag: int) -> None:
    unsent = bytearray()

    def report(message: Message) -> None:
        # Figures must not pile up for a daemon that is frozen.
        if not (isinstance(message, Measured) and len(unsent) > 1 << 20):
            unsent.extend(encode(message))

    adopt_orphans()
    give_mark(make_mark(tag, 0))
    _reset_signals()
    jobs = Jobs(tag, report)
    try:
        serve(jobs, unsent)
    finally:
        jobs.destroy(_KILL_SECONDS)
        kill_until_gone(_living_children, _KILL_SECONDS)


main(int(sys.argv[1]))
