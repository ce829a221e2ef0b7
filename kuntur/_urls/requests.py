"""One HTTP request: its proxy, its login and its redirects."""

import errno
import os
import ssl
import string
from base64 import b64encode
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection, responses
from typing import BinaryIO, NamedTuple
from urllib.parse import SplitResult, quote, unquote_to_bytes, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

from kuntur._job.urls import parts_of, public
from kuntur._urls.messages import Failure
from kuntur._urls.responses import Response

_MOST_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PASSING = (408, 425, 429, 500, 502, 503, 504)
_NUMBERS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 410: errno.ENOENT}


class Answer(NamedTuple):
    # After any redirects, and without its secrets.
    url: str
    response: HTTPResponse

    def header(self, name: str) -> str:
        return self.response.headers.get(name, "").strip()

    def refusal(self) -> Failure:
        status, wait = self.response.status, self.header("Retry-After")
        return Failure(
            f"the server answered {status} {responses.get(status, '')}".strip(),
            _NUMBERS.get(status, errno.EREMOTEIO),
            may_pass=status in _PASSING,
            wait=float(wait) if wait.isdecimal() else 0,
        )


@contextmanager
def request(
    method: str, url: str, headers: dict[str, str], seconds: float, body: BinaryIO | None = None
) -> Iterator[Answer]:
    """It fails if nothing moves for so many `seconds`."""
    first = target = _split(url)
    for _ in range(_MOST_REDIRECTS + 1):
        # A login is for the server that it was written for.
        is_first = _server(target) == _server(first)
        login = _login("Authorization", first if is_first else target)
        with _exchange(method, target, headers | login, seconds, body) as response:
            location = response.headers.get("Location")
            # A 303 points to a page about an upload, which may as well be one for logging in.
            if (
                response.status not in _REDIRECTS
                or not location
                or (body and response.status == 303)
            ):
                yield Answer(public(target.geturl()), response)
                return
        target = _redirected(target, location)
    raise Failure(f"there were over {_MOST_REDIRECTS} redirects", errno.ELOOP)


def _redirected(source: SplitResult, location: str) -> SplitResult:
    # Headers are read as Latin-1, which gives back the bytes that were sent.
    target = _split(urljoin(source.geturl(), os.fsdecode(location.strip().encode("latin-1"))))
    if target.scheme not in ("https", source.scheme):
        cause = f"a redirect from {source.scheme} to {target.scheme[:20]} is not followed"
        raise Failure(cause, errno.EPERM)
    return target


@contextmanager
def _exchange(
    method: str, url: SplitResult, headers: dict[str, str], seconds: float, body: BinaryIO | None
) -> Iterator[HTTPResponse]:
    host, port = _server(url)[1:]
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    path = quote(os.fsencode(path), safe=string.punctuation)
    headers = {"User-Agent": "kuntur", **headers}
    proxy = _proxy_for(url)
    near = _server(proxy)[1:] if proxy else (host, port)
    connection: HTTPConnection
    if url.scheme == "https":
        connection = HTTPSConnection(*near, timeout=seconds, context=_tls())
        if proxy:
            connection.set_tunnel(host, port, _login("Proxy-Authorization", proxy))
    else:
        connection = HTTPConnection(*near, timeout=seconds)
        if proxy:
            path = f"http://{parts_of(url.geturl()).host}{path}"
            headers |= _login("Proxy-Authorization", proxy)
    connection.response_class = Response
    with closing(connection):
        connection.connect()
        if body:
            headers["Content-Length"] = str(os.fstat(body.fileno()).st_size)
        cut = None
        try:
            connection.request(method, path, _pieces(body) if body else None, headers)
        except (ConnectionError, ssl.SSLEOFError) as error:
            cut = error  # A server that refuses an upload may hang up early. Its answer says why.
        with connection.getresponse() as response:
            if cut and response.status // 100 == 2:
                raise cut
            yield response


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    """Small ones, since a slow link must take each within the time-out."""
    file.seek(0)
    while piece := file.read(1 << 16):
        yield piece


def _split(url: str) -> SplitResult:
    return urlsplit(url)._replace(fragment="")


def _server(url: SplitResult) -> tuple[str, str, int]:
    if not url.hostname:
        raise Failure("the URL names no host", errno.EINVAL)
    return url.scheme, url.hostname, url.port or (443 if url.scheme == "https" else 80)


def _login(header: str, url: SplitResult) -> dict[str, str]:
    if not (url.username or url.password):
        return {}
    login = unquote_to_bytes(os.fsencode(f"{url.username}:{url.password or ''}"))
    return {header: f"Basic {b64encode(login).decode()}"}


def _proxy_for(url: SplitResult) -> SplitResult | None:
    address = getproxies().get(url.scheme)
    if not address or url.hostname in _LOOPBACK or proxy_bypass(parts_of(url.geturl()).host):
        return None
    proxy = urlsplit(address if "://" in address else f"http://{address}")
    if proxy.scheme != "http":
        raise Failure(f"{url.scheme}_proxy must start with http://", errno.EINVAL)
    return proxy


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()
