"""What a serving project has in memory, kept in step with its folder."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

from kuntur._daemon.database import DiskTrouble
from kuntur._daemon.waiting import off_loop
from kuntur._mw.volunteers.records import Changes, Host, Policy, Rules
from kuntur._mw.volunteers.results import Results
from kuntur._mw.volunteers.schedule import Schedule
from kuntur._mw.volunteers.store import Account, Store, hashed
from kuntur._text import printable

_RETRY_SECONDS = 1.0
_NAME_CHARACTERS = 64


class Books:
    def __init__(
        self, store: Store, pool_workers: int, policy: Policy, warn: Callable[[str], None]
    ) -> None:
        """This blocks."""
        self.settings = chosen = store.settings
        rules = Rules(
            chosen.quorum, chosen.deadline_seconds, chosen.estimated_seconds, pool_workers, policy
        )
        hosts = store.hosts()
        self.schedule = Schedule(rules, (host for host, _ in hosts), store.copies(), time.time())
        self._host_names = {host.id: name for host, name in hosts}
        self.results = Results(store.folder / "uploads", self.schedule.copies)
        self._store, self._warn = store, warn
        self._turn = asyncio.Lock()
        self._by_hash: dict[str, Account] = {}
        self._dropped: list[str] = []
        self._seen: dict[int, Host] = {}

    def account_for(self, key: str) -> Account | None:
        return self._by_hash.get(hashed(key))

    def missing_accounts(self) -> int:
        """How many more must be invited before any result can be accepted."""
        accounts = set(self._by_hash.values())
        if any(account.is_pool for account in accounts):
            return 0
        return max(0, self.settings.quorum - len(accounts))

    def host(self, account: Account, number: int, name: str, now: float) -> Host:
        """A number is honoured only with the account that it was given to."""
        host = self.schedule.hosts.get(number)
        if not host or (host.account, host.is_trusted) != (account.name, account.is_pool):
            host = self.schedule.new_host(account.name, account.is_pool, now)
        self._host_names[host.id] = printable(name[:_NAME_CHARACTERS])
        if host.last_seen // 60 != now // 60:  # A listing gives the minute.
            self._seen[host.id] = host
        return host

    async def reread_accounts(self) -> None:
        async with self._turn:
            if (accounts := await off_loop(self._store.changed_accounts)) is None:
                return
            self._by_hash = {each: account for account in accounts for each in account.hashes}
        valid = {(account.name, account.is_pool) for account in self._by_hash.values()}
        holders = {copy.host for copy in self.schedule.copies.values() if copy.is_held}
        for host in map(self.schedule.hosts.__getitem__, holders):
            if (host.account, host.is_trusted) not in valid:
                # As if it had lost them, so that its tasks need not wait for their deadlines.
                self.schedule.contact(
                    host, time.time(), held=set(), cores=1, wanted_seconds=0, wanted_cores=0
                )

    async def commit(self) -> None:
        """All that has happened so far. Callers who come during one commit share the next."""
        async with self._turn:
            hosts, copies, dropped = self.schedule.take_changes()
            hosts, self._seen = [*hosts, *self._seen.values()], {}
            if not (hosts or copies or dropped):
                return
            # The originals go on changing while another thread writes.
            changes = Changes([*map(replace, hosts)], [*map(replace, copies)], dropped)
            while True:
                try:
                    await off_loop(self._store.commit, changes, self._host_names)
                    break
                except DiskTrouble as trouble:
                    self._warn(f"Volunteers must wait: {trouble}")
                    await asyncio.sleep(_RETRY_SECONDS)
            self._dropped += dropped

    def take_dropped(self) -> list[str]:
        """The copies whose rows are gone."""
        dropped, self._dropped = self._dropped, []
        return dropped
