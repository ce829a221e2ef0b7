"""A pool whose startd backfills, with the folders that its client needs."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil

from kuntur._processes import is_alive
from tests.integration.confined import QuickPool
from tests.integration.pools import running_pool


@contextmanager
def open_folder():
    """One that `nobody` can reach, as pytest's own are not."""
    with tempfile.TemporaryDirectory(prefix="kuntur-backfill-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def client_folder(path):
    path.mkdir()
    if os.geteuid() == 0:
        shutil.chown(path, "nobody")
    return path


def backfill_knobs(folder, project=None, key=None):
    attach = f"--attach_project {project.url} {key or project.key}" if project else ""
    return {
        "ENABLE_BACKFILL": "true",
        "START_BACKFILL": "true",
        "BOINC_InitialDir": folder,
        "BOINC_Arguments": attach,
    }


def as_config(knobs):
    return "".join(f"{name} = {value}\n" for name, value in knobs.items())


def backfilled_pool(folder, knobs):
    return running_pool(folder, as_config(knobs), QuickPool)


def processes_in(folder):
    """Whatever works in a client's folder: the client, its tasks and their children."""
    found = psutil.process_iter(["cwd"])
    inside = (each for each in found if f"{each.info['cwd']}/".startswith(f"{folder}/"))
    return [each.pid for each in inside if is_alive(each.pid)]
