"""Running a command or some tests in an emulated machine, to have other cgroups than ours.

A boot takes 10 to 30 s, and Python starts some 40 times slower there, so do much in each. The
guest sees our files as root, and what it writes is discarded. A test that calls these needs
`@pytest.mark.real` and `@pytest.mark.timeout(0)`, since the guest has its own time limit.
"""

import compileall
import os
import subprocess
import sys
from pathlib import Path

from tests.integration.pools import clean_environment

ROOT = Path(__file__).parents[2]
_OPTIONS = {"v2": [], "systemd": ["--systemd"], "v1": ["--v1"]}
_PATIENCE = 3


def run_in_guest(kind, *command, seconds=1500):
    """Return its output, with its errors mixed in. `kind` is "v2", "systemd" (also v2) or "v1"."""
    # Compiling is slow there, and would be done again at every boot.
    compileall.compile_dir(ROOT / "kuntur", quiet=1)
    for linked in ("classad", "daemons"):
        compileall.compile_dir(ROOT / linked, quiet=1)
    environment = {
        name: value
        for name, value in clean_environment().items()
        if not name.startswith("PYTEST") and name != "PYTHONDONTWRITEBYTECODE"
    }
    environment |= {
        "PATH": f"{os.path.dirname(sys.executable)}:{environment['PATH']}",
        "PYTEST_PATIENCE": str(_PATIENCE),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "V2_GUEST_MEM": "1280",
        "V2_GUEST_TIMEOUT": str(seconds),
    }
    lines = []
    with subprocess.Popen(
        [ROOT / "benchmarks/peer/v2-guest", *_OPTIONS[kind], *command],
        cwd=ROOT,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as guest:
        for line in guest.stdout:
            print(line, end="", flush=True)  # pytest shows it if the test fails, or with -s.
            lines.append(line)
    assert guest.returncode == 0, f"the {kind} guest ended with {guest.returncode}; see its output"
    return "".join(lines)


def pytest_in_guest(kind, *selection, under=(), seconds=1500):
    """Run `real` tests, without pytest's plugins. `under` is a command such as `systemd-run`."""
    # The conftest.py above would import Hypothesis, which is slow.
    options = ["-m", "real", "--confcutdir=tests/integration", "-p", "no:cacheprovider"]
    options += ["-v", "--tb=short", "--durations=5", "-W", "ignore::pytest.PytestConfigWarning"]
    options += ["-o", "markers=real\ntimeout"]
    command = [*under, sys.executable, "-m", "pytest", *options, *selection]
    output = run_in_guest(kind, *command, seconds=seconds)
    assert " SKIPPED" not in output, "a real test that skips has failed"
    return output
