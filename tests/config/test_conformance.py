"""Each case holds what HTCondor's condor_config_val printed."""

import json
from pathlib import Path

import pytest

from kuntur._config.reader import read_config
from kuntur._errors import KunturError

DATA = Path(__file__).parents[1] / "data" / "conformance" / "config.jsonl"
CASES = [json.loads(line) for line in DATA.read_text().splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_conformance(case, tmp_path):
    for name, text in case["files"].items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.replace("@DIR@", str(tmp_path)).encode())
    flags = dict(zip(case["argv"][::2], case["argv"][1::2], strict=True))
    options = {"subsystem": flags.get("-subsystem"), "local_name": flags.get("-local-name")}
    if case.get("error"):
        with pytest.raises(KunturError, match="condor_config:1: "):
            read_config(tmp_path / "condor_config", case["env"], **options)
    else:
        config = read_config(tmp_path / "condor_config", case["env"], **options)
        assert {name: config.value(name) for name in case["values"]} == case["values"]
