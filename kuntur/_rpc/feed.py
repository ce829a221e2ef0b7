"""Keeping a peer's copy of some ads current: each is sent whole once, and then as patches."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from kuntur._errors import KunturError
from kuntur._rpc.ads import PAGE_BYTES, from_wire, size_of, to_wire
from kuntur.classad._ad import Ad
from kuntur.v1.collector_pb2 import AdChange


class AdKey(NamedTuple):
    """The type is a MyType in lower case."""

    type: str
    name: str


class Feed:
    """What one peer has yet to be told. A slow peer costs one mark for each ad, never a backlog."""

    def __init__(self, current: Callable[[AdKey], Ad | None]) -> None:
        self._current = current
        self._sent: dict[AdKey, Ad] = {}
        self._marked: dict[AdKey, None] = {}
        self._lanes: dict[str, OrderedDict[AdKey, None]] = {}

    def mark(self, key: AdKey, lane: str = "") -> None:
        """Ads without a lane go first. The lanes take turns, so a long one delays no other."""
        (self._lanes.setdefault(lane, OrderedDict()) if lane else self._marked)[key] = None

    @property
    def behind(self) -> bool:
        return bool(self._marked or self._lanes)

    def next_page(self) -> list[AdChange]:
        changes = []
        size = 0
        for key in self._take_marked():
            old, new = self._sent.pop(key, None), self._current(key)
            if new is not None:
                self._sent[key] = new
            if change := _difference(key, old, new):
                changes.append(change[0])
                size += change[1] + len(key.name)
                if size > PAGE_BYTES:
                    break
        return changes

    def _take_marked(self) -> Iterator[AdKey]:
        for key in list(self._marked):
            del self._marked[key]
            yield key
        while self._lanes:
            lane = next(iter(self._lanes))
            keys = self._lanes.pop(lane)
            key, _ = keys.popitem(last=False)
            if keys:
                self._lanes[lane] = keys
            yield key


def _difference(key: AdKey, old: Ad | None, new: Ad | None) -> tuple[AdChange, int] | None:
    if new is None:
        return None if old is None else (AdChange(kind=AdChange.GONE, **key._asdict()), 0)
    texts, before = new.texts(), {} if old is None else old.texts()
    changed = {name: text for name, text in texts.items() if before.get(name) != text}
    unset = before.keys() - texts.keys()
    if old is not None and not changed and not unset:
        return None
    kind = AdChange.WHOLE if old is None else AdChange.PATCH
    change = AdChange(kind=kind, type=key.type, name=key.name, set=to_wire(changed), unset=unset)
    return change, size_of(changed)


def apply_change(ads: dict[AdKey, Ad], change: AdChange) -> AdKey:
    """Update the receiver's copy. A patch makes a new ad, as others may hold the old one."""
    key = AdKey(change.type, change.name)
    if change.kind == AdChange.GONE:
        ads.pop(key, None)
    elif change.kind == AdChange.WHOLE:
        ads[key] = Ad(from_wire(change.set))
    elif change.kind == AdChange.PATCH and key in ads:
        ad = ads[key].copy()
        for name in change.unset:
            ad.delete(name)
        ad.update_texts(from_wire(change.set))
        ads[key] = ad
    else:
        raise KunturError(f"a change to {key.name!r} does not follow from what was sent before")
    return key
