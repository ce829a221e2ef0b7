"""Trying a transfer again, for as long as its trouble may pass."""

import errno
import random
import socket
import ssl
import time
from collections.abc import Callable
from http.client import HTTPException, InvalidURL
from itertools import count

from kuntur._urls.messages import Failure, Moved

_FIRST_WAIT, _LONGEST_WAIT = 0.5, 60.0
_PASSING = {
    *(errno.EHOSTUNREACH, errno.EHOSTDOWN, errno.ENETUNREACH, errno.ENETDOWN),
    *(errno.EADDRNOTAVAIL, errno.EAGAIN, errno.ESTALE, errno.EIO, None),
}


def with_retries(
    attempt: Callable[[], Moved],
    tries: int,
    progress: Callable[[], int] = lambda: 0,
    sleep: Callable[[float], None] = time.sleep,
) -> Moved:
    """A try that makes `progress` greater than ever before starts the count again."""
    failures = furthest = 0
    setback = ""
    for made in count(1):
        try:
            return attempt()._replace(setbacks=made - 1, setback=setback)
        except (Failure, OSError, HTTPException, ValueError) as error:
            failure = _explained(error)
        setback = str(failure)
        failures = 1 if progress() > furthest else failures + 1
        furthest = max(furthest, progress())
        if not failure.may_pass or failures >= tries:
            problem = f"{setback}, after {made} tries" if made > 1 else setback
            break
        # Spread out, as many machines may have failed at the same moment.
        wait = _FIRST_WAIT * 2 ** min(failures - 1, 10) * random.uniform(0.75, 1.25)
        sleep(min(max(wait, failure.wait), _LONGEST_WAIT))
    return Moved(problem=problem, number=failure.number)


def _explained(error: Exception) -> Failure:
    """In our own words, since the library's may quote the URL."""
    match error:
        case Failure():
            return error
        case ssl.SSLCertVerificationError():
            cause = f"the server's certificate is not trusted ({error.verify_message})"
            return Failure(cause, errno.EACCES)
        case ssl.SSLError():
            return Failure(f"TLS failed ({error.reason or 'cut off'})", errno.EPROTO, may_pass=True)
        case socket.gaierror():
            cause = f"the host's name was not found ({error.strerror})"
            return Failure(cause, errno.EHOSTUNREACH, may_pass=True)
        case TimeoutError():
            return Failure("the transfer stalled", errno.ETIMEDOUT, may_pass=True)
        case ConnectionError():
            cause = error.strerror or "the server hung up without an answer"
            return Failure(cause, error.errno or errno.ECONNRESET, may_pass=True)
        case OSError():
            number = error.errno or errno.EIO
            return Failure(error.strerror or str(error), number, may_pass=error.errno in _PASSING)
        case InvalidURL() | ValueError():
            return Failure("the URL, a redirect or a proxy's address is malformed", errno.EINVAL)
    return Failure("the server's answer was cut off, or is not HTTP", errno.EPROTO, may_pass=True)
