"""What a job's processes run in. This one is the machine itself; containers/ has the others."""

from collections.abc import Callable

from kuntur._execute.launcher import Launcher
from kuntur._execute.process import Process
from kuntur._launcher.messages import Exited, Failed, Start, Use

End = Failed | Exited | None


class Enclosure:
    def __init__(self, launcher: Launcher) -> None:
        self.launcher = launcher

    async def open(self, start: Start) -> None:
        """This may take long, and be cancelled. Either way, `close` follows."""

    def launch(
        self, start: Start, on_running: Callable[[], None], on_measured: Callable[[Use], None]
    ) -> Process:
        return Process(self.launcher, start, on_running, on_measured)

    async def outcome(self, end: End) -> End:
        """How the job's own program ended, given how the process that was launched did."""
        return end

    def guest(self, start: Start) -> Start:
        """How to start one more program in here."""
        return start

    async def close(self) -> None:
        pass
