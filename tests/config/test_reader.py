import os
import subprocess
import sys
from pathlib import Path

import pytest

from kuntur import _machine
from kuntur._config.reader import read_config
from kuntur._errors import KunturError, Place


def test_sources_are_read_in_order(read, tmp_path):
    folder = tmp_path / "my config.d"
    folder.mkdir()
    for name in ["20-b", "10-a.conf", "10-a.conf~", ".hidden", "x.rpmsave"]:
        (folder / name).write_text(f"SEEN = $(SEEN) {name}")
    (tmp_path / "local").write_text("SEEN = $(SEEN) local\nLOCAL_CONFIG_FILE = pool.conf, more")
    (tmp_path / "more").write_text("SEEN = $(SEEN) more")
    config = read(
        "LOCAL_CONFIG_FILE = local\nLOCAL_CONFIG_DIR = $(CONFIG_ROOT)/my config.d\nSEEN = top",
        {"_CONDOR_SEEN": "$(SEEN) variable"},
    )
    assert config.value("seen") == "top 10-a.conf 20-b local more variable"
    assert [path.name for path in config.files] == [
        "pool.conf",
        "10-a.conf",
        "20-b",
        "local",
        "more",
    ]
    assert config.place("seen") == Place("_CONDOR_SEEN")


def test_a_heading_is_a_comment(read):
    assert read("[Site settings]\nA = 1").value("A") == "1"


def test_a_variable_can_name_a_local_command():
    config = read_config(None, {"_CONDOR_LOCAL_CONFIG_FILE": "echo A = 1 |", **os.environ})
    assert config.value("A") == "1"


def test_missing_local_sources(read):
    with pytest.raises(KunturError, match=r"pool.conf:2: .*absent: the config file does not exist"):
        read("\nLOCAL_CONFIG_FILE = absent")
    assert not read("LOCAL_CONFIG_FILE = absent\nREQUIRE_LOCAL_CONFIG_FILE = no").warnings
    [warning] = read("LOCAL_CONFIG_DIR = absent").warnings
    assert "absent cannot be read" in warning.cause


def test_a_forced_local_dir_is_taken_literally(read):
    folder = Path("/a $(HOSTNAME) $$(x) #,\n\\ \udce9 ")
    config = read("STARTD.LOCAL_DIR = /b\nA = $(LOCAL_DIR)", local_dir=folder, subsystem="startd")
    assert (config.value("A"), config.value("LOG")) == (str(folder), f"{folder}/log")
    assert [warning.place.line for warning in config.warnings] == [1]
    assert not read("LOCAL_DIR = /b/", local_dir=Path("/b")).warnings


@pytest.mark.parametrize(
    ("text", "log"), [("", "/a$(x)/log"), ("LOCAL_DIR =", "/a$(x)/log"), ("LOCAL_DIR=/b", "/b/log")]
)
def test_the_default_local_dir(read, text, log):
    config = read(text, default_local_dir=Path("/a$(x)"))
    assert (config.value("LOG"), config.warnings) == (log, [])


def test_raw_values_places_and_names(read, tmp_path):
    config = read("\nRack = $(SUBSYSTEM) $(IsSchedd) $(DETECTED_CPUS)", subsystem="SCHEDD")
    assert config.value("RACK") == f"SCHEDD true {_machine.cpus()}"
    assert config.raw("rack") == "$(SUBSYSTEM) $(IsSchedd) $(DETECTED_CPUS)"
    assert config.place("rack") == Place(str(tmp_path / "pool.conf"), 2)
    assert config.place("NUM_CPUS") is config.value("absent") is config.raw("absent") is None
    assert {"Rack", "NUM_CPUS", "ARCH", "LOCAL_DIR"} <= set(config.names())
    assert None not in map(config.value, config.names())


@pytest.mark.parametrize(
    ("text", "daemons"),
    [
        ("use ROLE : Execute", "MASTER STARTD"),
        ("R = submit\nUSE role:$(R), Execute", "MASTER SCHEDD STARTD"),
        ("if defined use ROLE : Submit\nuse ROLE : Submit\nendif", "MASTER SCHEDD"),
        ("DAEMON_LIST = X\nuse ROLE:Personal", "MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD"),
    ],
)
def test_roles(read, text, daemons):
    assert read(text).value("DAEMON_LIST") == daemons


@pytest.mark.parametrize(
    ("use", "message"),
    [("FEATURE : OAuth(box)", "no template 'FEATURE:OAuth'"), ("Personal", "names no template")],
)
def test_other_templates_are_refused(read, use, message):
    with pytest.raises(KunturError, match=f"pool.conf:2: .*{message}"):
        read(f"\nuse {use}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("NUM_CPU = 4", "the nearest knob is NUM_CPUS"),
        ("startd.memroy = 4", "the nearest knob is MEMORY"),
        ("DAEMON_LST = $(DAEMON_LST) STARTD", "the nearest knob is DAEMON_LIST"),
        ("MAX_DEFALT_LOG = 4", "the nearest knob is MAX_DEFAULT_LOG"),
        ("STRATD.NUM_CPUS = 4", "its prefix is no subsystem"),
        ("USE_SHARED_PORT = true", "is an HTCondor knob that has no effect"),
        ("SEC_DEFAULT_ENCRYPTION = REQUIRED", "is an HTCondor knob that has no effect"),
        ("CONDOR_HOST = cm.example.org", "is an HTCondor knob that has no effect"),
        ("SLOT_TYPE_1_BACKFILL = true", "is an HTCondor knob that has no effect"),
        ("MACHINE_RESOURCE_INVENTORY_GPUs = x", "is an HTCondor knob that has no effect"),
    ],
)
def test_a_name_with_no_effect_gets_a_warning(read, text, message):
    [warning] = read(f"\n{text}").unknown_knobs()
    assert message in str(warning)
    assert warning.place.line == 2


@pytest.mark.parametrize(
    "text",
    [
        "SPARE = 1\nSTARTD.NUM_CPUS = $(DETECTED_CPUS) - $(spare)",
        "KIND = BIG\nCORES_BIG = 4\nNUM_CPUS = $(CORES_$(KIND))",
        "HasGpu = true\nSTARTD.Rack = 1\nSTARTD.STARTD_ATTRS = hasgpu, Rack",
        "BIG = 1\nif defined BIG\nendif",
        "use POLICY : Always_Run_Jobs\nuse FEATURE : PartitionableSlot",
    ],
)
def test_a_name_that_is_used_gets_none(read, text):
    assert read(text).unknown_knobs() == []


def test_a_jobs_variables_get_no_warning():
    names = ["SCRATCH_DIR", "SLOT", "JOB_AD", "MACHINE_AD", "JOB_IWD", "ANCESTOR_12", "NUM_CPU"]
    config = read_config(None, {f"_CONDOR_{name}": "1" for name in names})
    assert [warning.place for warning in config.unknown_knobs()] == [Place("_CONDOR_NUM_CPU")]


def test_reading_imports_nothing_heavy():
    script = (
        "import sys; from kuntur._config.reader import read_config;"
        "config = read_config(None, {'_CONDOR_A': '$INT(DETECTED_CPUS)'});"
        "config.unknown_knobs(); [config.value(name) for name in config.names()];"
        "print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pydantic", "pydantic_core", "kuntur.classad", "socket"} & set(modules)


@pytest.mark.parametrize("pattern", ["(", "a{99999999999}"])
def test_a_bad_exclusion_pattern_is_named(read, pattern):
    with pytest.raises(KunturError, match=r"pool\.conf:2: .* is not a regular expression"):
        read(f"LOCAL_CONFIG_DIR = .\nLOCAL_CONFIG_DIR_EXCLUDE_REGEXP = {pattern}")
