"""The tests of test_cgroups.py, on the kinds of machine that this one is not."""

import pytest

from tests.integration.guest import pytest_in_guest

pytestmark = [pytest.mark.real, pytest.mark.timeout(0)]

DELEGATED = ["systemd-run", "--scope", "--quiet", "--property", "Delegate=yes"]
# What every kind must do. A pool or a startd takes long to start there, so the rest is rationed.
ESSENTIALS = "their_leaf or over_its_request or files or soft_limit or Swap or bomb or test_down"


def check(kind, tests, under=()):
    output = pytest_in_guest(kind, "tests/integration/test_cgroups.py", "-k", tests, under=under)
    assert "::TestSwap::" in output


def test_v2():
    check("v2", "not TestBase and not (crash and startd)")


def test_v2_in_a_scope_that_systemd_delegates():
    """Only what delegation could change: the rest is the same kernel code as in `test_v2`."""
    check("systemd", "their_leaf or over_its_request or Swap or innocent or test_down", DELEGATED)


def test_v1_alone_and_with_swap():
    """Here the freezer and the count of CPU time are v1's too, as they are not on a hybrid."""
    check("v1", f"{ESSENTIALS} or cpu_time or (crash and launcher)")
