from pathlib import Path

from kuntur._cli.pool import up
from kuntur._cli.pool.starting import config_file


def named(name):
    return config_file(up.SYNTAX.parse(["--config", name], "up"))


def test_a_ready_made_config_is_found_by_its_bare_name(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert "START_IDLE_TIME" in Path(found := named("desktop.conf")).read_text()
    assert found in capsys.readouterr().err
    assert [named("./desktop.conf"), named("systemd")] == ["./desktop.conf", "systemd"]


def test_a_file_of_ones_own_comes_first(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("desktop.conf").touch()
    assert (named("desktop.conf"), capsys.readouterr().err) == ("desktop.conf", "")
