import pytest

from kuntur import param, reload_config


@pytest.fixture
def file(tmp_path, monkeypatch):
    file = tmp_path / "site.conf"
    file.write_text("NUM_CPUS = 2 * 3\nMINE = 4\nBOTH = $(MINE) $(OTHER)\n")
    monkeypatch.setenv("CONDOR_CONFIG", str(file))
    reload_config()
    yield file
    monkeypatch.delenv("CONDOR_CONFIG")
    reload_config()


def test_knobs_have_their_types_and_other_names_are_text(file):
    assert (param["num_cpus"], param["MINE"], param["LOG_FORMAT"]) == (6, "4", "text")
    assert param["MAX_DEFAULT_LOG"] == 10 << 20
    assert param.get("OTHER") is None and dict(param)["BOTH"] == "4"


def test_what_is_set_lasts_until_the_config_is_read_again(file):
    param["other"] = "x"
    del param["MINE"]
    assert param["BOTH"] == "x" and "MINE" not in param
    file.write_text("MINE = 5")
    reload_config()
    assert param["MINE"] == "5" and "OTHER" not in param
