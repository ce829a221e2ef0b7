from dataclasses import make_dataclass
from pathlib import Path
from typing import Literal

import pytest

from kuntur._config import kinds, reference
from kuntur._config.knobs import NegotiatorSettings, StartdSettings
from kuntur._config.reader import read_config
from kuntur._config.settings import check_all, load_settings
from kuntur._errors import KunturError, Place

ROOT = Path(__file__).parents[2]


def load(kind, config):
    return load_settings(make_dataclass("Settings", [("x", kind)]), config).x


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        (kinds.Count, "4 * 1024", 4096),
        (kinds.Count, "1001 * 0.75", 750),
        (kinds.Amount, "$(unset) 0", 0),
        (kinds.Port, "65535", 65535),
        (kinds.Seconds, "2 * $(MINUTE)", 120.0),
        (kinds.Seconds, "0.25", 0.25),
        (kinds.Bytes, "10 Mb", 10 << 20),
        (kinds.Bytes, "1.5GiB", 3 << 29),
        (kinds.Bytes, "2 * 3 k", 6144),
        (kinds.Bytes, "500", 500),
        (kinds.Name, "second@n1.example.org", "second@n1.example.org"),
        (kinds.Names, "A,b  a , c", ("A", "b", "c")),
        (kinds.Names, "", ()),
        (kinds.Daemons, "master, Startd STARTD", ("MASTER", "STARTD")),
        (kinds.Expression, r'TRUE&&Dir=="a\b"', r'true && Dir == "a\\b"'),
        (kinds.Folder, "/a b/", Path("/a b")),
        (Literal["text", "json"], "JSON", "json"),
        (bool, "Yes", True),
        (bool, "1 > 2", False),
        (kinds.Count | None, "", None),
        (kinds.Count | None, "3", 3),
    ],
)
def test_good_values(read, kind, text, expected):
    value = load(kind, read(f"X = {text}"))
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        (kinds.Count, "0", "'0' is too small; write a whole number of 1 or more"),
        (kinds.Count, "four", "'four' is not a number"),
        (kinds.Count, "true", "is not a number"),
        (kinds.Count, "4 GB", "with no unit"),
        (kinds.Count, "4 # cores", "put the comment on a line of its own"),
        (kinds.Count, "1e300", "is too large"),
        (kinds.Amount, "-1", "is too small"),
        (kinds.Port, "65536", "from 0 to 65535"),
        (kinds.Seconds, "0", "is too small"),
        (kinds.Seconds, 'real("INF")', "is not a number"),
        (kinds.Bytes, "10 days", "such as 10 MB"),
        (kinds.Name, "../a", "is not a name"),
        (kinds.Name, "caf\udce9", r"'caf\xe9'"),
        (kinds.Names, "a, b=c", "lists 'b=c'"),
        (kinds.Daemons, "MASTER SHARED_PORT", "SHARED_PORT, which is not a daemon"),
        (kinds.Daemons, ",", "write some of MASTER"),
        (kinds.Expression, "Cpus >", "'Cpus >' is not a valid expression"),
        (kinds.Folder, "~/log", "is not an absolute path"),
        (Literal["text", "json"], "xml", "write one of text, json"),
        (Literal["text", "json"], '"json"', "leave out the quotes"),
        (bool, "maybe", "write true or false"),
    ],
)
def test_bad_values(read, kind, text, message):
    with pytest.raises(KunturError, match=r"pool\.conf:2: X = ") as caught:
        load(kind, read(f"\nX = {text}"))
    assert message in str(caught.value)


def test_an_empty_value_means_the_default(read, tmp_path):
    settings = load_settings(StartdSettings, read("START =\nEXECUTE = $(unset)"))
    assert (settings.start, settings.execute) == ("true", tmp_path / "execute")


def test_an_empty_rank_means_none(read):
    settings = load_settings(NegotiatorSettings, read("NEGOTIATOR_PRE_JOB_RANK ="))
    assert settings.negotiator_pre_job_rank is None
    assert "SlotID" in settings.negotiator_post_job_rank


def test_a_bad_default_is_blamed_on_the_macro_that_spoils_it(read):
    with pytest.raises(KunturError, match=r"pool\.conf:2: LOG = 'here/log' is not an absolute"):
        load_settings(StartdSettings, read("\nLOCAL_DIR = here"))


def test_folders_do_not_land_at_the_root_for_want_of_a_local_dir():
    with pytest.raises(KunturError, match="set LOCAL_DIR"):
        load_settings(StartdSettings, read_config(None, {}))


def test_a_bad_variable_is_named(read):
    with pytest.raises(KunturError) as caught:
        load_settings(StartdSettings, read("MEMORY = 1", {"_condor_memory": "lots"}))
    assert caught.value.place == Place("_condor_memory")


def test_published_attributes_must_parse(read):
    with pytest.raises(KunturError, match=r"pool\.conf:2: Rack = 'row 4' is not a valid"):
        load_settings(StartdSettings, read("STARTD_ATTRS = Rack\nRack = row 4"))


def test_check_all_validates_each_subsystem(read):
    with pytest.raises(KunturError, match="LOG_LEVEL = 'loud'"):
        check_all(lambda subsystem: read("NEGOTIATOR.LOG_LEVEL = loud", subsystem=subsystem))


def test_check_all_gives_each_warning_once(read):
    text = "warning : old\nNUM_CPU = 2\nSTARTD_ATTRS = Rack\nLOG = /logs # big disk"
    warnings = check_all(lambda subsystem: read(text, subsystem=subsystem))
    assert sorted(warning.place.line for warning in warnings) == [1, 2, 3, 4]


def test_a_macro_that_one_subsystem_uses_gets_no_warning(read):
    text = "CORES_STARTD = 2\nNUM_CPUS = $(CORES_$(SUBSYSTEM))"
    assert check_all(lambda subsystem: read(text, subsystem=subsystem)) == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/*.conf")), ids=lambda path: path.name)
def test_presets_load_without_warnings(path, tmp_path):
    assert check_all(lambda name: read_config(path, {}, subsystem=name, local_dir=tmp_path)) == []


def test_the_reference_page_is_current():
    assert (ROOT / "docs" / "knobs.md").read_text() == reference.page(), (
        "run: python -m kuntur._config.reference > docs/knobs.md"
    )


def test_a_typographic_quote_is_named_as_the_cause(read):
    with pytest.raises(KunturError, match="\u201c is a typographic quote"):
        load(kinds.Count, read("X = \u201c4\u201d"))
