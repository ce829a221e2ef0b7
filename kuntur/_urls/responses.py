"""Reading the head of an answer. The library takes one that was cut off for a whole one."""

from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from io import BufferedReader


class _Lines(BufferedReader):
    last = b""

    def readline(self, size: int | None = -1, /) -> bytes:
        self.last = super().readline(size)
        return self.last


class Response(HTTPResponse):
    def begin(self) -> None:
        self.fp = lines = _Lines(self.fp.detach())
        super().begin()
        while self.status in (HTTPStatus.PROCESSING, HTTPStatus.EARLY_HINTS):
            self.headers = None  # type: ignore[assignment]
            super().begin()
        # In both cases the body would end wherever the connection did.
        has_bad_length = "Content-Length" in self.headers and self.length is None
        if not lines.last or (has_bad_length and not self.chunked):
            raise HTTPException
