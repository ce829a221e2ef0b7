import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from kuntur._pool.directory import SITE_FOLDER, PoolDirectory

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_sessionstart():
    """Commands fall back on the machine's shared pool, and no variable can hide it."""
    if os.path.exists(PoolDirectory(SITE_FOLDER).membership_file):
        pytest.exit(f"the tests could reach the pool in {SITE_FOLDER}; run them on another machine")


@pytest.fixture(autouse=True)
def _no_outside_pool(monkeypatch, tmp_path_factory):
    """Keep the developer's own pool and configuration out of every test."""
    for name in list(os.environ):
        if name == "CONDOR_CONFIG" or name.upper().startswith("_CONDOR_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A test of a real part is only selected where that part should be, so a skip is a failure."""
    report = yield
    if report.skipped and item.get_closest_marker("real"):
        report.outcome = "failed"
    return report
