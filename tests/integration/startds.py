"""Startds that join a test's pool without its master."""

import subprocess
import sys
from contextlib import contextmanager

from tests.integration.pools import wait_for


def slots(pool, name):
    return list(pool.collector.query("Machine", f'Mailbox == "startd/{name}"'))


def lost(pool):
    return {ad.string("Name"): ad.string("LostCause") for ad in pool.collector.query("LostStartd")}


@contextmanager
def joined(pool, name, local_name=None, **knobs):
    """A startd of this name, once that name is listed."""
    local_name = local_name or name
    knobs |= {"STARTD_NAME": name, "EXECUTE": pool.path / f"execute.{local_name}"}
    command = [sys.executable, "-P", "-m", "kuntur.daemons.startd", "--local-name", local_name]
    environment = pool.environment | {f"_CONDOR_{knob}": str(text) for knob, text in knobs.items()}
    with subprocess.Popen(command, env=environment) as startd:
        try:
            wait_for(lambda: slots(pool, name), f"{name} to join")
            yield startd
        finally:
            startd.kill()
