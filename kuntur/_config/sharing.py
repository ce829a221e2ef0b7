"""How the pool is divided: accounting groups with their quotas, and concurrency limits."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from math import fsum, inf, isclose
from typing import NamedTuple

from kuntur._config.config import Config
from kuntur._config.families import (
    GROUPS,
    LIMIT_SETS,
    LIMITS,
    Family,
    GroupKnobs,
    NegotiatorListSettings,
)
from kuntur._config.values import fill
from kuntur._errors import KunturError, Place
from kuntur._text import excerpt, nearest

MAX_GROUPS = 1000
MAX_GROUP_DEPTH = 8
MAX_GROUP_NAME = 100

# Fractions that were rounded up, such as 0.33334 and 0.66667, are scaled to add up to 1.
_ROUNDED_WHOLE = 1.0015


class Group(NamedTuple):
    # As GROUP_NAMES spells it. A subgroup's begins with its parent's and a dot.
    name: str
    # In slot weight, or if `is_dynamic` as a fraction of the parent's.
    quota: float = 0.0
    is_dynamic: bool = False
    accepts_surplus: bool = False
    # For its submitters who have no factor of their own.
    factor: float | None = None


class ConcurrencyLimits(NamedTuple):
    """Keys are in lower case."""

    named: Mapping[str, float] = {}
    # For a name such as "license.matlab", by the part before the dot.
    set_defaults: Mapping[str, float] = {}
    default: float = inf

    def most(self, name: str) -> float:
        family, dot, _ = name.partition(".")
        fallback = self.set_defaults.get(family, self.default) if dot else self.default
        return self.named.get(name, fallback)


def groups(config: Config) -> dict[str, Group]:
    """By name in lower case, each parent before its subgroups."""
    listed = fill(NegotiatorListSettings, config)
    _check_names(config, listed.group_names)
    _check_for_unlisted(config, listed.group_names)
    found: dict[str, Group] = {}
    subgroups: dict[str, list[Group]] = {}
    for name in sorted(listed.group_names, key=lambda name: name.count(".")):
        group = found[name.lower()] = _group(config, name, listed.group_accept_surplus)
        subgroups.setdefault(name.lower().rpartition(".")[0], []).append(group)
    for parent, siblings in subgroups.items():
        if parent and not found[parent].is_dynamic:
            _check_quotas(config, found[parent], [one for one in siblings if not one.is_dynamic])
        dynamic = [one for one in siblings if one.is_dynamic]
        if (total := _sum_of_fractions(config, dynamic)) > 1:
            found |= {one.name.lower(): one._replace(quota=one.quota / total) for one in dynamic}
    return found


def members(config: Config, group: str) -> frozenset[str]:
    """The users, or "*", who may submit in this group without being admins."""
    return fill(GroupKnobs, config, group).members


def stranded_groups(config: Config) -> Iterator[KunturError]:
    """A warning for each group that was given nothing. A quota of 0 is taken as meant."""
    for group in groups(config).values():
        if not group.accepts_surplus and not config.setting(_quota_knob(group)).strip():
            yield KunturError(
                f"the jobs of {group.name} can never run, as it has no quota and takes no surplus",
                place=config.place("GROUP_NAMES"),
                remedy=f"set GROUP_QUOTA_{group.name} or GROUP_ACCEPT_SURPLUS_{group.name}",
            )


def concurrency_limits(config: Config) -> ConcurrencyLimits:
    default = fill(NegotiatorListSettings, config).concurrency_limit_default
    return ConcurrencyLimits(
        named=_sizes(config, LIMITS),
        set_defaults=_sizes(config, LIMIT_SETS),
        default=inf if default is None else default,
    )


def _sizes(config: Config, family: Family) -> dict[str, float]:
    sizes = {}
    mentioned = config.mentioned_names()
    for word in family.words(config):
        try:
            most = fill(family.settings, config, word).most
        except KunturError:
            # A macro of the admin's own may end in _LIMIT, and hold anything.
            if family.names(word)[0].lower() in mentioned:
                continue
            raise
        if most is not None:
            sizes[word.lower()] = most
    return sizes


def _check_names(config: Config, names: Sequence[str]) -> None:
    def refusal(cause: str, remedy: str) -> KunturError:
        place = config.place("GROUP_NAMES")
        return KunturError(f"GROUP_NAMES lists {cause}", place=place, remedy=remedy)

    if len(names) > MAX_GROUPS:
        raise refusal(f"more than {MAX_GROUPS:,} groups", "merge some; their users share fairly")
    listed = {name.lower() for name in names}
    for name in names:
        if len(name) > MAX_GROUP_NAME:
            raise refusal(f"{excerpt(name)}, a name over {MAX_GROUP_NAME} characters", "shorten it")
        if name.count(".") >= MAX_GROUP_DEPTH:
            raise refusal(f"{name}, which is over {MAX_GROUP_DEPTH} levels deep", "leave one out")
        parent = name.rpartition(".")[0]
        if parent and parent.lower() not in listed:
            raise refusal(f"{name}, but not its parent", f"add {parent} to the list")


def _check_for_unlisted(config: Config, names: Sequence[str]) -> None:
    expected = {knob.lower() for knob in GROUPS.members(config)} | config.mentioned_names()
    for knob in map(config.without_prefix, config.names()):
        word = knob.lower() not in expected and GROUPS.word_in(knob)
        if word and config.setting(knob).strip():
            close = nearest(word, names, 0)
            hint = f"; the nearest group is {close}" if close else ""
            raise KunturError(
                f"{knob} is for {word}, which GROUP_NAMES does not list",
                place=config.place(knob),
                remedy=f"add it to the list, or remove this line{hint}",
            )


def _group(config: Config, name: str, accepts_surplus: bool) -> Group:
    knobs = fill(GroupKnobs, config, name)
    if knobs.quota is not None and knobs.fraction is not None:
        raise KunturError(
            f"{name} has both GROUP_QUOTA_{name} and GROUP_QUOTA_DYNAMIC_{name}",
            place=config.place(f"GROUP_QUOTA_DYNAMIC_{name}"),
            remedy="remove one, or set it to nothing",
        )
    return Group(
        name,
        quota=knobs.quota or knobs.fraction or 0.0,
        is_dynamic=knobs.fraction is not None,
        accepts_surplus=accepts_surplus if knobs.accepts_surplus is None else knobs.accepts_surplus,
        factor=knobs.factor,
    )


def _check_quotas(config: Config, parent: Group, siblings: list[Group]) -> None:
    total = sum(group.quota for group in siblings)
    if total > parent.quota and not isclose(total, parent.quota):
        raise KunturError(
            f"the quotas within {parent.name} come to {total:.12g} ({_terms(siblings)}), "
            f"which is more than its own {parent.quota:.12g}",
            place=_place_of_excess(config, siblings, parent.quota),
            remedy=f"lower them, or set {_quota_knob(parent)} to {total:.12g} or more",
        )


def _sum_of_fractions(config: Config, siblings: list[Group]) -> float:
    total = fsum(group.quota for group in siblings)
    if total > _ROUNDED_WHOLE:
        whole = siblings[0].name.rpartition(".")[0] or "the pool"
        raise KunturError(
            f"the dynamic quotas within {whole} come to {total:.12g} ({_terms(siblings)})",
            place=_place_of_excess(config, siblings, _ROUNDED_WHOLE),
            remedy=f"make them add up to 1 or less, as each is a fraction of {whole}",
        )
    return total


def _terms(siblings: list[Group]) -> str:
    terms = [f"{group.name} {group.quota:.12g}" for group in siblings if group.quota]
    return ", ".join(terms[:5]) + (", ..." if terms[5:] else "")


def _place_of_excess(config: Config, siblings: list[Group], most: float) -> Place | None:
    """Where the quota is set that takes the sum too high."""
    totals = zip(siblings, accumulate(group.quota for group in siblings), strict=True)
    culprit = next((group for group, total in totals if total > most), siblings[-1])
    return config.place(_quota_knob(culprit))


def _quota_knob(group: Group) -> str:
    return f"GROUP_QUOTA_{'DYNAMIC_' if group.is_dynamic else ''}{group.name}"
