"""What a computation asks of its master."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kuntur._mw.volunteers.records import Policy
from kuntur._pool.directory import PoolDirectory

DEFAULT_TRIES = 3
MOST_TRIES = 1000
DEFAULT_WORKERS = 100
MOST_WORKERS = 10_000


@dataclass(frozen=True)
class Options:
    """docs/tasks.md has the meaning of most, as the arguments of Executor."""

    # If it is not running, the master has a private one.
    pool: PoolDirectory
    schedd: str = ""
    max_workers: int | None = None
    job: Mapping[str, object] = field(default_factory=dict)
    max_tries: int = DEFAULT_TRIES
    copy_stragglers: bool = False
    progress: Path | None = None
    project: Path | None = None
    port: int = 0
    policy: Policy = Policy.HAND_OVER
