from dataclasses import dataclass

_FIRST_DELAY = 0.1


@dataclass
class Backoff:
    """How long to wait before starting a program again."""

    _delay: float = 0.0

    def after_run(self, seconds: float, *, recovered_after: float, ceiling: float) -> float:
        recovered = seconds >= recovered_after or not self._delay
        self._delay = min(_FIRST_DELAY if recovered else self._delay * 2, ceiling)
        return self._delay
