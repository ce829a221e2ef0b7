"""What becomes of BOINC_Arguments."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from kuntur._boinc.accounts import Account, account_key, project_url
from kuntur._errors import KunturError

# These would put the client out of the startd's reach, or open it to others. Each has its values.
_OVERRULED = {
    "allow_multiple_clients": 0,
    "allow_remote_gui_rpc": 0,
    "daemon": 0,
    "dir": 1,
    "gui_rpc_port": 1,
    "no_gui_rpc": 0,
}
_LIKE_A_KEY = re.compile("[0-9a-f]{32}", re.IGNORECASE)


class Arguments(NamedTuple):
    passed: list[str]
    # From --attach_project, whose key anyone could read on a command line.
    accounts: list[Account]
    overruled: list[str]


def sort_arguments(words: Sequence[str]) -> Arguments:
    found, rest = Arguments([], [], []), iter(words)
    for word in rest:
        # The client takes one dash or two.
        name = word.lstrip("-").lower() if word.startswith("-") else ""
        if name == "attach_project":
            url, key, *_ = *islice(rest, 2), "", ""
            if not key or key.startswith("-"):
                raise KunturError(
                    "--attach_project has no account key after its URL",
                    remedy="remove it, and run `kuntur backfill setup --project URL`",
                )
            found.accounts.append(Account(project_url(url), account_key(key)))
        elif name in _OVERRULED:
            found.overruled.append(f"--{name}")
            list(islice(rest, _OVERRULED[name]))
        elif "attach" in name or _LIKE_A_KEY.search(word):
            raise KunturError(
                "an account key would be on the client's command line, where anyone can read it",
                remedy="take it out of BOINC_Arguments, and run `kuntur backfill setup`",
            )
        else:
            found.passed.append(word)
    return found
