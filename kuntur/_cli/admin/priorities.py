"""The table that condor_userprio prints, with HTCondor's headings and widths."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from kuntur._cli.listing.table import MISSING, date, duration
from kuntur._client.accounts import is_group
from kuntur._job.submitters import NO_GROUP
from kuntur._text import padded, printable, width_of
from kuntur.classad._ad import Ad

_USERS_LABEL = "Number of users: "
_SURPLUS_WORDS = {"byquota": "ByQuota"}


class _Row(NamedTuple):
    label: str
    ad: Ad
    first_use: float
    last_use: float
    now: float


class _Column(NamedTuple):
    top: str
    bottom: str
    # The options that show it, besides -all.
    options: str
    # Text is written as it is, and a number to fit.
    cell: Callable[[_Row], str | float]
    for_groups: bool = True
    for_submitters: bool = True
    in_total: bool = False

    def text(self, value: str | float) -> str:
        width = len(self.top)
        if not isinstance(value, str):
            exact = f"{value:.2f}"
            value = exact if len(exact) <= width else f"{value:.{width - 6}g}"
        return value.rjust(width)


def _real(name: str, row: _Row) -> float:
    return row.ad.real(name)


def _weight(name: str, row: _Row) -> str:
    return f"{row.ad.real(name):.0f}"


def _surplus(row: _Row) -> str:
    policy = row.ad.string("SurplusPolicy")
    return _SURPLUS_WORDS.get(policy, policy).ljust(7)


def _real_priority(row: _Row) -> float:
    return row.ad.real("Priority") / (row.ad.real("PriorityFactor") or 1)


def _hours(row: _Row) -> float:
    return row.ad.real("WeightedAccumulatedUsage") / 3600


def _day(when: float) -> str:
    try:
        return time.strftime("%m/%d/%Y %H:%M", time.localtime(when)) if when > 0 else MISSING
    except (OverflowError, OSError, ValueError):
        return MISSING


def _rest(row: _Row) -> str:
    if not row.last_use > 0:
        return MISSING
    return "<now>" if row.last_use >= row.now else duration(int(row.now - row.last_use))[:-3]


def _ceiling(row: _Row) -> str | float:
    return "" if (most := row.ad.real("Ceiling", -1)) < 0 else most


_OfGroups = partial(_Column, for_submitters=False)
_OfSubmitters = partial(_Column, for_groups=False)
_Totalled = partial(_Column, in_total=True)
_COLUMNS = (
    _OfGroups("Effective", "  Quota", "quotas", partial(_real, "EffectiveQuota")),
    _OfGroups(" Config  ", "  Quota", "quotas most", partial(_real, "ConfigQuota")),
    _OfGroups("  Use  ", "Surplus", "quotas most", _surplus),
    _OfGroups(" Subtree ", "  Quota", "quotas", partial(_real, "SubtreeQuota")),
    _OfSubmitters(" Effective  ", "  Priority", "priority most", partial(_real, "Priority")),
    _OfSubmitters("  Real  ", "Priority", "priority", _real_priority),
    _Column("Priority ", " Factor", "priority most", partial(_real, "PriorityFactor")),
    _Totalled("Wghted", "In Use", "usage most", partial(_weight, "WeightedResourcesUsed")),
    _Totalled("Total Usage ", "(wghted-hrs)", "usage most", _hours),
    _Column("      Usage     ", "   Start Time", "usage", lambda row: _day(row.first_use)),
    _Totalled("       Last     ", "   Usage Time", "usage", lambda row: _day(row.last_use)),
    _Totalled("Time Since", "Last Usage", "most", _rest),
    _OfGroups(" Weighted ", "Requested", "quotas most", partial(_weight, "Requested")),
    _OfSubmitters("Submitter", " Ceiling", "most", _ceiling),
)


def last_use(ad: Ad, now: float) -> float:
    return now if ad.real("WeightedResourcesUsed") > 0 else ad.integer("LastUsageTime")


def table(
    ads: Sequence[Ad], every: Sequence[Ad], options: Set[str], since: float, now: float
) -> Iterator[str]:
    """Of `ads`, which were chosen from `every` account. The last row gives the time `since`."""
    kinds = options & {"all", "most", "priority", "usage", "quotas"} or {"most"}
    submitters = [_row(ad, [ad], now) for ad in ads if not is_group(ad)]
    submitters.sort(key=lambda row: (row.ad.real("Priority"), row.label))
    groups = [] if kinds == {"priority"} else _groups(ads, every, options, since, now)
    if kinds == {"quotas"}:
        heading, rows = ("Group", "Name"), groups
    elif groups and options.isdisjoint(("flat", "grouporder")):
        heading, rows = ("Group", "  User Name"), _nested(groups, submitters)
    elif "grouporder" in options:
        groups.sort(key=lambda row: (row.label != NO_GROUP, row.label.count(".")))
        heading, rows = ("", "User Name"), groups + submitters
    else:
        heading, rows = ("", "User Name"), submitters + groups
    columns = [
        column
        for column in _COLUMNS
        if ("all" in kinds or not kinds.isdisjoint(column.options.split()))
        and (column.for_submitters or groups or "quotas" in kinds)
    ]
    sums = {
        name: sum(row.ad.real(name) for row in submitters)
        for name in ("WeightedResourcesUsed", "WeightedAccumulatedUsage")
    }
    total = _Row(f"{_USERS_LABEL}{len(submitters)}", Ad.of(**sums), 0, since, now)
    yield f"Last Priority Update: {date(max(ad.integer('LastUpdate') for ad in every))}\n"
    yield from _lines(heading, columns, rows, total)


def _row(ad: Ad, users: Sequence[Ad], now: float) -> _Row:
    first = min(filter(None, (user.integer("BeginUsageTime") for user in users)), default=0)
    last = max(last_use(user, now) for user in (ad, *users))
    return _Row(printable(ad.string("Name")), ad, first, last, now)


def _groups(
    ads: Sequence[Ad], every: Sequence[Ad], options: Set[str], since: float, now: float
) -> list[_Row]:
    """Those that are worth a row, each before its subgroups. A pool without groups gets none."""
    users = defaultdict(list)
    for ad in every:
        if not is_group(ad):
            users[ad.string("AccountingGroup")].append(ad)
    rows = [_row(ad, users[ad.string("Name")], now) for ad in ads if is_group(ad)]
    if "quotas" not in options:
        rows = [row for row in rows if row.last_use >= since or row.ad.real("Requested")]
    rows.sort(key=lambda row: (row.label == NO_GROUP, row.label.lower().split(".")))
    is_wanted = options & {"quotas", "hierarchical"} or any(row.label != NO_GROUP for row in rows)
    return rows if is_wanted else []


def _nested(groups: Sequence[_Row], submitters: Sequence[_Row]) -> list[_Row]:
    members = {group.label: [group] for group in groups}
    others = []
    for row in submitters:
        if (group := row.ad.string("AccountingGroup")) in members:
            name = row.label if group == NO_GROUP else row.label[len(group) + 1 :]
            members[group].append(row._replace(label=f"  {name}"))
        else:
            others.append(row)
    return [*(row for rows in members.values() for row in rows), *others]


def _lines(
    heading: tuple[str, str], columns: Sequence[_Column], rows: Sequence[_Row], total: _Row
) -> Iterator[str]:
    width = max(width_of(row.label) for row in (*rows, total))

    def line(label: str, cells: Sequence[str]) -> str:
        return " ".join([padded(label, width), *cells]).rstrip() + "\n"

    def filled(row: _Row, applies: Callable[[_Column], bool]) -> str:
        return line(
            row.label, [each.text(each.cell(row) if applies(each) else "") for each in columns]
        )

    rule = line("-" * width, ["-" * len(column.top) for column in columns])
    yield line(heading[0], [column.top for column in columns])
    yield line(heading[1], [column.bottom.ljust(len(column.top)) for column in columns])
    yield rule
    for row in rows:
        yield filled(row, attrgetter("for_groups" if is_group(row.ad) else "for_submitters"))
    yield rule
    yield filled(total, attrgetter("in_total"))
