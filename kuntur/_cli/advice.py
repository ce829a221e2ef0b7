"""Bounding the time that a command spends on what it can do without."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.locks import running_pid


class _TimeIsUp(BaseException):
    """No handler on the way may take this for a fault to retry."""


@contextmanager
def time_limit(seconds: float, what: str) -> Iterator[None]:
    """Cut the block short with a KunturError, whether it is waiting or working."""

    def ring(_number: int, _frame: FrameType | None) -> None:
        raise _TimeIsUp

    handler = signal.signal(signal.SIGALRM, ring)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except _TimeIsUp:
        raise KunturError(f"{what} took over {seconds:g} s") from None
    finally:
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, *timer)


@contextmanager
def asking_collector(pool: PoolDirectory, seconds: float) -> Iterator[None]:
    """Raise at once, where a connection would wait for the collector's return."""
    from kuntur._client.ways import is_local
    from kuntur._rpc.identity import Service

    if is_local(pool, Service.COLLECTOR) and running_pid(pool, "collector") is None:
        raise KunturError("the collector is not running")
    with time_limit(seconds, "comparing with the machines"):
        yield
