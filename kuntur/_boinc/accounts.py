"""An account with a BOINC project."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from kuntur._errors import KunturError

# The client's own buffers hold 255 bytes.
_URL = re.compile(r"(?:(https?)://)?([\w.-]+(?::[0-9]{1,5})?)(/[\w./~%+-]*)?", re.I | re.A)
_KEY = re.compile(r"[\w.+/=-]{1,200}", re.ASCII)
_LONGEST_URL = 200


@dataclass(frozen=True)
class Account:
    url: str
    key: str = field(repr=False)

    @property
    def file_name(self) -> str:
        """The client reads an account only from the file that it would have named so itself."""
        stem = re.sub(r"[^A-Za-z0-9._-]", "_", self.url.partition("://")[2])
        return f"account_{stem.removesuffix('_')}.xml"


def project_url(text: str) -> str:
    """In the client's canonical form. No error quotes it, as it may be a misplaced key."""
    found = _URL.fullmatch(text.strip())
    if not found or len(found[0]) > _LONGEST_URL or not (found[1] or "." in found[2]):
        raise KunturError(
            "the project's address is not a plain http or https URL",
            remedy="write it as its site gives it, such as https://einstein.phys.uwm.edu/",
        )
    path = re.sub("/+", "/", f"{found[3] or ''}/")
    return f"{(found[1] or 'https').lower()}://{found[2].lower()}{path}"


def account_key(text: str) -> str:
    if not _KEY.fullmatch(key := text.strip()):
        raise KunturError(
            "the account key is " + ("not one word of letters and digits" if key else "empty"),
            remedy="copy it from the project's site, under Account keys",
        )
    return key


def without_keys(text: str, accounts: Iterable[Account]) -> str:
    """A client or a project may repeat a key in what it says."""
    for account in accounts:
        text = text.replace(account.key, "(account key)") if account.key else text
    return text
