"""The ads that the collector lists, and when each one goes."""

import heapq
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from kuntur._errors import KunturError
from kuntur._rpc.feed import AdKey
from kuntur.classad._ad import Ad
from kuntur.classad._errors import ClassAdException
from kuntur.classad._expr import Expr
from kuntur.classad._index import AdIndex


class _Hold(NamedTuple):
    """What keeps an ad listed: a daemon's stream, or else a time."""

    owner: object | None
    expires: float | None


def own_lifetime(ad: Ad) -> float:
    """0 if the ad has none that makes sense."""
    seconds = ad.real("ClassAdLifetime")
    return seconds if seconds > 0 else 0.0


class Listing:
    def __init__(self, on_change: Callable[[AdKey], None]) -> None:
        self._on_change = on_change
        self._indexes: defaultdict[str, AdIndex[str]] = defaultdict(AdIndex)
        self._holds: dict[AdKey, _Hold] = {}
        self._expiries: list[tuple[float, AdKey]] = []

    def get(self, key: AdKey) -> Ad | None:
        return self._indexes[key.type].get(key.name) if key in self._holds else None

    def is_owned(self, key: AdKey) -> bool:
        return key in self._holds and self._holds[key].owner is not None

    def keys(self, ad_type: str) -> list[AdKey]:
        return [AdKey(ad_type, name) for name in self._indexes.get(ad_type, ())]

    def select(self, ad_type: str, constraint: Expr) -> list[AdKey]:
        """In order of type and name. An empty type means every type."""
        types = [each for each in self._indexes if ad_type in ("", each)]
        try:
            found = {each: self._indexes[each].select(constraint) for each in types}
        except ClassAdException as error:
            raise KunturError(error.cause, remedy=error.remedy) from None
        return sorted(AdKey(each, name) for each, names in found.items() for name in names)

    def put_owned(self, key: AdKey, ad: Ad, owner: object) -> None:
        self._put(key, ad, _Hold(owner, None))

    def put_expiring(self, key: AdKey, ad: Ad, expires: float) -> None:
        self._put(key, ad, _Hold(None, expires))
        heapq.heappush(self._expiries, (expires, key))
        # An ad that is advertised again and again leaves its earlier times behind.
        if len(self._expiries) > 2 * len(self._holds) + 100:
            live = ((hold.expires, key) for key, hold in self._holds.items())
            self._expiries = sorted((when, key) for when, key in live if when is not None)

    def remove(self, key: AdKey) -> None:
        if self._holds.pop(key, None):
            index = self._indexes[key.type]
            index.remove(key.name)
            if not len(index):
                del self._indexes[key.type]
            self._on_change(key)

    def disown(self, key: AdKey, owner: object) -> None:
        """Remove an ad, unless someone else has listed it since."""
        if key in self._holds and self._holds[key].owner is owner:
            self.remove(key)

    def expire(self, now: float) -> None:
        """Remove the ads whose time has come."""
        while self._expiries and self._expiries[0][0] <= now:
            self._expire_next()

    def trim(self, most: int) -> None:
        """Remove the ads that would expire first, until no more than so many are left."""
        while self._expiries and len(self._holds) > most:
            self._expire_next()

    def _expire_next(self) -> None:
        when, key = heapq.heappop(self._expiries)
        if self._holds.get(key) == _Hold(None, when):
            self.remove(key)

    def _put(self, key: AdKey, ad: Ad, hold: _Hold) -> None:
        self._holds[key] = hold
        self._indexes[key.type].put(key.name, ad)
        self._on_change(key)
