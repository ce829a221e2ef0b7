import re
import subprocess
import sys
from enum import Enum
from pathlib import Path

import pytest

import kuntur

PAGE = (Path(__file__).parents[2] / "docs/python.md").read_text()
LIST = PAGE.partition("## The public names")[2].partition("\n## ")[0]
ROWS = [line.split("|")[1:3] for line in LIST.splitlines() if line.startswith("| `")]
ENUMS = [name for name in kuntur.__all__ if name.endswith(("Type", "Action", "Status", "Opt"))]


def loaded_by(code):
    script = f"import sys; old = set(sys.modules); {code}; print(*set(sys.modules) - old)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_the_page_lists_exactly_the_public_names():
    listed = [name for names, _ in ROWS for name in re.findall(r"`(\w+)", names)]
    assert sorted(listed) == sorted(kuntur.__all__)
    assert all(hasattr(kuntur, name) for name in dir(kuntur))


def test_the_page_lists_every_public_member():
    for names, text in ROWS:
        kind = getattr(kuntur, re.findall(r"`(\w+)", names)[0])
        if isinstance(kind, type) and not issubclass(kind, Enum | Exception):
            members = {*vars(kind), *getattr(kind, "__annotations__", ())}
            public = {name for name in members if not name.startswith("_")}
            assert public <= set(re.findall(r"`(\w+)", text)), kind


def test_importing_the_package_loads_nothing_else():
    assert loaded_by("import kuntur") == {"kuntur", "kuntur._version"}


def test_descriptions_logs_and_settings_do_not_load_grpc():
    assert "grpc" not in loaded_by("from kuntur import JobEventLog, Submit, param")


def test_a_name_that_we_lack_is_refused_by_name():
    with pytest.raises(AttributeError, match="Credd"):
        kuntur.Credd  # noqa: B018


def test_version_and_platform_are_in_htcondors_form():
    assert re.fullmatch(r"\$CondorVersion: \d+\.\d+\.\d+ .* \$", kuntur.version())
    assert re.fullmatch(r"\$CondorPlatform: \S+ \$", kuntur.platform())


@pytest.mark.real
@pytest.mark.parametrize("name", ENUMS)
def test_enums_have_htcondors_numbers(name):
    import htcondor2

    theirs = getattr(htcondor2, name).__members__
    assert getattr(kuntur, name).__members__ == {
        name: int(member) for name, member in theirs.items() if not name.startswith("EP_")
    }


@pytest.mark.real
def test_the_pages_examples_pass_a_strict_type_check(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)))
    # Lest everything pass for being Any.
    with script.open("a") as file:
        file.write("wrong: str = jobs.wait()[0].exit_code  # type: ignore[assignment]\n")
    mypy = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent"]
    done = subprocess.run(
        [*mypy, "--cache-dir", tmp_path / "cache", script],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
