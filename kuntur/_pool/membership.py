"""What a folder is to a shared pool. A personal pool's folder has no membership."""

from enum import StrEnum
from typing import NamedTuple


class Kind(StrEnum):
    MANAGER = "manager"
    EXECUTE = "execute"
    SUBMIT = "submit"
    # Only tokens, for commands on a host with no daemons.
    USER = "user"


class Membership(NamedTuple):
    kind: Kind
    # These three are what joining gave, so the manager has none.
    name: str = ""
    collector: str = ""
    only_user: str = ""

    @property
    def holder(self) -> str:
        """Whose tokens prove its membership, in its keys."""
        return {Kind.EXECUTE: "startd", Kind.SUBMIT: "schedd"}.get(self.kind, "user")
