"""What a controller asks of the pool: its user's demand, its pilots' slots, and their grants."""

import re
from collections import defaultdict
from collections.abc import Container
from contextlib import suppress

from kuntur._client.collector import CollectorClient
from kuntur._client.membership import MembershipClient
from kuntur._files import replace_file
from kuntur._glidein.folder import Folder
from kuntur._glidein.need import Waiting, lacking_machines
from kuntur._job.waiting import WAIT_TYPE
from kuntur._pool.directory import PoolDirectory
from kuntur.classad._ad import Ad
from kuntur.classad._values import literal
from kuntur.v1.membership_pb2 import Grant

# A pilot reads the invitation as it starts, so only one that outwaits its controller needs so long.
_INVITATION_SECONDS = 30 * 86400


class Pool:
    def __init__(self, directory: PoolDirectory, user: str, folder: Folder) -> None:
        self._collector = CollectorClient(directory)
        self._membership = MembershipClient(directory)
        self._user = user
        self._folder = folder
        self._record = folder.path / "invitation.id"

    def joined(self) -> dict[int, list[Ad]]:
        ours = f"Glidein == {literal(self._folder.name)} && OnlyUser =?= {literal(self._user)}"
        slots = defaultdict(list)
        for ad in self._collector.query("Machine", f"{ours} && DynamicSlot =!= true"):
            slots[ad.integer("SlurmJobId")].append(ad)
        return dict(sorted(slots.items()))

    def waiting(self) -> list[Waiting]:
        start = f"{self._user}@"
        theirs = f"substr(User, 0, {len(start)}) =?= {literal(start)}"
        demands = list(self._collector.query("Demand", theirs))
        waits = self._collector.query(WAIT_TYPE, "", ["Name", "IdleCause"]) if demands else ()
        return lacking_machines(demands, waits, self._user)

    def renew_invitation(self) -> None:
        invitation, grant = self._membership.invite(Grant.EXECUTE, _INVITATION_SECONDS, self._user)
        replace_file(self._folder.invitation, " ".join(invitation.words).encode())
        self._revoke_recorded()
        replace_file(self._record, grant.id.encode())

    def withdraw_invitation(self) -> None:
        self._folder.invitation.unlink(missing_ok=True)
        self._revoke_recorded()

    def revoke_all_but(self, alive: Container[int]) -> None:
        """A pilot's grant would otherwise last for its wall time, however soon it left."""
        name = re.compile(rf"{re.escape(self._folder.name)}-(\d+)-\w+\..+")
        for grant in self._standing():
            if (found := name.fullmatch(grant.name)) and int(found[1]) not in alive:
                self._membership.revoke(grant.id)

    def _revoke_recorded(self) -> None:
        with suppress(FileNotFoundError):
            if (which := self._record.read_text()) in [grant.id for grant in self._standing()]:
                self._membership.revoke(which)
            self._record.unlink()

    def _standing(self) -> list[Grant]:
        grants = self._membership.grants()
        return [each for each in grants if each.only_user == self._user and not each.revoked]
