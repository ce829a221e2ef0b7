import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_pattern_has_a_possessive_group():
    """Python 3.11.2, which Debian 12 ships, mismatches them. An atomic group does the same job."""
    sources = [
        path for top in ("classad", "daemons", "kuntur") for path in (ROOT / top).rglob("*.py")
    ]
    assert sources
    assert [path for path in sources if re.search(r"(?<!\\)\)[*+?]\+", path.read_text())] == []
