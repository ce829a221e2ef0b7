"""The units, the drop-ins and a user's scope, on a real systemd. systemd.sh takes the steps."""

import re
import sys
from pathlib import Path

import pytest

from tests.integration.guest import run_in_guest

pytestmark = [pytest.mark.real, pytest.mark.timeout(0)]

IN_USE = "by cgroup v2, with cpu (v2), cpuacct (v2), freezer (v2), memory (v2), pids (v2)"
HELD = "went over its memory limit of"


@pytest.fixture(scope="module")
def step():
    output = run_in_guest("systemd", Path(__file__).with_name("systemd.sh"), sys.executable)
    pattern = r"^=== (.*?) \(at \d+ s\)\n(.*?)^--- status (\d+)$"
    steps = {name: rest for name, *rest in re.findall(pattern, output, re.DOTALL | re.MULTILINE)}

    def step(name, status=0):
        text, found = steps[name]
        assert int(found) == status, text
        return text

    return step


def test_systemd_has_no_complaint_of_any_file(step):
    assert step("verify") == step("user verify") == ""


def test_the_drop_ins_reach_the_kernel(step):
    service, swap, tasks = step("limits").split()
    assert (swap, tasks) == ("0", "max")
    users, tasks, weight = step("user limits").split()
    assert (tasks, weight) == ("4096", "100")
    shares = [90 * int(limit) / int(service) for limit in (users, step("each user's limit"))]
    assert shares == pytest.approx([75, 25], abs=0.1)


def test_the_system_unit_outlives_a_job_that_is_held_at_its_limit(step):
    assert HELD in step("hog", status=1)
    assert "Code 34 Subcode 102" in step("hold")
    assert sorted(step("running").split()) == ["ActiveState=active", "NRestarts=0"]


def test_the_doctor_sees_the_units_cgroups_and_what_a_reload_changed(step):
    assert step("reload") == ""
    assert f"the running startd holds jobs {IN_USE}" in step("doctor")
    assert "all jobs are limited to 300" in step("doctor")
    assert "swap, which the kernel accounts for" in step("doctor")
    assert "log out" not in step("doctor")


def test_a_stopped_unit_leaves_nothing(step):
    assert sorted(step("stopped").split()) == ["ActiveState=inactive", "Result=success"]
    assert step("left by the unit") == ""


def test_the_user_unit_has_cgroups(step):
    assert step("user unit") == ""
    assert "controllers=cpu,cpuacct,freezer,memory,pids" in step("user unit's log")
    assert "/kuntur.service/" in step("user unit's cgroup")


def test_a_users_pool_gets_cgroups_from_a_scope(step):
    assert "Jobs are held to their limits by cgroup v2." in step("user up")
    assert re.search(r"/user@\d+\.service/.*kuntur-\w+\.scope/", step("user cgroup"))
    assert HELD in step("user hog", status=1)


def test_the_doctor_knows_whether_a_user_can_have_a_scope(step):
    assert "would hold jobs by polling" in step("doctor without a login")
    assert "loginctl enable-linger ada" in step("doctor without a login")
    assert f"in a delegated scope, a pool would hold jobs {IN_USE}" in step("user doctor before")
    assert f"the running startd holds jobs {IN_USE}" in step("user doctor")


def test_a_logout_ends_the_pool_as_was_warned_and_does_not_fail_its_job(step):
    assert "WARNING: systemd will stop this pool when you log out" in step("user up")
    assert "when you log out" in step("user doctor")
    assert step("left after logout") == ""
    events = step("events at logout").split()
    assert "001" in events and "005" not in events
