import json

import pytest

from kuntur._rpc import audit as module


@pytest.fixture
def log(tmp_path):
    log = module._AuditLog()
    log.path = tmp_path / "AuditLog"
    return log


def entries(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_flood_of_refusals_is_counted_and_crowds_out_no_action(log, monkeypatch):
    monkeypatch.setattr(module.time, "monotonic", lambda: 0)
    for _ in range(100):
        log.refusal("Query", "two\nlines \udcff", "no")
    log.action("Revoke", "root")
    monkeypatch.setattr(module.time, "monotonic", lambda: 60)
    log.refusal("Query", "later", "no")
    *flood, action, note, last = entries(log.path)
    assert (len(flood), flood[0]["by"]) == (60, "two\nlines \udcff")
    assert (action["what"], note["count"], last["by"]) == ("Revoke", "40", "later")
    assert log.path.stat().st_mode & 0o777 == 0o600


def test_it_is_rotated_and_the_oldest_go(log, monkeypatch):
    monkeypatch.setattr(module, "_MOST_BYTES", 1)
    for number in range(12):
        log.action(str(number), "root")
    kept = {path.name: entries(path)[0]["what"] for path in log.path.parent.iterdir()}
    assert kept == {f"AuditLog.{age}": str(12 - age) for age in range(1, 10)}
