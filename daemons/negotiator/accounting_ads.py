"""The Accounting ads that `kuntur userprio` shows, with HTCondor's names."""

from collections import Counter
from collections.abc import Iterable, Iterator

from kuntur._job.submitters import NO_GROUP
from kuntur.classad._ad import Ad
from kuntur.daemons.negotiator.cycle import Pool
from kuntur.daemons.negotiator.shares import Shares


def accounting_ads(
    pool: Pool, submitters: Iterable[str], now: float
) -> Iterator[tuple[str, Ad | None]]:
    """For these submitters, with None for one who has no account, and for every group."""
    shares = pool.shares(now)
    for name in submitters:
        yield name, _submitter_ad(pool, shares, name, now)
    usage: Counter[str] = Counter()
    requested: Counter[str] = Counter()
    for name, account in pool.accountant.accounts.items():
        usage[shares.group(name)] += round(account.usage)
    for name, line in pool.demands.lines.items():
        requested[shares.group(name)] += sum(shape.cores for shape in line.shapes.values())
    rules = pool.accountant.rules
    for key, (*above, own) in shares.groups.items():
        group = rules.groups.get(key)
        ad = _ad(own.name, own.name, own.held, float(usage[key]), now)
        ad.update(
            IsAccountingGroup=True,
            ConfigQuota=group.quota if group else 0.0,
            GroupQuotaIsDynamic=bool(group and group.is_dynamic),
            EffectiveQuota=own.entitled,
            SubtreeQuota=above[-1].entitled if above else pool.slots.capacity,
            SurplusPolicy="byquota"
            if key == NO_GROUP or (group and group.accepts_surplus)
            else "no",
            PriorityFactor=(group and group.factor) or rules.settings.default_prio_factor,
            HierWeightedResourcesUsed=above[-1].held if above else sum(pool.ledger.held.values()),
            Requested=own.held + requested[key],
        )
        yield own.name, ad


def _submitter_ad(pool: Pool, shares: Shares, name: str, now: float) -> Ad | None:
    if (account := pool.accountant.accounts.get(name)) is None:
        return None
    *_, group, own = shares.path(name)
    ad = _ad(name, group.name, own.held, account.usage, now)
    ad.update(
        IsAccountingGroup=False,
        Priority=shares.priority(name),
        PriorityFactor=pool.accountant.factor(name),
        Ceiling=-1 if account.ceiling is None else account.ceiling,
        BeginUsageTime=int(account.first_used),
        LastUsageTime=int(account.last_used),
    )
    return ad


def _ad(name: str, group: str, held: float, usage: float, now: float) -> Ad:
    return Ad.of(
        MyType="Accounting",
        Name=name,
        AccountingGroup=group,
        ResourcesUsed=round(held),
        WeightedResourcesUsed=round(held, 6),
        AccumulatedUsage=usage,
        WeightedAccumulatedUsage=usage,
        LastUpdate=int(now),
    )
