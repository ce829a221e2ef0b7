"""How the pool is divided: accounting groups with their quotas, and concurrency limits."""

from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from kuntur._config.config import Config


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
    return {}


def concurrency_limits(config: Config) -> ConcurrencyLimits:
    return ConcurrencyLimits()
