import pytest

from tests.cli.running import kuntur


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    path = tmp_path / "site.conf"
    path.write_text("A = 1\nNUM_CPUS = $(A)0\nSCHEDD.A = 2\nmine.A = 3\nMEMROY = 5\n")
    monkeypatch.setenv("CONDOR_CONFIG", str(path))
    return path


@pytest.mark.parametrize(
    ("words", "out"),
    [
        ("a num_cpus", "1\n10\n"),
        ("-raw NUM_CPUS", "$(A)0\n"),
        ("-subsystem schedd NUM_CPUS", "20\n"),
        ("-schedd A", "2\n"),
        ("-local-name mine A", "3\n"),
    ],
)
def test_values(words, out):
    assert kuntur(f"condor_config_val {words}") == (0, out, "")


def test_one_missing_name_fails_but_the_rest_are_printed():
    assert kuntur("config nope A") == (1, "1\n", "Not defined: NOPE\n")


def test_verbose_says_where_and_warns_of_unknown_knobs(file, monkeypatch):
    _, out, err = kuntur("config -v NUM_CPUS")
    assert out.startswith(f"NUM_CPUS = 10\n # at: {file}, line 2\n # raw: NUM_CPUS = $(A)0\n")
    assert f"{file}:5: MEMROY is not a knob, and nothing uses it; the nearest knob is MEMORY" in err
    assert " # at: <Default>\n" in kuntur("config -v START").out
    monkeypatch.setenv("_CONDOR_A", "4")
    assert " # at: <Environment> _CONDOR_A\n" in kuntur("config -v A").out


def test_verbose_works_out_a_sum(monkeypatch):
    monkeypatch.setenv("_CONDOR_MEMORY", "8 * 1024")
    assert " # comes to: 8192\n" in kuntur("config -v MEMORY").out
    assert "comes to" not in kuntur("config -v NUM_CPUS START A").out


def settings(words):
    return [line for line in kuntur(f"config {words}").out.splitlines() if " = " in line]


def test_listings(file):
    assert settings("-dump ^num_c ^start$") == ["NUM_CPUS = $(A)0", "START = True"]
    assert settings("-dump -expand ^num_c") == ["NUM_CPUS = 10"]
    assert settings("-summary ^num_c ^start$") == ["NUM_CPUS = $(A)0"]
    assert kuntur("config -config").out == f"\t{file}\n"
    assert "is not a regular expression" in kuntur("config -dump '('").err


def test_showing_templates_is_refused_by_name():
    status, out, err = kuntur("condor_config_val use role")
    assert (status, out) == (1, "")
    assert "`use CATEGORY`" in err
