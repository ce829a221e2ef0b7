"""Finding and killing whole process trees on Linux, without cgroups or root.

Every process of a job carries a mark, which it inherits and does not lose by daemonizing or by
clearing its environment. The mark is its soft RLIMIT_LOCKS, a limit that Linux has not enforced
since 2.4.25. The high bits are its daemon's tag, and the low bits count that daemon's jobs.
"""

import ctypes
import os
import resource
import signal
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

_RLIMIT_LOCKS = 10
_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38
_PASSED_ON = ("PYTHON", "LD_LIBRARY_PATH", "LANG", "LC_")
_LIBC = ctypes.CDLL(None)
_SERIAL_BITS = 23
SERIALS = 1 << _SERIAL_BITS


def tag_for(pool: os.PathLike[str], daemon: str) -> int:
    """The same each time, so that a successor can find what a killed daemon left running."""
    from hashlib import blake2b

    name = os.fsencode(os.path.join(os.path.realpath(pool), daemon))
    return int.from_bytes(blake2b(name, digest_size=5).digest()) | 1


def make_mark(tag: int, serial: int) -> int:
    return tag << _SERIAL_BITS | serial


def can_mark() -> bool:
    return resource.getrlimit(_RLIMIT_LOCKS)[1] == resource.RLIM_INFINITY


def give_mark(mark: int, pid: int = 0) -> None:
    """Mark a process, by default this one, and so every one that it starts from now on."""
    resource.prlimit(pid, _RLIMIT_LOCKS, (mark, resource.RLIM_INFINITY))


def mark_of(pid: int) -> int | None:
    try:
        return resource.prlimit(pid, _RLIMIT_LOCKS)[0]
    except PermissionError:
        # In a container, even root may not ask that of another user's process.
        return _listed_mark(pid) if os.geteuid() == 0 else None
    except OSError:
        return None


def _listed_mark(pid: int) -> int | None:
    with suppress(OSError, ValueError, IndexError), open(f"/proc/{pid}/limits") as limits:
        return int(limits.read().partition("Max file locks")[2].split()[0])
    return None


def adopt_orphans() -> None:
    """Make descendants whose parents die into children of this process, and not of init."""
    _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def become(ids: Sequence[int], *, allow_setuid: bool = False) -> None:
    """Give up root for a uid and its gids. That user cannot trace what we still are."""
    user, *groups = ids
    os.setgroups(groups)
    os.setgid(groups[0])
    os.setuid(user)
    os.umask(0o022)
    _LIBC.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    if not allow_setuid:
        _LIBC.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def python_environment() -> dict[str, str]:
    """All that Python needs of our environment."""
    return {name: os.environ[name] for name in os.environ if name.startswith(_PASSED_ON)}


def children(pid: int) -> list[int]:
    found: list[int] = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with open(f"/proc/{pid}/task/{thread}/children", "rb", buffering=0) as listing:
                found += map(int, listing.readall().split())
    return found


def with_descendants(pids: Iterable[int]) -> list[int]:
    tree = list(pids)
    for pid in tree:
        tree += children(pid)
    return tree


def kill_trees(pids: Iterable[int]) -> bool:
    """Return whether any could be signalled. Those that fork meanwhile take another call."""
    signalled = False
    for pid in with_descendants(pids):
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)
            signalled = True
    return signalled


def ending(status: int) -> str:
    """How a process ended, given its exit code or else minus its signal."""
    if status >= 0:
        return f"exited with code {status}"
    name = f" ({signal.Signals(-status).name})" if -status in set(signal.Signals) else ""
    return f"was killed by signal {-status}{name}"


def is_alive(pid: int) -> bool:
    """A zombie is not: it holds nothing, and only its parent can clear it."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            return stat.read().rpartition(b")")[2].split()[0] not in (b"Z", b"X")
    except (OSError, IndexError):
        return False


def sweep(tag: int, seconds: float = 10) -> list[int]:
    """Kill every process under the tag. Return those that would not die in the time."""

    def marked() -> list[int]:
        pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
        return [pid for pid in pids if (mark_of(pid) or 0) >> _SERIAL_BITS == tag and is_alive(pid)]

    return kill_until_gone(marked, seconds)


def kill_user(uid: int, seconds: float = 10) -> list[int]:
    """Kill every process of a uid that was lent to a job. Return those that would not die."""

    def living() -> list[int]:
        found = []
        for name in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                # One whose first thread has exited looks like a zombie.
                if os.stat(f"/proc/{name}").st_uid == uid and (
                    is_alive(int(name)) or len(os.listdir(f"/proc/{name}/task")) > 1
                ):
                    found.append(int(name))
        return found

    kill_until_gone(living, seconds)
    return living()


def kill_until_gone(find: Callable[[], list[int]], seconds: float) -> list[int]:
    deadline = time.monotonic() + seconds
    while (pids := find()) and kill_trees(pids) and time.monotonic() < deadline:
        time.sleep(0.005)
    return pids
