"""Downloads and uploads over HTTP."""

import errno
import json
import time
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from typing import BinaryIO, NamedTuple

from kuntur._urls.local import CHUNK_BYTES, check_fits, open_to_read
from kuntur._urls.messages import Failure, Move, Moved, Setup
from kuntur._urls.requests import Answer, request

# A file this large is worth a second's wait, if that lets it be cached.
_WORTH_WAITING_BYTES = 4 << 20


class _Version(NamedTuple):
    """It has a strong ETag, or else a time and a length. Both mean something only at one URL."""

    url: str
    tag: str
    modified: str = ""
    length: int | None = None


class Download:
    """It goes on from where its last try ended, if the server can tell that nothing has changed."""

    def __init__(self, move: Move, file: BinaryIO, setup: Setup) -> None:
        self._url = move.url
        self._file = file
        self._setup = setup
        self._known = _Version(*json.loads(move.known)) if move.known else None
        # Of what is in the file so far.
        self._version: _Version | None = None
        self._bytes = 0
        self._has_waited = False

    def progress(self) -> int:
        return self._file.tell() if self._version else 0

    def attempt(self) -> Moved:
        if self._known and not self._known.tag:
            # If-Modified-Since would miss a file that an older one has replaced.
            with request("HEAD", self._url, {}, self._setup.stall_seconds) as answer:
                if answer.response.status == HTTPStatus.OK and _version(answer) == self._known:
                    return Moved(is_unchanged=True)
            self._known = None
        while True:
            with request("GET", self._url, self._conditions(), self._setup.stall_seconds) as answer:
                if moved := self._take(answer):
                    return moved

    def _conditions(self) -> dict[str, str]:
        if self._version and (offset := self.progress()):
            validator = self._version.tag or self._version.modified
            return {"Range": f"bytes={offset}-", "If-Range": validator}
        return {"If-None-Match": self._known.tag} if self._known else {}

    def _take(self, answer: Answer) -> Moved | None:
        """None if the file must be asked for afresh."""
        status, version, known = answer.response.status, _version(answer), self._known
        if known and status == HTTPStatus.NOT_MODIFIED:
            self._known = None
            return Moved(is_unchanged=True) if answer.url == known.url else None
        if self.progress() and status in (HTTPStatus.PARTIAL_CONTENT, 416):
            if not self._continues(answer):
                self._version = None
                return None
        elif status not in (HTTPStatus.OK, HTTPStatus.NON_AUTHORITATIVE_INFORMATION):
            raise answer.refusal()
        elif known and version == known:
            return Moved(is_unchanged=True)
        elif not version and self._should_wait(answer):
            answer.response.close()
            self._has_waited = True
            time.sleep(1)
            return None
        else:
            self._known, self._version = None, version
            self._file.truncate(self._file.seek(0))
        self._receive(answer)
        may_keep = self._version and "no-store" not in answer.header("Cache-Control").lower()
        return Moved(self._bytes, json.dumps(self._version) if may_keep else "")

    def _continues(self, answer: Answer) -> bool:
        offset, whole = self.progress(), self.progress() + (answer.response.length or 0)
        is_the_rest = answer.header("Content-Range") == f"bytes {offset}-{whole - 1}/{whole}"
        return is_the_rest and _version(answer, whole) == self._version

    def _should_wait(self, answer: Answer) -> bool:
        is_large = (answer.response.length or 0) >= _WORTH_WAITING_BYTES
        return is_large and _age(answer) == 0 and not self._has_waited

    def _receive(self, answer: Answer) -> None:
        response, most = answer.response, self._setup.most_bytes
        check_fits(self._file.tell() + (response.length or 0), most)
        while data := response.read1(CHUNK_BYTES):
            self._bytes += self._file.write(data)
            check_fits(self._file.tell(), most)
        self._file.flush()
        if response.length:
            raise Failure("the server hung up part way", errno.ECONNRESET, may_pass=True)


def upload(move: Move, setup: Setup) -> Moved:
    with (
        open_to_read(move.path) as file,
        request("PUT", move.url, {}, setup.stall_seconds, file) as answer,
    ):
        if answer.response.status // 100 != 2:
            raise answer.refusal()
        return Moved(file.tell())


def _version(answer: Answer, length: int | None = None) -> _Version | None:
    if (tag := answer.header("ETag")) and tag.isprintable() and not tag.startswith("W/"):
        return _Version(answer.url, tag)
    # Within the second of its last change, a file could change again and keep its time.
    if (_age(answer) or 0) < 1:
        return None
    if length is None and (stated := answer.header("Content-Length")).isdecimal():
        length = int(stated)
    return _Version(answer.url, "", answer.header("Last-Modified"), length)


def _age(answer: Answer) -> int | None:
    """The seconds since the file changed, by its server's clock."""
    now, then = (parsedate_tz(answer.header(name)) for name in ("Date", "Last-Modified"))
    try:
        return mktime_tz(now) - mktime_tz(then) if now and then else None
    except (ValueError, OverflowError):
        return None
