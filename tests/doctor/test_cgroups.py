"""What the doctor makes of a machine's cgroups, memory and swap."""

import pytest

from kuntur._doctor import cgroups, memory
from kuntur._errors import KunturError
from kuntur.classad._ad import Ad
from tests.doctor.conftest import MANAGER, SESSION

SWAPS = "Filename Type Size Used Priority\n/swap\\040file file 2097152 0 -2\n"
DEBIAN = {"etc/default/grub": "", "usr/sbin/update-grub": ""}


def test_a_healthy_machine_has_each_controller_named(machine):
    machine.v2()
    [finding] = cgroups.controllers(machine.patient())
    assert finding.level == "ok"
    assert finding.text.endswith(
        "by cgroup v2, with cpu (v2), cpuacct (v2), freezer (v2), memory (v2), pids (v2)"
    )


@pytest.mark.parametrize(
    ("files", "fix"),
    [
        (
            DEBIAN,
            "add cgroup_enable=memory to GRUB_CMDLINE_LINUX in /etc/default/grub, "
            "run `sudo update-grub`, and reboot",
        ),
        (
            {"usr/sbin/grubby": "", "proc/cgroups": "", "proc/cmdline": "cgroup_disable=memory"},
            "--args=cgroup_enable=memory --remove-args=cgroup_disable=memory`",
        ),
        (
            {"boot/firmware/cmdline.txt": "", "proc/cmdline": "ro cgroup_disable=io,memory\n"},
            "remove any cgroup_disable=memory from, and add cgroup_enable=memory to, the line in "
            "/boot/firmware/cmdline.txt",
        ),
        ({"etc/default/grub": "", "boot/grub2/x": ""}, "grub2-mkconfig -o /boot/grub2/grub.cfg"),
        ({}, "add cgroup_enable=memory to the kernel command line in your boot loader"),
    ],
)
def test_a_disabled_controller_comes_with_the_kernel_option_and_where_it_goes(machine, files, fix):
    machine.v2("cpu pids")
    machine.write({"proc/cgroups": "#subsys_name hierarchy num enabled\nmemory\t0\t1\t0\n"} | files)
    how, lack = cgroups.controllers(machine.patient())
    assert "by polling" in how.text
    assert lack[:2] == ("advice", "no cgroup for memory: the kernel has it disabled")
    assert fix in lack.fix


def test_with_nothing_mounted_one_finding_covers_every_controller(machine):
    _, lack = cgroups.controllers(machine.patient())
    assert lack.text == "no cgroup for memory, cpu, pids, freezer, cpuacct: it is not mounted here"
    assert "mount -t cgroup2" in lack.fix


@pytest.mark.parametrize(
    ("config", "level", "text"),
    [
        ("", "advice", "no cgroup for cpu: it is not handed down"),
        ("\nBASE_CGROUP = a", "problem", "site.conf:2: BASE_CGROUP = a gives no cgroup for cpu"),
        ("REQUIRE_CGROUPS = true", "problem", "site.conf:1: cgroups are required; no cgroup for"),
        ("BASE_CGROUP =", "advice", "site.conf:1: BASE_CGROUP is empty"),
        ("BASE_CGROUP =\nREQUIRE_CGROUPS = true", "problem", "BASE_CGROUP is empty"),
        ("DAEMON_LIST = MASTER SCHEDD\nBASE_CGROUP = a", "ok", "none are needed"),
    ],
)
def test_a_lack_is_a_problem_only_for_those_who_asked_for_cgroups(machine, config, level, text):
    machine.v2(handed_down="memory pids")
    *_, finding = cgroups.controllers(machine.patient(config))
    assert (finding.level, text in finding.text) == (level, True), finding


def test_a_login_is_judged_by_the_scope_that_its_pool_would_get(machine):
    machine.v2(own=SESSION)
    machine.systemd()
    machine.write({f"{MANAGER}/cgroup.controllers": "memory pids"})
    how, lack = cgroups.controllers(machine.patient(uid=1000, scope_obstacle=None))
    assert how.text.startswith("in a delegated scope, a pool would hold jobs by cgroup v2")
    assert lack.text.startswith("no cgroup for cpu: it is not handed down")
    assert "user@.service.d/20-kuntur.conf" in lack.fix
    [for_root] = cgroups.controllers(machine.patient(uid=0, scope_obstacle=None))
    assert "cpu (v2)" in for_root.text

    obstacle = KunturError("there is no bus", remedy="linger")
    how, lack = cgroups.controllers(machine.patient(uid=1000, scope_obstacle=obstacle))
    assert "by polling" in how.text
    assert "systemd has not delegated" in lack.text
    assert (lack.text.endswith("there is no bus"), lack.fix) == (True, "linger")


def test_a_running_startd_is_believed_over_this_commands_own_cgroup(machine):
    machine.v1()
    machine.systemd()
    slot = Ad.of(
        Enforcement="polling",
        CgroupControllers="pids:v1",
        CgroupLacks={
            "memory": "this user may not write in /x; y",
            "cpu": "this user may not write in /z",
        },
        UnenforcedLimits=["the kernel refuses pids.max = 1; as it may"],
    )
    how, lack, fault = cgroups.controllers(machine.patient(uid=1000, slot=slot))
    assert how.text == "the running startd holds jobs by polling, with pids (v1)"
    assert lack.text == "no cgroup for memory, cpu: this user may not write in /x; y, and so on"
    assert "add systemd.unified_cgroup_hierarchy=1 to" in lack.fix
    assert fault[:2] == (
        "problem",
        "a limit is not in force: the kernel refuses pids.max = 1; as it may",
    )


def test_the_faults_of_an_earlier_releases_startd_are_passed_on(machine):
    faults = "no cgroup for cpu: it is gone"
    slot = Ad.of(Enforcement="cgroup-v2", CgroupControllers="memory:v2", EnforcementFaults=faults)
    how, passed_on = cgroups.controllers(machine.patient(slot=slot))
    assert how.text == "the running startd holds jobs by cgroup v2, with memory (v2)"
    assert passed_on[:2] == ("advice", faults)


@pytest.mark.parametrize(
    ("offered", "limit", "expected"),
    [
        (4000, 4000, "4000 MB of 8192 are offered"),
        (4001, 4000, "site.conf:1: MEMORY is 4001 MB, over ALL_JOBS_MEMORY_LIMIT's 4000 MB"),
        (9000, 4000, "site.conf:1: MEMORY is 9000 MB, over the machine's 8192 MB"),
        (4000, 9000, "site.conf:2: ALL_JOBS_MEMORY_LIMIT is 9000 MB, over the machine's 8192 MB"),
    ],
)
def test_memory_that_is_not_there(machine, offered, limit, expected):
    [finding] = memory.sizes(machine.patient(f"MEMORY={offered}\nALL_JOBS_MEMORY_LIMIT={limit}"))
    assert expected in finding.text
    assert finding.level == ("ok" if offered == limit else "advice")


@pytest.mark.parametrize(
    ("version", "limit", "swap_limit"),
    [
        ("v1", "sys/memory/memory.limit_in_bytes", "sys/memory/memory.memsw.limit_in_bytes"),
        ("v2", "sys/other.slice/memory.max", "sys/other.slice/memory.swap.max"),
    ],
)
def test_swap_accounting_matters_only_with_swap(machine, version, limit, swap_limit):
    getattr(machine, version)()
    machine.write({limit: "max", **DEBIAN})
    assert [*memory.swap(machine.patient())] == [("ok", "there is no swap", "")]
    machine.write({"proc/swaps": SWAPS})
    [finding] = memory.swap(machine.patient())
    assert finding.level == "advice"
    assert finding.fix.startswith("add swapaccount=1 to GRUB_CMDLINE_LINUX")
    machine.write({swap_limit: "max"})
    [finding] = memory.swap(machine.patient())
    assert finding.text == "there are 2048 MB of swap, which the kernel accounts for"
