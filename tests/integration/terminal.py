"""A command on a real terminal, typed at as a person would."""

import fcntl
import os
import re
import subprocess
import termios
from contextlib import contextmanager, suppress

from tests.integration.pools import KUNTUR, PATIENCE, wait_for


class Terminal:
    def __init__(self, master, process):
        self.master, self.process = master, process
        self._unread = ""

    def type(self, keys):
        os.write(self.master, keys.encode())

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.master, (rows, columns))

    def expect(self, pattern):
        """Wait for this to be shown, and forget all that came before it."""

        def shown():
            with suppress(OSError):
                self._unread += os.read(self.master, 1 << 16).decode(errors="replace")
            return re.search(pattern, self._unread)

        try:
            found = wait_for(shown, seconds=30)
        except AssertionError:
            raise AssertionError(f"{pattern!r} is not in {self._unread!r}") from None
        self._unread = self._unread[found.end() :]
        return found

    def status(self):
        return self.process.wait(60 * PATIENCE)


@contextmanager
def on_terminal(pool, *words, **options):
    master, slave = os.openpty()
    os.set_blocking(master, False)
    termios.tcsetwinsize(master, (24, 80))
    process = subprocess.Popen(
        [*KUNTUR, *map(str, words)],
        env=pool.environment | {"TERM": "vt100"},
        stdin=slave,
        stdout=slave,
        stderr=slave,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        **options,
    )
    try:
        yield Terminal(master, process)
    finally:
        process.kill()
        process.wait()
        os.close(slave)
        os.close(master)
