"""What one run of a cron script prints, turned into attributes, within limits."""

from collections import Counter
from collections.abc import Callable

from kuntur._errors import KunturError
from kuntur._macros.expressions import parse_expression
from kuntur._text import excerpt
from kuntur.classad._values import is_name

MAX_PUBLICATION_BYTES = 64 * 1024
WINDOW_SECONDS = 10
MAX_IN_WINDOW = {"bytes": 1024 * 1024, "lines": 10_000, "publications": 500}

# With these, HTCondor publishes to some slots only.
_SELECTORS = {"slotid", "slotname", "slottypeid", "slotmergeconstraint"}


class Fault(Exception):
    """Why a run is ended. The detail may differ between runs that have the same problem."""

    def __init__(self, problem: str, detail: str = "") -> None:
        super().__init__(f"{problem}: {detail}" if detail else problem)
        self.problem = problem


class Output:
    def __init__(self, prefix: str, publish: Callable[[dict[str, str]], None]) -> None:
        self._prefix = prefix
        self._publish = publish
        self._has_published = False
        self._pending: dict[str, str] = {}
        self._pending_bytes = 0
        self._unfinished_line = b""
        self._stderr_tail = b""
        self._window_ends = float("-inf")
        self._in_window: Counter[str] = Counter()

    def stdout(self, data: bytes, now: float) -> None:
        self._spend(now, bytes=len(data), lines=data.count(b"\n"))
        *lines, self._unfinished_line = (self._unfinished_line + data).split(b"\n")
        for line in lines:
            self._take(line, now)
        self._check_size(len(self._unfinished_line))

    def stderr(self, data: bytes, now: float) -> None:
        self._spend(now, bytes=len(data))
        self._stderr_tail = (self._stderr_tail + data)[-1024:]

    def last_complaint(self) -> str:
        line = self._stderr_tail.decode(errors="replace").strip().rpartition("\n")[2]
        return excerpt(line, 200) if line else ""

    def finish(self, now: float) -> None:
        """Publish what is left, now that the script has succeeded."""
        self._take(self._unfinished_line, now)
        if self._pending or not self._has_published:
            self._publish(self._pending)

    def _take(self, raw: bytes, now: float) -> None:
        self._check_size(len(raw))
        try:
            line = raw.decode("utf-8-sig").strip()
        except UnicodeDecodeError:
            raise Fault("printed something that is not UTF-8") from None
        if line.startswith("-"):
            self._spend(now, publications=1)
            self._publish(self._pending)
            self._pending, self._pending_bytes, self._has_published = {}, 0, True
        elif line and not line.startswith("#"):
            name, text = self._attribute(line)
            self._pending[name] = text
            self._pending_bytes += len(raw)

    def _attribute(self, line: str) -> tuple[str, str]:
        written, equals, text = line.partition("=")
        name = self._prefix + written.strip()
        if not (equals and written and is_name(name)) or "\0" in text:
            raise Fault("printed a line that is not Name = expression", excerpt(line))
        if name.lower() in _SELECTORS:
            raise Fault(f"printed {name}, but a script's attributes go to every slot")
        try:
            return name, parse_expression(text.strip()).text
        except KunturError as error:
            raise Fault("printed a bad expression", f"{name} = {error.cause}") from None

    def _check_size(self, more: int) -> None:
        if self._pending_bytes + more > MAX_PUBLICATION_BYTES:
            raise Fault(f"printed more than {MAX_PUBLICATION_BYTES >> 10} KB for one publication")

    def _spend(self, now: float, **amounts: int) -> None:
        if now >= self._window_ends:
            self._window_ends = now + WINDOW_SECONDS
            self._in_window.clear()
        self._in_window.update(amounts)
        for what, most in MAX_IN_WINDOW.items():
            if self._in_window[what] > most:
                raise Fault("printed too fast", f"over {most:,} {what} in {WINDOW_SECONDS} s")
