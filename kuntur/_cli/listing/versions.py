"""Which Kuntur each daemon of the pool runs, and which hosts to upgrade."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kuntur._cli.listing.table import Column, table
from kuntur._client.collector import CollectorClient
from kuntur._text import printable
from kuntur.classad._ad import Ad

_DAEMONS = {
    "DaemonMaster": "master",
    "Collector": "collector",
    "Negotiator": "negotiator",
    "Scheduler": "schedd",
    "Machine": "startd",
}
_ATTRIBUTES = ("MyType", "Name", "Machine", "KunturVersion")
_OF_DAEMONS = "KunturVersion =!= undefined && DynamicSlot =!= true"
_MOST_NAMED = 10


class _Row(NamedTuple):
    host: str
    daemon: str
    version: str


def versions(collector: CollectorClient, constraint: str, screen: int | None) -> Iterator[str]:
    chosen = f"{_OF_DAEMONS} && ({constraint or 'true'})"
    ads = [ad for ad_type in _DAEMONS for ad in collector.query(ad_type, chosen, _ATTRIBUTES)]
    for manager in list(collector.query("Collector", _OF_DAEMONS, _ATTRIBUTES, limit=1)):
        yield from version_report(ads, manager.string("KunturVersion"), screen)


def version_report(ads: Iterable[Ad], managers: str, screen: int | None = None) -> Iterator[str]:
    """`managers` is the collector's version."""
    rows = sorted({_row(ad) for ad in ads})
    if not rows:
        return
    columns = [
        Column[_Row]("Host", lambda row: row.host),
        Column[_Row]("Daemon", lambda row: row.daemon),
        Column[_Row]("Version", lambda row: row.version),
    ]
    yield from table(columns, rows, screen)
    older = [row.host for row in rows if _age(row.version) < _age(managers)]
    newer = [row.host for row in rows if _age(row.version) > _age(managers)]
    lines = []
    if older:
        lines.append(f"Older than the central manager's {managers}: {_hosts(older)}.")
    if newer:
        lines.append(f"The central manager's {managers} is older than that of {_hosts(newer)}.")
    yield "\n"
    for line in lines or [f"All have the central manager's version, {managers}."]:
        yield printable(line) + "\n"


def _row(ad: Ad) -> _Row:
    daemon = _DAEMONS.get(ad.string("MyType"), ad.string("MyType"))
    return _Row(ad.string("Machine") or ad.string("Name"), daemon, ad.string("KunturVersion"))


def _age(version: str) -> tuple[list[int], bool, list[int]]:
    """1.9 comes before 1.10rc1, and that before 1.10."""
    release, rest = re.findall(r"^([0-9.]*)([^+]*)", version[:100])[0]
    numbers = [[int(each) for each in re.findall(r"[0-9]+", part)] for part in (release, rest)]
    return numbers[0], not rest or rest.startswith("post"), numbers[1]


def _hosts(hosts: list[str]) -> str:
    hosts = list(dict.fromkeys(hosts))
    more = len(hosts) - _MOST_NAMED
    return ", ".join(hosts[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
