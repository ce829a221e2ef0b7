"""docs/sweeps.md, followed from top to bottom in a copy of its example."""

import doctest
import re
import shutil

import pytest

from tests.integration import guide
from tests.integration.pools import wait_for

PAGE = (guide.DOCS / "sweeps.md").read_text()
# A row's four uses, any amount in the summary, and the pool's folder.
MEASURED = re.compile(
    r"([-\d]+/\d+ +[-.\d]+/\d+ +\d+ +\d+/\d+)|\d+ (MB|s)\b(?!  )|=\d+MB| --dir [^`]+"
)


def agrees(shown, printed):
    shown, printed = (MEASURED.sub("", text) for text in (shown, printed))
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(shown, printed, flags)


@pytest.mark.real
def test_the_commands_lead_to_a_full_set_of_results(pool, tmp_path):
    example = guide.DOCS.parent / "examples/growth"
    folder = shutil.copytree(example, tmp_path / "growth", ignore=shutil.ignore_patterns("results"))
    steps = guide.commands_in(PAGE)
    assert len(steps) == PAGE.count("\n$ ") > 0

    def follow(command, shown):
        printed = guide.typed(command, pool, folder)
        print(f"$ {command}\n{printed}")
        return agrees(shown, printed)

    for command, shown in steps:
        # A reader looks again until the jobs have got that far.
        if command.startswith(("kuntur report", "condor_tail")):
            wait_for(lambda: follow(command, shown), command)  # noqa: B023
        else:
            assert follow(command, shown)
    assert (folder / "results/report.csv").read_text().count(",done,0,") == 8
    assert pool.queued(1) == []
