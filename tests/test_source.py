import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_architecture_lists_every_package_and_names_no_missing_file():
    text = (ROOT / "docs/architecture.md").read_text()
    listed = re.findall(r"\b_\w+", " ".join(re.findall(r"^\| (`kuntur/.*?) \|", text, re.M)))
    packages = {path.parent.name for path in ROOT.glob("kuntur/_*/__init__.py")}
    assert packages == set(listed)
    tops = ("classad", "daemons", "kuntur")
    sources = [str(path) for top in tops for path in (ROOT / top).rglob("*.py")]
    named = re.findall(r"`([\w/]+\.py)`", text)
    assert [name for name in named if not any(s.endswith(f"/{name}") for s in sources)] == []


def test_no_pattern_has_a_possessive_group():
    """Python 3.11.2, which Debian 12 ships, mismatches them. An atomic group does the same job."""
    sources = [
        path for top in ("classad", "daemons", "kuntur") for path in (ROOT / top).rglob("*.py")
    ]
    assert sources
    assert [path for path in sources if re.search(r"(?<!\\)\)[*+?]\+", path.read_text())] == []
