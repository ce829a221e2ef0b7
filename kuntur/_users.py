"""The names of this machine's users."""

import os
import pwd


def name_of(uid: int) -> str | None:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return None


def user_name() -> str:
    """Containers often run under a uid that has no name."""
    return name_of(os.geteuid()) or f"uid{os.geteuid()}"
