"""Choosing where each controller's cgroups go, on machines made of plain folders."""

import pytest

from kuntur._cgroups.survey import survey

V1 = ("memory", "cpu,cpuacct", "pids", "freezer")
ALL = "cpuset cpu io memory pids"


@pytest.fixture
def machine(tmp_path):
    def machine(v1=(), v2=None, own="/unit.service", handed_down=ALL, systemd=False):
        """`v2` is the controllers at its root. Return a survey of a base, in short."""
        lines, mounts = [], []
        for names in v1:
            lines.append(f"1:{names}:{own}")
            mounts.append(f"1 1 0:1 / /cg/{names} rw - cgroup cgroup rw,{names}")
            (tmp_path / f"cg/{names}{own}").mkdir(parents=True)
        if v2 is not None:
            lines.append(f"0::{own}")
            mounts.append("1 1 0:1 / /cg/two rw - cgroup2 cgroup2 rw")
            (tmp_path / f"cg/two{own}").mkdir(parents=True)
            (tmp_path / "cg/two/cgroup.controllers").write_text(v2)
            (tmp_path / "cg/two/unit.service/cgroup.controllers").write_text(handed_down)
        (tmp_path / "proc/self").mkdir(parents=True)
        (tmp_path / "proc/self/cgroup").write_text("\n".join(lines))
        (tmp_path / "proc/self/mountinfo").write_text("\n".join(mounts))
        if systemd:
            (tmp_path / "run/systemd/system").mkdir(parents=True)

        def places(base=".", more=()):
            sites, lacks = survey(base, more, str(tmp_path))
            short = {site: site.base.path.removeprefix(f"{tmp_path}/cg/") for site in sites}
            return {name: short[site] for site in sites for name in site.controllers}, lacks

        return places

    return machine


def test_a_hybrid_machine_uses_each_version_for_what_it_has(machine):
    assert machine(V1, v2="hugetlb")() == (
        {
            "memory": "memory/unit.service",
            "cpu": "cpu,cpuacct/unit.service",
            "pids": "pids/unit.service",
            "freezer": "two/unit.service",
            "cpuacct": "two/unit.service",
        },
        {},
    )


def test_v1_alone_will_do(machine):
    places, lacks = machine(V1)(more=["cpuset"])
    assert (places["freezer"], places["cpuacct"]) == ("freezer/unit.service", places["cpu"])
    assert lacks == {"cpuset": "no cgroup hierarchy that is mounted here has it"}


@pytest.mark.parametrize(
    ("base", "place"), [("a/b", "two/unit.service/a/b"), ("/unit.service/x", "two/unit.service/x")]
)
def test_a_base_is_beneath_our_cgroup_or_from_the_root(machine, base, place):
    assert set(machine(v2=ALL)(base)[0].values()) == {place}


@pytest.mark.parametrize("leaf", ["kuntur-0123456789/daemons", "kuntur-others"])
def test_a_restarted_startd_does_not_nest_a_new_tree_in_its_leaf(machine, leaf):
    places, _ = machine(v2=ALL, own=f"/unit.service/{leaf}")()
    assert places["memory"] == "two/unit.service"


def test_a_controller_that_is_not_handed_down_is_named(machine):
    places, lacks = machine(v2=ALL, handed_down="memory pids")()
    assert ("memory" in places, list(lacks)) == (True, ["cpu"])
    assert "not handed down" in lacks["cpu"]


def test_what_systemd_has_not_delegated_is_left_alone(machine):
    _, lacks = machine(v2=ALL, systemd=True)()
    assert "systemd has not delegated" in lacks["memory"]
