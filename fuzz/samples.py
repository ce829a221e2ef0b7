"""The test data that seeds the targets."""

import json
from pathlib import Path
from typing import Any

DATA = Path(__file__).parent.parent / "tests" / "data"


def cases(language: str) -> list[dict[str, Any]]:
    lines = (DATA / "conformance" / f"{language}.jsonl").read_bytes().splitlines()
    return [json.loads(line) for line in lines]
