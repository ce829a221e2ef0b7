"""docs/guide.md, followed from top to bottom. Its workflow tools run in tests/clients."""

import doctest
import re

from tests.integration import guide


def test_the_commands_print_what_the_guide_shows(pool, tmp_path):
    guide.write_files(tmp_path)

    assert len(guide.COMMANDS) == guide.TEXT.count("\n$ ") > 0
    for command, shown in guide.COMMANDS:
        printed = guide.typed(command, pool, tmp_path)
        matches = doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)
        assert matches, f"{command}\n{printed}"

    watching = guide.TEXT.partition("## Watching")[2].partition("\n\nA job")[0]
    # The live view runs until it is stopped.
    listings = re.findall(r"`(condor_(?!watch_q)[^`]*)`", watching)
    assert listings
    for command in listings:
        assert guide.typed(command, pool, tmp_path).strip()
