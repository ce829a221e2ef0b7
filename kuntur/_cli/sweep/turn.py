"""One rerun of a sweep at a time, so that no two find the same row failed."""

import fcntl
import os
from contextlib import ExitStack, suppress

from kuntur._cli.messages import complain
from kuntur._sweep.rows import Sweep


class Turn(ExitStack):
    def take(self, sweep: Sweep) -> None:
        """It lasts until the block ends. A user with no home to write in goes without."""
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        folder = os.path.join(state, "kuntur")
        with suppress(OSError):
            os.makedirs(folder, 0o700, exist_ok=True)
            lock = os.open(os.path.join(folder, "rerun.lock"), os.O_RDWR | os.O_CREAT, 0o600)
            self.callback(os.close, lock)
            # Each sweep has one byte of the file, which stays empty. NFS honours such locks.
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, sweep.cluster)
            except (BlockingIOError, PermissionError):
                complain(f"Waiting for another rerun of cluster {sweep.cluster} to finish.")
                fcntl.lockf(lock, fcntl.LOCK_EX, 1, sweep.cluster)
