"""From the knobs to one job's limits."""

import pytest

from kuntur._config.allowance import LimitError, allowance, extra_controllers
from kuntur._config.knobs import StartdSettings
from kuntur._config.reader import read_config
from kuntur._config.settings import check_all, load_settings
from kuntur._errors import KunturError
from kuntur.classad._ad import Ad

MB = 1 << 20
POLICY = "CGROUP_MEMORY_LIMIT_POLICY"
HARD, SOFT = "CGROUP_HARD_MEMORY_LIMIT_EXPR", "CGROUP_SOFT_MEMORY_LIMIT_EXPR"


@pytest.fixture
def read(tmp_path):
    def read(text, subsystem="STARTD"):
        (tmp_path / "conf").write_text(f"{text}\nNUM_CPUS = 4\nMEMORY = 4096\n")
        return read_config(tmp_path / "conf", {}, subsystem=subsystem, local_dir=tmp_path)

    return read


@pytest.fixture
def limits(read):
    def limits(text="", memory=256, **job):
        settings = load_settings(StartdSettings, read(text))
        return allowance(settings, Ad.of(Cpus=2, Memory=memory, Disk=9), Ad.of(**job)).limits

    return limits


@pytest.mark.parametrize(
    ("text", "hard", "soft"),
    [
        ("", 256, 256),
        (f"{POLICY} = SOFT", None, 256),
        (f"{POLICY} = none", None, 256),
        (f"{POLICY} = soft\n{HARD} = 2 * Memory", 512, 256),
        (f"{POLICY} = soft\n{HARD} = 200", 200, 200),
        (f"{SOFT} = Memory / 2", 256, 128),
        (f"{POLICY} = custom\n{HARD} = Memory * 1.5\n{SOFT} = Memory - 56", 384, 200),
        (f"{HARD} = TARGET.Unset", 256, 256),
    ],
)
def test_the_policy_and_the_expressions_give_both_limits(limits, text, hard, soft):
    found = limits(text)
    assert (found.hard_memory, found.soft_memory) == (hard and hard * MB, soft * MB)


def test_the_defaults(limits):
    found = limits()
    assert (found.swap, found.cores, found.most_cores, found.processes) == (0, 2, None, 8192)
    assert limits("DISABLE_SWAP_FOR_JOB = false").swap is None
    assert limits("CGROUP_SWAP_LIMIT_EXPR = Memory / 4").swap == 64 * MB


def test_any_file_takes_its_value_from_the_slot_and_the_job(read, limits):
    text = "CGROUP_JOB_FILES = ['io.weight' = 50 * Cpus; 'cpuset.cpus' = TARGET.Cores]"
    assert limits(text).files == {"io.weight": "100"}
    assert limits(text, Cores="0-1").files == {"io.weight": "100", "cpuset.cpus": "0-1"}
    assert extra_controllers(load_settings(StartdSettings, read(text))) == {"io", "cpuset"}
    with pytest.raises(LimitError, match="one line of text"):
        limits(text, Cores="0\n1")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"{SOFT} = 300\n{HARD} = 200", "soft limit, 300 MB, above the hard one, 200 MB"),
        (f"{SOFT} = 2 * Memory", "above the hard one"),
        (f"{POLICY} = custom", "has no limit to apply"),
        (f"{POLICY} = none\n{HARD} = 200", "contradicts"),
        (f"{POLICY} = firm", "one of hard, soft, none, custom"),
        (f'{HARD} = "2GB"', "make it a number"),
        (f"{HARD} = -1", "make it a number"),
        ("CGROUP_SWAPPINESS = 201", "from 0 to 200"),
        ("CGROUP_JOB_FILES = 5", "is not an ad"),
        ("CGROUP_JOB_FILES = ['../memory.max' = 5]", "cannot set"),
        ("CGROUP_JOB_FILES = ['cgroup.procs' = 1]", "cannot set"),
        ("CGROUP_JOB_FILES = [weight = 1]", "cannot set"),
        ("BASE_CGROUP = ../elsewhere", "is not the name of a cgroup"),
        ("BASE_CGROUP = /sys/fs/cgroup/kuntur", "where cgroups are mounted"),
    ],
)
def test_a_bad_setting_is_refused_with_its_line(read, text, words):
    with pytest.raises(KunturError, match=words) as refusal:
        load_settings(StartdSettings, read(text))
    assert refusal.value.place.line == 1


def test_limits_that_cross_for_only_some_slots_warn_and_refuse_those(read, limits):
    text = f"{SOFT} = Memory\n{HARD} = 1000"
    [warning] = check_all(lambda subsystem: read(text, subsystem))
    assert "for a slot of 4096 MB" in str(warning)
    assert limits(text).hard_memory == 1000 * MB
    with pytest.raises(LimitError, match="above the hard one"):
        limits(text, memory=2000)


def test_whoever_sets_ignore_leaf_oom_is_told_what_replaces_it(read):
    [warning] = check_all(lambda subsystem: read("IGNORE_LEAF_OOM = true", subsystem))
    assert "in place of the 90% guess" in str(warning)


@pytest.mark.parametrize(("machine", "offered"), [(512, 256), (2048, 1664), (200_000, 195_904)])
def test_a_reserve_is_left_for_the_daemons(tmp_path, machine, offered):
    environ = {"_CONDOR_DETECTED_MEMORY": str(machine)}
    config = read_config(None, environ, subsystem="STARTD", local_dir=tmp_path)
    settings = load_settings(StartdSettings, config)
    assert (settings.memory, settings.all_jobs_memory_limit) == (offered, offered)
