import pytest

from fuzz import ads, config, submit
from fuzz.confinement import confined, pack
from kuntur._config.reader import read_config
from kuntur._errors import KunturError


@pytest.mark.parametrize("target", [ads, config, submit])
def test_the_seeds_pass(target):
    seeds = target.seeds()
    assert len(seeds) > 20
    for seed in seeds:
        target.check(seed)


def value_of_x(text, **others):
    with confined(pack({"main": text, **others}, "main"), "main") as path:
        return read_config(path, {}).value("X")


def test_fuzzed_text_reads_its_own_files():
    assert value_of_x("include : other", other="X = 1") == "1"


@pytest.mark.parametrize("line", ["include command : X = 2", "LOCAL_CONFIG_FILE = X = 2 |"])
def test_fuzzed_text_runs_no_command(line):
    assert value_of_x(line) == "2"


def test_fuzzed_text_touches_no_other_file(tmp_path):
    (tmp_path / "outside").write_text("X = 3")
    with pytest.raises(KunturError, match="does not exist"):
        value_of_x(f"include : {tmp_path}/outside")
    assert value_of_x(f"LOCAL_CONFIG_DIR = {tmp_path}") is None
    with pytest.raises(KunturError, match="cannot be written"):
        value_of_x(f"include command into {tmp_path}/new : X = 4")
    assert [path.name for path in tmp_path.iterdir()] == ["outside"]
