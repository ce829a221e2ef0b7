"""What of a job only its owner and admins may see."""

from collections.abc import Callable
from functools import lru_cache

from kuntur._rpc.identity import Identity, Role
from kuntur.classad._ad import Ad

PRIVATE = frozenset({"environment", "env"})

View = Callable[[Ad], Ad]


def view_for(caller: Identity) -> View:
    """Constraints are evaluated on the view too, so that they cannot test for a secret."""
    if Role.ADMIN in caller.roles:
        return lambda job: job
    # A token that only reads has a name too, which some user may share.
    owner = caller.name if Role.SUBMIT in caller.roles else None
    return lambda job: job if job.string("Owner") == owner else _public(job)


def _public(ad: Ad) -> Ad:
    public = ad.copy()
    for name in PRIVATE:
        public.delete(name)
    if ad.parent is not None:
        public.parent = _public_cluster(ad.parent)
    return public


# A cluster's ad never changes.
_public_cluster = lru_cache(64)(_public)
