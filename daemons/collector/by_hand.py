"""Ads that are advertised by hand, and the rule that a late one never displaces a newer one."""

import time
from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

from kuntur._errors import KunturError
from kuntur._rpc.feed import AdKey
from kuntur._text import excerpt
from kuntur.classad._ad import Ad
from kuntur.daemons.collector.listing import Listing, own_lifetime
from kuntur.daemons.collector.lost import LOST_TYPE

MAX_ADS_PER_ADVERTISE = 200_000
# How long past its lifetime an ad's version is remembered, so that a late one cannot revive it.
REMEMBERED_SECONDS = 900.0
_VERSION = ("DaemonStartTime", "UpdateSequenceNumber")


class _Seen(NamedTuple):
    version: dict[str, int]
    until: float


class ByHand:
    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._seen: OrderedDict[AdKey, _Seen] = OrderedDict()

    def advertise(self, ads: Sequence[tuple[AdKey, Ad]], lifetime: float, now: float) -> None:
        """List all of the ads, or none. `lifetime` is for those that have none of their own."""
        accepted: dict[AdKey, _Seen] = {}
        for key, ad in ads:
            self._check_that_it_is_free(key)
            version = {name: ad.integer(name) for name in _VERSION if name in ad}
            if (seen := accepted.get(key) or self._seen.get(key)) and now < seen.until:
                _check_order(key, version, seen.version)
            until = now + (own_lifetime(ad) or lifetime) + REMEMBERED_SECONDS
            accepted[key] = _Seen(version, until)
        for key, ad in ads:
            # No daemon stands behind this ad, so no match may be sent for it.
            ad.delete("Mailbox")
            ad.set("LastHeardFrom", int(time.time()))
            self._listing.put_expiring(key, ad, now + (own_lifetime(ad) or lifetime))
        for key, seen in accepted.items():
            if seen.version:
                self._seen[key] = seen
                self._seen.move_to_end(key)
        while len(self._seen) > MAX_ADS_PER_ADVERTISE:
            self._seen.popitem(last=False)

    def _check_that_it_is_free(self, key: AdKey) -> None:
        if key.type == LOST_TYPE:
            raise KunturError("only the collector makes LostStartd ads", remedy="change the MyType")
        if self._listing.is_owned(key):
            raise KunturError(
                f"the ad {excerpt(key.name)} belongs to a running daemon, so no ad was listed",
                remedy="give yours another Name",
            )


def _check_order(key: AdKey, new: dict[str, int], old: dict[str, int]) -> None:
    for name in _VERSION:
        if name in new and name in old and new[name] != old[name]:
            if new[name] > old[name]:
                return
            raise KunturError(
                f"the ad {excerpt(key.name)} is out of date, so no ad was listed: "
                f"its {name} is {new[name]}, and the collector has had {old[name]}",
                remedy=f"send a newer ad, or one without {' and '.join(_VERSION)}",
            )
