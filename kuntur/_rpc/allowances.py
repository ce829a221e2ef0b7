"""How many calls may be open at once, so that no caller can use up a daemon."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from kuntur._rpc.identity import Identity, Role
from kuntur._rpc.problems import Busy

PER_USER, ALL_USERS = 256, 4096
# It has one for each job that is moving files.
PER_NODE = 2048


class Allowances:
    """Nodes are counted apart from people, so that no crowd of commands keeps a startd out."""

    def __init__(self, daemon: str) -> None:
        self._daemon = daemon
        self._of_users = Counter[str]()
        self._of_nodes = Counter[str]()

    @contextmanager
    def call_by(self, caller: Identity) -> Iterator[None]:
        name = caller.name
        if caller.roles & {Role.EXECUTE, Role.DAEMON}:
            calls = self._of_nodes
            is_full = bool(caller.grant) and calls[name] >= PER_NODE
        elif Role.ADMIN in caller.roles:
            # An admin must get in to mend an overload.
            calls = self._of_users
            is_full = calls[name] >= ALL_USERS
        else:
            # What reads through a user's own nodes counts as that user.
            calls, name = self._of_users, caller.only_user or name
            is_full = calls[name] >= PER_USER or calls.total() >= ALL_USERS
        if is_full:
            cause = f"the {self._daemon} is busy, and has {calls[name]} calls of {name} open"
            raise Busy(cause, remedy="retry in a moment")
        calls[name] += 1
        try:
            yield
        finally:
            calls[name] -= 1
            if not calls[name]:
                del calls[name]
