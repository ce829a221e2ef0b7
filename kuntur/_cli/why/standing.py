"""Where a job's submitter stands among the others, from the negotiator's Accounting ads."""

from collections.abc import Iterator, Sequence

from kuntur._cli.listing.table import Column, number_column, table
from kuntur._job.submitters import NO_GROUP, submitter_of
from kuntur.classad._ad import Ad

_MOST_HOLDERS = 5


def standing(job: Ad, accounts: Sequence[Ad]) -> Iterator[str]:
    name = submitter_of(job)
    people = [ad for ad in accounts if not ad.boolean("IsAccountingGroup")]
    own = [ad for ad in people if ad.string("Name") == name]
    holders = sorted((ad for ad in people if _held(ad) and ad not in own), key=_held, reverse=True)
    if shown := own + holders[:_MOST_HOLDERS]:
        columns = [
            Column[Ad]("Submitter", lambda ad: ad.string("Name")),
            Column[Ad]("Holds", lambda ad: f"{_held(ad):g}", right=True),
            number_column("Priority", "Priority", decimals=2),
            number_column("Factor", "PriorityFactor", decimals=2),
            Column[Ad]("", lambda ad: "(this job's)" if ad in own else ""),
        ]
        yield "Who holds the pool, in slot weight; a lower priority earns a larger share:"
        yield from (f"  {line.rstrip()}" for line in table(columns, shown, gap="  "))
    if rest := holders[_MOST_HOLDERS:]:
        yield f"  and {len(rest):,} more, who hold {sum(map(_held, rest)):g}"
    group = own[0].string("AccountingGroup", NO_GROUP).lower() if own else NO_GROUP
    for ad in sorted(accounts, key=lambda ad: -len(ad.string("Name"))):
        each = ad.string("Name")
        is_above = f"{group}.".startswith(f"{each.lower()}.")
        if is_above and each != NO_GROUP and ad.boolean("IsAccountingGroup"):
            quota = ad.real("EffectiveQuota")
            yield f"The group {each} holds {_held(ad):g}, and its quota is {quota:g}."


def _held(account: Ad) -> float:
    return account.real("WeightedResourcesUsed")
