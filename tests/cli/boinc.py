"""A place that BOINC's user can reach, which root's `tmp_path` is not, with a stand-in client."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

IS_ROOT = os.geteuid() == 0
NOBODY = 65534


@contextmanager
def open_folder():
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        (client := folder / "boinc").write_text("#!/bin/sh\nexec /bin/sleep 600\n")
        client.chmod(0o755)
        yield folder


def data_folder(path):
    """One that belongs to a user whom the client may run as."""
    path.mkdir()
    if IS_ROOT:
        os.chown(path, NOBODY, NOBODY)
    return path
