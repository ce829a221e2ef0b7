"""What a mover and its daemon say to each other, one JSON array a line."""

from typing import NamedTuple


class Setup(NamedTuple):
    """Comes first, and has no answer."""

    # Of the job's user, and then of that user's groups. With none, the mover stays as it is.
    ids: list[int]
    # Those that choose proxies and certificate authorities.
    variables: dict[str, str]
    tries: int
    stall_seconds: float
    # The most that one download may take of the disk.
    most_bytes: int | None
    # What a file is called until it is whole. The job's next run replaces one that a kill left.
    draft: str


class Move(NamedTuple):
    url: str
    path: str
    is_upload: bool = False
    # The version that the cache has. If that is still current, nothing is fetched.
    known: str = ""


class Moved(NamedTuple):
    bytes: int = 0
    # Of what was fetched. It is empty if the source has no way to tell one from the next.
    version: str = ""
    is_unchanged: bool = False
    # If it failed: why, and the errno that fits best.
    problem: str = ""
    number: int = 0
    # If it did not: how many tries failed first, and why the last of them did.
    setbacks: int = 0
    setback: str = ""


class Failure(Exception):
    def __init__(self, cause: str, number: int, *, may_pass: bool = False, wait: float = 0) -> None:
        """`wait` is how many seconds the server wants before the next try."""
        super().__init__(cause)
        self.number = number
        self.may_pass = may_pass
        self.wait = wait
