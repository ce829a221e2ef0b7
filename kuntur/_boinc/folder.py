"""A client's data folder. Each method blocks.

Downloaded programs can change anything in it, and we may be root. So no link in it is followed,
and nothing is read that its owner does not own.
"""

import fcntl
import os
import secrets
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self
from xml.etree.ElementTree import Element, SubElement

from kuntur._boinc import markup
from kuntur._boinc.accounts import Account
from kuntur._errors import KunturError, Place
from kuntur._pool.locks import lock_holder
from kuntur._text import decode, printable

OUTPUT, ERROR = "stdoutdae.txt", "stderrdae.txt"

_MOST_BYTES = 1 << 20
_TAIL_BYTES = 2000
_OPTIONS = {
    # Its lock on the folder is what keeps a task from running twice.
    "allow_multiple_clients": 0,
    "allow_remote_gui_rpc": 0,
    # It talks to its projects and to nobody else.
    "no_info_fetch": 1,
    "dont_contact_ref_site": 1,
    "no_gpus": 1,
    # Otherwise each change in its cores would stop the tasks for a benchmark.
    "skip_cpu_benchmarks": 1,
}
_PREFERENCES = {
    "max_ncpus_pct": 100,
    # So the user always counts as busy, and only that limit on memory need move. A task that is
    # over both limits would be aborted, where over one it waits.
    "idle_time_to_run": 99_999_999,
    # An account's preferences may say otherwise, and the client would then never use the network.
    "run_if_user_active": 1,
}
# Work that is stored up would only come nearer its deadline while jobs run.
_DEFAULT_PREFERENCES = {
    "work_buf_min_days": 0,
    "work_buf_additional_days": 0,
    "leave_apps_in_memory": 0,
}


class ClientFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._doing("open", "", "make it, or run `kuntur backfill setup`"):
            self._folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        found = os.fstat(self._folder)
        self.uid, self._gid = found.st_uid, found.st_gid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        os.close(self._folder)

    def claim(self) -> None:
        """Have it to ourselves until it is closed, and keep other users from its keys."""
        try:
            fcntl.flock(self._folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            user = self._other_client()
        except BlockingIOError:
            user = "another startd"
        except OSError:  # NFS cannot lock a folder.
            user = self._other_client()
        if user:
            raise KunturError(
                f"BOINC's folder is in use by {user}",
                place=self._place(""),
                remedy="stop that, or give BOINC_InitialDir a folder of its own",
            )
        with self._doing("protect", ""):
            os.fchmod(self._folder, 0o700)

    def accounts(self) -> list[Account]:
        with self._doing("list", ""):
            names = sorted(os.listdir(self._folder))
        files = (name for name in names if name.startswith("account_") and name.endswith(".xml"))
        return [
            Account(markup.text(tree, "master_url"), markup.text(tree, "authenticator"))
            for tree in (self._tree(name, "account") for name in files)
        ]

    def add_account(self, account: Account) -> None:
        """It replaces the key of an account with the same project."""
        tree = self._tree(account.file_name, "account")
        # The project may have moved the client to https, and its tasks go by that address.
        url = markup.text(tree, "master_url") or account.url
        _set(tree, {"master_url": url, "authenticator": account.key})
        self._write(account.file_name, markup.serialize(tree), durably=True)

    def new_password(self) -> str:
        self._write("gui_rpc_auth.cfg", (password := secrets.token_hex(16)).encode())
        return password

    def settings(self) -> tuple[Element, Element]:
        """The options and the preferences, with whatever the admin has put in them."""
        options = self._tree("cc_config.xml", "cc_config")
        return options, self._tree("global_prefs_override.xml", "global_preferences")

    def set_size(self, cores: int, memory_share: float, most_memory_share: float) -> None:
        """The shares are of the machine's memory: what tasks may have now, and at best."""
        config, preferences = self.settings()
        if (options := config.find("options")) is None:
            options = SubElement(config, "options")
        # To the client, none of either would mean all.
        _set(options, _OPTIONS | {"ncpus": max(1, cores)})
        now, most = (
            f"{min(100, max(1e-4, 100 * each)):.4f}" for each in (memory_share, most_memory_share)
        )
        lacking = {
            name: value
            for name, value in _DEFAULT_PREFERENCES.items()
            if preferences.find(name) is None
        }
        shares = {"ram_max_used_busy_pct": now, "ram_max_used_idle_pct": most}
        _set(preferences, {**lacking, **_PREFERENCES, **shares})
        self._write("cc_config.xml", markup.serialize(config))
        self._write("global_prefs_override.xml", markup.serialize(preferences))

    @contextmanager
    def socket_path(self) -> Iterator[str]:
        """Short enough for an address. Raises OSError."""
        socket = os.open("boinc_socket", os.O_PATH | os.O_NOFOLLOW, dir_fd=self._folder)
        try:
            self._check(socket, stat.S_IFSOCK)
            yield f"/proc/self/fd/{socket}"
        finally:
            os.close(socket)

    def size_of(self, name: str) -> int:
        with suppress(OSError):
            return os.stat(name, dir_fd=self._folder, follow_symlinks=False).st_size
        return 0

    def last_line(self, name: str, since: int) -> str:
        """Of a log, if it has grown past that size."""
        with suppress(OSError), self._opened(name) as log:
            start = max(since, os.fstat(log).st_size - _TAIL_BYTES)
            lines = os.pread(log, _TAIL_BYTES, start).decode(errors="replace").strip().splitlines()
            return lines[-1] if lines else ""
        return ""

    def _other_client(self) -> str:
        with suppress(OSError), self._opened("lockfile") as lock:
            if (pid := lock_holder(lock)) is not None:
                return f"another client, with pid {pid}"
        return ""

    def _tree(self, name: str, root: str) -> Element:
        """An empty one if the file is missing or blank."""
        data = b""
        with self._doing("read", name), suppress(FileNotFoundError), self._opened(name) as file:
            data = os.read(file, _MOST_BYTES + 1)
        try:
            if len(data) > _MOST_BYTES:
                raise markup.Malformed(f"is over {_MOST_BYTES >> 20} MB")
            text = decode(data).strip() or f"<{root}/>"
            return markup.parse(text, root, with_comments=root != "account")
        except KunturError as error:
            problem = error.cause if isinstance(error, markup.Malformed) else "is not text"
            remedy = "correct it, or remove it"
            raise KunturError(f"it {problem}", place=self._place(name), remedy=remedy) from None

    @contextmanager
    def _opened(self, name: str) -> Iterator[int]:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
        file = os.open(name, flags, dir_fd=self._folder)
        try:
            self._check(file, stat.S_IFREG)
            yield file
        finally:
            os.close(file)

    def _check(self, file: int, kind: int) -> None:
        found = os.fstat(file)
        # An admin's editor may leave a file as root's. One with a second name could be a secret.
        is_ours = found.st_uid == self.uid or (found.st_nlink == 1 and found.st_mode & stat.S_IROTH)
        if stat.S_IFMT(found.st_mode) != kind or not is_ours:
            raise OSError(0, "it is not a plain file of the folder's owner")

    def _write(self, name: str, content: bytes, *, durably: bool = False) -> None:
        draft, folder = f".{name}.new", self._folder
        with self._doing("write", name):
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)
            made = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
            with open(made, "wb") as file:
                if self.uid != os.geteuid():
                    os.fchown(made, self.uid, self._gid)
                file.write(content)
                if durably:
                    file.flush()
                    os.fsync(made)
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)

    @contextmanager
    def _doing(
        self, verb: str, name: str, remedy: str = "check its owner, permissions and free space"
    ) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            what = "it" if name else "BOINC's folder"
            cause = f"cannot {verb} {what} ({error.strerror})"
            raise KunturError(cause, place=self._place(name), remedy=remedy) from None

    def _place(self, name: str) -> Place:
        return Place(printable(str(self.path / name)))


def _set(parent: Element, values: Mapping[str, object]) -> None:
    for name, value in values.items():
        for each in parent.findall(name) or [SubElement(parent, name)]:
            each.text = str(value)
